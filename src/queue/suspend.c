/*
 * suspend.c
 *		Ending one step of a job's work, and signalling the next.
 *
 * A step ends in a snooze or a suspension, which commits with the step's writes.
 * What woke the job, and the signal that did, stay in its row until then, so every
 * attempt at a step sees the same.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "queue/leave.h"
#include "queue/predecessors.h"
#include "queue/settle.h"
#include "queue/suspend.h"
#include "queue/transition.h"
#include "queue/wait_graph.h"
#include "store/signals.h"

/* Check what a held job asks to wait for, and write its edges. */
void
rq_suspend_prepare(RqJob *job, const RqAfter *after,
				   const RqSuspension *suspension)
{
	if (after->ids != NULL)
	{
		rq_wait_refuse_self(job->form->id, after);
		rq_predecessors_add(job, after);

		/* This is not undone with the edges, and only says that there may be some. */
		job->form->flags |= RQ_JOB_HAS_EDGES;
		rq_wait_refuse_cycle(job);
	}
	else if (suspension->timeout != RQ_NO_DELAY)
		return;
	else if (suspension->signal_name == NULL)
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			errmsg("jobs, signal and timeout must not all be NULL"),
			errhint(
				"Say what to wait for. If there may be no jobs, pass coalesce(array_agg(id), '{}')."));
	else if (rq_job_text(job, RQ_KEY) == NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("job " INT64_FORMAT " would wait for ever", job->form->id),
			errdetail("It has no key, so no signal can reach it."),
			errhint("Enqueue it with a key."));
}

/* Suspend a job that has been through rq_suspend_prepare. */
void
rq_suspend(const RqQueue *queue, RqJob *job, const RqSuspension *suspension)
{
	rq_job_set_suspended(job, suspension->for_jobs, suspension->signal_name);
	rq_settle_suspend(queue, job,
					  suspension->timeout == RQ_NO_DELAY
						  ? RQ_NEVER
						  : rq_now() + suspension->timeout);

	/* What it waits for may have happened already, unless it has been cancelled. */
	if (!job->taken)
		rq_leave_or_wake((RqWaiting){job->form->id, queue->id});
}

/*
 * A run has been kept.  Do what its last call asked for, and return whether that
 * has settled the job.  If not, the job is done.
 */
bool
rq_suspend_end_step(const RqRun *run)
{
	const RqStep *step = run->step;
	RqJob *job = run->jobs[run->first];

	Assert(run->count == 1 || (step == NULL && run->snooze == RQ_NO_DELAY));

	if (step != NULL && step->checkpoint != NULL)
		rq_job_set_checkpoint(job, step->checkpoint);

	if (step != NULL && step->suspends)
		rq_suspend(run->queue, job, &step->suspension);
	else if (run->snooze != RQ_NO_DELAY)
	{
		rq_job_set_woken(job, RQ_NOT_WOKEN, NULL);
		rq_settle_later(run->queue, job, run->snooze);
	}
	else
		return false;
	return true;
}

/* Send a signal to each unfinished job with the key, and return their number. */
int
rq_signal(const RqQueue *queue, const text *key, const text *name,
		  Jsonb *payload)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue signal", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	RqSignal signal = {rq_job_next_id(), payload};
	int64 *ids;
	int count;
	int nsent;

	rq_run_peek(queue->id, NULL);

	/* A replacement that has yet to commit has been handed the older signals only. */
	nsent = rq_job_ids_with_key(queue->id, key, &ids, &count);
	if (count == 0)
		nsent = 0;

	old = MemoryContextSwitchTo(scratch);
	for (int i = 0; i < nsent; i++)
	{
		rq_signals_add(queue->id, ids[i], name, signal, ids[nsent - 1]);
		rq_leave_or_wake((RqWaiting){ids[i], queue->id});
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
	return count;
}
