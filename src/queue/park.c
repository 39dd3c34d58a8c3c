/*
 * park.c
 *		Keeping a job that waits for another out of the claims' way.
 *
 * A job is parked for a reason, on one of its keys.  It is then in no claimable
 * lane, and costs nothing until whoever ends the obstacle unparks it.  What
 * counts as an obstacle is for order.c and unique_wait.c to say.
 *
 * A job may be parked just as its obstacle ends.  So the parker parks first and
 * then looks for the obstacle again, the remover removes the obstacle first and
 * then looks for parked jobs, and both see rows that have not committed.  At
 * least one of them notices the other.  A parker that does defers the job
 * instead.  A remover that does leaves a request to have the key reviewed once
 * the parker has finished.  Neither waits, and no lock is involved.
 *
 * Invariant: a parked job has an obstacle, or a review of its key is requested.
 */
#include "postgres.h"

#include "queue/park.h"
#include "queue/transition.h"
#include "shared/xact_state.h"
#include "store/requests.h"

static const struct
{
	RqJobText key;
	RqAction review;
} reasons[] = {
	[RQ_PARK_ORDERING_KEY] = {RQ_ORDERING_KEY, RQ_REQUEST_REVIEW},
	[RQ_PARK_UNIQUE_KEY] = {RQ_UNIQUE_KEY, RQ_REQUEST_REVIEW_UNIQUE},
};

RqParkReason
rq_park_reason(const RqJob *job)
{
	Assert(job->form->state == RQ_PARKED);
	return (job->form->flags & RQ_JOB_PARK_REASON) >> RQ_JOB_PARK_SHIFT;
}

bool
rq_is_parked_for(const RqJob *job, RqParkReason reason)
{
	return job->form->state == RQ_PARKED && rq_park_reason(job) == reason;
}

/* The key that a parked job waits for. */
text *
rq_park_key(const RqJob *job)
{
	return rq_job_text(job, reasons[rq_park_reason(job)].key);
}

/*
 * Park a taken job.  The caller must then look for the obstacle again, and pass
 * what it finds to rq_park_confirm.
 */
void
rq_park(const RqQueue *queue, RqJob *job, RqParkReason reason)
{
	RqJobForm *form = job->form;

	Assert(rq_job_text(job, reasons[reason].key) != NULL);

	form->flags = (int16) ((form->flags & ~RQ_JOB_PARK_REASON) |
						   reason << RQ_JOB_PARK_SHIFT);
	rq_put(queue, job, RQ_PARKED, form->claim_at);
}

/* Take the job back out, unless the obstacle is sure to be there still. */
void
rq_park_confirm(const RqQueue *queue, RqJob *job, RqState was, RqTurn turn)
{
	if (turn == RQ_TURN_BEHIND)
		return;

	if (!rq_take(queue, job))
		elog(ERROR, "could not take back job " INT64_FORMAT, job->form->id);
	if (turn == RQ_TURN_NOW)
		rq_put(queue, job, was, job->form->claim_at);
	else
		rq_defer(queue, job);
}

/*
 * Make a job claimable, early enough for the claims of this very transaction.
 * Returns false if another transaction holds it.
 */
bool
rq_unpark(const RqQueue *queue, RqJob *job)
{
	Assert(rq_state_has(job->form->state, RQ_SET_ASIDE));

	if (!rq_take(queue, job))
		return false;
	rq_put_waiting(queue, job, Min(rq_clock.horizon, rq_now()));
	return true;
}

/* Have the keeper review a key, because another transaction is at work on it. */
void
rq_park_review_later(const RqQueue *queue, RqParkReason reason,
					 const text *key)
{
	rq_requests_add(queue->id, reasons[reason].review, 0, key);
	rq_xact_schedule_maintenance(queue->entry, RQ_ALWAYS);
}
