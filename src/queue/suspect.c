/*
 * suspect.c
 *		Jobs during which a worker died.
 *
 * The crash record tells which job a dead worker was running, but not that the
 * job was the cause: an operator may have ended the worker, or the whole
 * server may have been killed with several jobs under way.  So a first death
 * is free, and makes the job a suspect.  Only one suspect runs at a time in
 * the cluster, in a transaction of its own, and a suspect's death is charged.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "policy/errclass.h"
#include "policy/pace.h"
#include "queue/settle.h"
#include "queue/sharing.h"
#include "queue/suspect.h"
#include "queue/transition.h"
#include "shared/crash_record.h"
#include "shared/locks.h"
#include "shared/xact_state.h"
#include "store/attempt.h"

static bool
find_death(const RqJob *job, RqRunningJob *death)
{
	*death =
		(RqRunningJob){.job_id = job->form->id,
					   .database = MyDatabaseId,
					   .attempts = job->form->attempts,
					   .suspect = (job->form->flags & RQ_JOB_SUSPECT) != 0};
	return rq_crash_find_death(death);
}

/* Did the job's last run end in a death that its row does not show yet? */
bool
rq_suspect_killed_worker(const RqJob *job)
{
	RqRunningJob death;

	return find_death(job, &death);
}

/* Settle such a job, which the caller has taken: as a suspect, or as failed. */
void
rq_suspect_accuse(const RqQueue *queue, RqJob *job)
{
	RqRunningJob death;
	RqFailure failure = rq_failure(RQ_SQLSTATE_WORKER_DIED,
								   "the worker died while running the job");

	find_death(job, &death);
	rq_xact_at_commit(rq_crash_forget_death, death.started_at);
	rq_job_set_attempt(
		job, (RqAttempt){death.started_at, rq_attempt_by_worker(death.pid)});
	job->form->flags |= RQ_JOB_SUSPECT;

	/* Any job of the call may have done it, so none is charged yet. */
	if (death.in_batch)
		rq_sharing_note_unknown_culprit(queue->entry, RQ_PACE_MAX_BATCH);
	if (death.in_batch || (death.cause == RQ_DEATH_UNKNOWN && !death.suspect))
	{
		rq_events_add(
			queue->id, job, rq_now(),
			&(RqEvent){
				.event = "interrupted",
				.message =
					"the worker died while running the job; no attempt was spent",
				.attempt = rq_job_attempt(job)});
		rq_put_waiting(queue, job, rq_now());
		return;
	}

	if (death.cause == RQ_DEATH_TIMEOUT)
		failure = rq_failure_timeout(queue, job);
	else if (death.cause == RQ_DEATH_ABORT)
		failure = rq_failure_abort();
	if (death.cause != RQ_DEATH_UNKNOWN)
		failure.detail =
			"The handler would not stop, so its worker was ended.";
	failure.killed_worker = true;
	rq_settle_failure(queue, job, &failure);
}

/*
 * May a worker run this job now?  For a suspect this takes the cluster's one
 * lock on suspects, until the transaction ends.
 */
bool
rq_suspect_admit(const RqJob *job)
{
	return !(job->form->flags & RQ_JOB_SUSPECT) ||
		   rq_lock(RQ_LOCK_SUSPECT, 0, ExclusiveLock, false) !=
			   LOCKACQUIRE_NOT_AVAIL;
}
