/*
 * leave.c
 *		How a job leaves the table of unfinished jobs.
 *
 * Whether it is done, cancelled, expired, superseded or purged, a job goes
 * through rq_leave, so that is the one place to release whatever waits for it.
 * That happens in the same transaction: a step's writes, its completion and the
 * release of its successors commit together.
 *
 * A job that fails may cancel its waiters, and they theirs.  A chain can be of any
 * length, so they are worked off from a list, and not by recursion.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "queue/leave.h"
#include "queue/order.h"
#include "queue/successors.h"
#include "queue/transition.h"
#include "queue/unique_wait.h"
#include "queue/wait_job.h"
#include "shared/job_waiters.h"
#include "shared/xact_state.h"
#include "store/edges.h"
#include "store/history.h"
#include "store/per_job.h"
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

static void
delete_signal(const RqScan *scan, int number, void *jobs)
{
	const RqJobForm *form = ((RqJob **) jobs)[number]->form;

	if (!rq_scan_try_delete(scan))
		rq_wake_review_later((RqWaiting){form->id, form->queue_id});
}

/* These jobs wait for nothing any more. */
static void
stop_waiting(RqJob **jobs, int njobs)
{
	for (int i = 0; i < njobs; i++)
	{
		const RqJobForm *form = jobs[i]->form;

		if ((form->flags & RQ_JOB_HAS_EDGES) && !rq_edges_try_delete(form->id))
			rq_wake_review_later((RqWaiting){form->id, form->queue_id});
	}
	rq_visit_rows_of_jobs(RQ_SIGNAL_BY_JOB, jobs, njobs, delete_signal, jobs);
}

/* These jobs leave no history.  A review deletes what cannot be deleted yet. */
static void
forget(RqJob **jobs, int njobs)
{
	rq_history_forget(jobs, njobs);
	for (int i = 0; i < njobs; i++)
	{
		const RqJobForm *form = jobs[i]->form;

		if ((form->flags & RQ_JOB_HAS_EDGES) &&
			!rq_outcomes_try_delete(form->id))
			rq_wake_review_later((RqWaiting){form->id, form->queue_id});
	}
}

/* Returns what rq_successors_tell does.  Waiters are told that it ended so. */
static List *
leave(const RqQueue *queue, RqJob **jobs, int njobs, RqOutcome outcome,
	  RqEnd end, Jsonb **results)
{
	RqPack pack = {.queue_id = queue->id,
				   .outcome = outcome,
				   .finished_at = rq_now(),
				   .njobs = njobs,
				   .jobs = jobs,
				   .results = results};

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
	stop_waiting(jobs, njobs);

	if (outcome != RQ_DISCARDED)
		rq_count(queue, (RqTotal) outcome, njobs);
	if (outcome == RQ_DISCARDED || rq_queue_retention(queue) == 0)
		forget(jobs, njobs);
	else
	{
		rq_history_add(&pack, outcome == RQ_DONE && queue->unique_for > 0);
		rq_xact_schedule_maintenance(
			queue->entry, rq_leave_prune_time(queue, pack.finished_at));
	}

	rq_wait_job_tell(jobs, njobs, end, results,
					 outcome != RQ_DISCARDED &&
						 rq_queue_retention(queue) >= RQ_MINUTE);
	return rq_successors_tell(jobs, njobs, end, results);
}

/*
 * Wake or cancel a job, if the time has come.  Returns false if that cannot be told
 * yet.  *failed is set to the waiters that may have to be cancelled in their turn.
 */
static bool
try_waiter(RqWaiting waiting, List **failed)
{
	RqStranded stranded;
	bool settled = rq_wake_try(waiting, &stranded);
	RqJob *job = stranded.job;

	*failed = NIL;
	if (job != NULL)
	{
		rq_log(stranded.queue, job, "cancelled",
			   text_to_cstring(rq_job_text(job, RQ_LAST_ERROR)));
		*failed = leave(stranded.queue, &job, 1, RQ_CANCELLED,
						RQ_END_CANCELLED, NULL);
	}
	return settled;
}

/* Work off a list of RqWaiting, and all that follows from it. */
static void
settle_waiters(List *list)
{
	MemoryContext scratch;

	if (list == NIL)
		return;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "retry_queue waiter",
									ALLOCSET_DEFAULT_SIZES);
	while (list != NIL)
	{
		RqWaiting *waiting = llast(list);
		MemoryContext old = MemoryContextSwitchTo(scratch);
		List *failed;
		ListCell *cell;

		if (!try_waiter(*waiting, &failed))
			rq_wake_review_later(*waiting);
		MemoryContextSwitchTo(old);

		pfree(waiting);
		list = list_delete_last(list);
		foreach (cell, failed)
			list = rq_waiting_append(list, *(RqWaiting *) lfirst(cell));
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
}

/*
 * Move taken jobs to history, or with RQ_DISCARDED delete every trace of them.
 * "results" may be NULL, or hold NULLs.
 */
void
rq_leave(const RqQueue *queue, RqJob **jobs, int njobs, RqOutcome outcome,
		 Jsonb **results)
{
	RqEnd end = outcome == RQ_DISCARDED ? RQ_END_PURGED : (RqEnd) outcome;

	if (njobs > 0)
		settle_waiters(leave(queue, jobs, njobs, outcome, end, results));
}

/* A taken job is done, and is to leave no history. */
void
rq_leave_unrecorded(const RqQueue *queue, RqJob *job, Jsonb *result)
{
	settle_waiters(leave(queue, &job, 1, RQ_DISCARDED, RQ_END_DONE, &result));
	rq_count(queue, RQ_TOTAL_DONE, 1);
}

/* Tell those who wait for a job of an end that does not go through rq_leave. */
void
rq_leave_tell_waiters(RqJob *job, RqEnd end, Jsonb *result)
{
	rq_wait_job_tell(&job, 1, end, &result, true);
	settle_waiters(rq_successors_tell(&job, 1, end, &result));
}

/* A queue is being dropped.  To the other queues' jobs, its own are purged. */
void
rq_leave_with_queue(const RqQueue *queue)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	int64 last = 0;
	RqScan scan;

	rq_scan_open(&scan, RQ_EDGE_BY_PREDECESSOR);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		RqEdge edge = rq_edge_at(&scan);
		RqJob *job;

		if (edge.queue_id == queue->id || edge.after_id == last)
			continue;
		last = edge.after_id;
		if ((job = rq_job_find(last)) != NULL)
			rq_leave_tell_waiters(job, RQ_END_PURGED, NULL);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(scratch);
	rq_xact_at_commit(rq_job_waiters_wake, RQ_ANY_JOB);
}

/*
 * Wake a job if what it waits for has happened, or cancel it if that cannot happen.
 * Returns false if another transaction is in the way.
 */
bool
rq_leave_or_wake_now(RqWaiting waiting)
{
	List *failed;
	bool settled = try_waiter(waiting, &failed);

	settle_waiters(failed);
	return settled;
}

/* The same, by a review if need be. */
void
rq_leave_or_wake(RqWaiting waiting)
{
	if (!rq_leave_or_wake_now(waiting))
		rq_wake_review_later(waiting);
}

/* The queue itself cancels or expires a taken job, and logs that. */
void
rq_leave_unfinished(const RqQueue *queue, RqJob *job, RqOutcome outcome)
{
	Assert(outcome == RQ_CANCELLED || outcome == RQ_EXPIRED);

	rq_log(queue, job, outcome == RQ_EXPIRED ? "expired" : "cancelled", NULL);
	rq_leave(queue, &job, 1, outcome, NULL);
}
