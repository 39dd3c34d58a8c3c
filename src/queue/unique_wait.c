/*
 * unique_wait.c
 *		Jobs that wait for the running job of their unique key.
 *
 * A lease can last for hours, so a job behind a leased one is parked, by the
 * protocol of park.c, and whoever ends a lease looks for such jobs.  A job
 * behind one that a handler is running is only deferred.  That spares workers
 * a look-up after every job that has a unique key.
 */
#include "postgres.h"

#include "queue/park.h"
#include "queue/transition.h"
#include "queue/unique_wait.h"
#include "store/find.h"

/* Is it leased, or held by a transaction that may be running it? */
bool
rq_unique_is_running(const RqJob *job)
{
	return job->form->state == RQ_LEASED ||
		   job->tuple_status == RQ_TUPLE_LOCKED ||
		   job->tuple_status == RQ_TUPLE_DELETING;
}

/* Another job of this one's unique key that is running, or NULL. */
static RqJob *
running_rival(const RqQueue *queue, const RqJob *job)
{
	ListCell *cell;

	foreach (cell, rq_jobs_holding(queue->id, rq_job_unique_key(job)))
	{
		RqJob *other = lfirst(cell);

		if (other->form->id != job->form->id && rq_unique_is_running(other))
			return other;
	}
	return NULL;
}

/* The id of the job that this one has to wait for, or 0. */
int64
rq_unique_blocker(const RqQueue *queue, const RqJob *job)
{
	RqJob *rival = running_rival(queue, job);

	return rival ? rival->form->id : 0;
}

static RqTurn
turn_of(const RqQueue *queue, const RqJob *job)
{
	RqJob *rival = running_rival(queue, job);

	if (rival == NULL)
		return RQ_TURN_NOW;
	return rival->tuple_status == RQ_TUPLE_LIVE ? RQ_TURN_BEHIND
												: RQ_TURN_UNSETTLED;
}

/* Park or defer a taken job that may not run yet. */
void
rq_unique_set_aside(const RqQueue *queue, RqJob *job)
{
	RqState was = job->form->state;

	if (turn_of(queue, job) != RQ_TURN_BEHIND)
	{
		rq_defer(queue, job);
		return;
	}
	rq_park(queue, job, RQ_PARK_UNIQUE_KEY);
	rq_park_confirm(queue, job, was, turn_of(queue, job));
}

/*
 * Unpark the jobs, of whatever topic, that are parked on this key and have no
 * lease to wait for.  Returns false if another transaction is in the way, and
 * this must be done again.
 */
bool
rq_unique_review(const RqQueue *queue, const text *key)
{
	bool settled = true;
	ListCell *cell;

	foreach (cell, rq_jobs_with_unique_key(queue->id, key))
	{
		RqJob *job = lfirst(cell);
		RqTurn turn;

		if (!rq_is_parked_for(job, RQ_PARK_UNIQUE_KEY))
			continue;
		turn = turn_of(queue, job);
		if (turn == RQ_TURN_UNSETTLED ||
			(turn == RQ_TURN_NOW && !rq_unpark(queue, job)))
			settled = false;
	}
	return settled;
}

/* A job's lease has ended, and the row that showed it has been deleted. */
void
rq_unique_lease_ended(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_UNIQUE_KEY);

	if (key != NULL && !rq_unique_review(queue, key))
		rq_park_review_later(queue, RQ_PARK_UNIQUE_KEY, key);
}
