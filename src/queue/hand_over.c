/*
 * hand_over.c
 *		Passing a job's waiters and signals to the job that takes its work over.
 *
 * A job that is superseded has not failed: another of its unique key, its "heir",
 * does the work.  So its edges are pointed at the heir, by the protocol of
 * predecessors.c.  An edge that would close a cycle stays, and so does one that
 * another transaction is at work on.  To their waiters the job is cancelled.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "queue/hand_over.h"
#include "queue/leave.h"
#include "queue/wait_graph.h"
#include "queue/wait_job.h"
#include "store/edges.h"
#include "store/history.h"
#include "store/per_job.h"
#include "store/signals.h"

static bool
has_edge(int64 job_id, int64 after_id)
{
	RqScan scan;
	bool found;

	rq_edges_scan_between(&scan, job_id, after_id, after_id);
	found = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return found;
}

static void
move_edge(const RqScan *scan, int64 heir_id)
{
	RqEdge edge = rq_edge_at(scan);
	RqJob *waiter = rq_job_find(edge.job_id);

	/* The heir may have been enqueued after the very job that it supersedes. */
	if (edge.job_id == heir_id || has_edge(edge.job_id, heir_id))
	{
		if (rq_scan_try_delete(scan))
			rq_wake_review_later((RqWaiting){edge.job_id, edge.queue_id});
	}
	else if (waiter != NULL && !rq_wait_leads_to(heir_id, waiter) &&
			 rq_scan_try_delete(scan))
	{
		edge.after_id = heir_id;
		rq_edges_add(&edge, 1);
	}
}

/* Has this transaction claimed the job, by deleting its row? */
static bool
is_claimed_here(int64 id)
{
	bool claimed = false;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_ID);
	scan.show_gone = true;
	rq_scan_equal(&scan, 1, Int64GetDatum(id));
	while (!claimed && rq_scan_next(&scan))
		claimed = scan.tuple_status == RQ_TUPLE_SELF_DELETED;
	rq_scan_close(&scan);
	return claimed;
}

/* The heir has been given edges.  If it has ended without seeing them, close them. */
static void
look_at_heir(const RqJob *job, int64 heir_id)
{
	RqJob *heir;
	RqPack pack;

	while ((heir = rq_job_find(heir_id)) != NULL &&
		   heir->tuple_status == RQ_TUPLE_DELETING)
		XactLockTableWait(heir->holder, NULL, NULL, XLTW_None);

	if (heir != NULL)
	{
		if (RQ_IS_DEAD(heir->form->state))
			rq_leave_tell_waiters(heir, RQ_END_DEAD, NULL);
	}
	else if (rq_history_find(heir_id, &pack))
		rq_leave_tell_waiters(
			pack.jobs[0], (RqEnd) pack.outcome,
			pack.results && pack.results[0]
				? DatumGetJsonbP(PointerGetDatum(pack.results[0]))
				: NULL);
	else if (!is_claimed_here(heir_id))
	{
		RqJob unknown = *job;
		RqJobForm form = {.id = heir_id, .queue_id = job->form->queue_id};

		unknown.form = &form;
		rq_leave_tell_waiters(&unknown, RQ_END_PURGED, NULL);
	}
}

static void
move_edges(const RqJob *job, int64 heir_id)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue edge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	RqScan scan;

	rq_edges_scan_to(&scan, job->form->queue_id, job->form->id);
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		move_edge(&scan, heir_id);
		MemoryContextReset(scratch);
	}
	look_at_heir(job, heir_id);
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(scratch);
}

/* Call this before a taken job is superseded. */
void
rq_hand_over(RqJob *job, int64 heir_id)
{
	if (rq_wait_has_waiters(job))
		move_edges(job, heir_id);

	/* A review removes the signals again if the heir has left. */
	if (rq_signals_move(job, heir_id))
		rq_wake_review_later((RqWaiting){heir_id, job->form->queue_id});
}

/*
 * A taken job is to be replaced under its own id, so its waiters stay.  The new job
 * begins afresh, but for the signals that no run has used up.
 *
 * This will not do for a job that has had predecessors.  Other transactions may write
 * outcomes under its id until we commit, and the new job would take them for its own.
 */
void
rq_hand_over_in_place(RqJob *job)
{
	Assert(!(job->form->flags & RQ_JOB_HAS_EDGES));

	rq_job_delete_body(job);
	rq_signal_give_back(job, job->form->id);

	/* A session that waits may have no right to the new job, so have it look. */
	rq_wait_job_tell(&job, 1, RQ_END_CANCELLED, NULL, true);
}
