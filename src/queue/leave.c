/*
 * leave.c
 *		How a job leaves the table of unfinished jobs.
 *
 * Whether it is done, cancelled, expired, superseded or purged, a job goes
 * through rq_leave, so that is the one place to release whatever waits for it.
 */
#include "postgres.h"

#include "queue/leave.h"
#include "queue/order.h"
#include "queue/transition.h"
#include "queue/unique_wait.h"
#include "shared/xact_state.h"
#include "store/history.h"
#include "store/requests.h"

/* When to prune a job from history: somewhat late, so that many go at once. */
TimestampTz
rq_leave_prune_time(const RqQueue *queue, TimestampTz finished_at)
{
	int64 retention = rq_queue_retention(queue);

	return finished_at + retention +
		   Min(Max(retention / 10, RQ_SECOND), RQ_MINUTE);
}

/*
 * A deleted row looks the same to others whether its job is running or is being
 * removed, but a producer of its unique key must know which.  If the row is one
 * that this transaction wrote, producers are waiting for that already.
 */
static void
warn_producers(const RqQueue *queue, const RqJob *job)
{
	if (job->mine || !rq_state_has(job->form->state, RQ_HOLDS_UNIQUE_KEY) ||
		rq_job_text(job, RQ_UNIQUE_KEY) == NULL)
		return;

	rq_requests_announce_removal(job);

	/* Claims look for requests until the keeper has found that there are none. */
	rq_xact_schedule_maintenance(queue->entry, rq_now() + RQ_SECOND);
}

static void
release_keys(const RqQueue *queue, const RqJob *job)
{
	if (rq_state_has(job->form->state, RQ_HOLDS_ORDERING_KEY))
		rq_order_removed(queue, job);
	if (job->form->state == RQ_LEASED)
		rq_unique_lease_ended(queue, job);
}

/*
 * Move taken jobs to history, or with RQ_DISCARDED delete every trace of them.
 * "results" may be NULL, or hold NULLs.
 */
void
rq_leave(const RqQueue *queue, RqJob **jobs, int njobs, RqOutcome outcome,
		 Jsonb **results)
{
	RqPack pack = {.queue_id = queue->id,
				   .outcome = outcome,
				   .finished_at = rq_now(),
				   .njobs = njobs,
				   .jobs = jobs,
				   .results = results};

	if (njobs == 0)
		return;

	for (int i = 0; i < njobs; i++)
	{
		RqJob *job = jobs[i];

		Assert(job->form->queue_id == queue->id);
		Assert(outcome != RQ_DONE || RQ_IS_CLAIMABLE(job->form->state) ||
			   job->form->state == RQ_LEASED);
		Assert(outcome != RQ_EXPIRED ||
			   rq_state_has(job->form->state, RQ_MAY_EXPIRE));

		rq_job_remove(job);
		if (outcome != RQ_DONE)
			warn_producers(queue, job);
		release_keys(queue, job);
		job->form->updated_at = pack.finished_at;
	}

	if (outcome != RQ_DISCARDED)
		rq_count(queue, (RqTotal) outcome, njobs);
	if (outcome == RQ_DISCARDED || rq_queue_retention(queue) == 0)
		rq_history_forget(jobs, njobs);
	else
	{
		rq_history_add(&pack, outcome == RQ_DONE && queue->unique_for > 0);
		rq_xact_schedule_maintenance(
			queue->entry, rq_leave_prune_time(queue, pack.finished_at));
	}
}

/* The queue itself cancels or expires a taken job, and logs that. */
void
rq_leave_unfinished(const RqQueue *queue, RqJob *job, RqOutcome outcome)
{
	Assert(outcome == RQ_CANCELLED || outcome == RQ_EXPIRED);

	rq_log(queue, job, outcome == RQ_EXPIRED ? "expired" : "cancelled", NULL);
	rq_leave(queue, &job, 1, outcome, NULL);
}
