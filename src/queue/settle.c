/*
 * settle.c
 *		What becomes of a taken job.
 *
 * Workers, dispatch, pull consumers, operators and the keeper all end here.
 * A lease spends its attempt when it begins; any other run, when it ends.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/timestamp.h"

#include "policy/errclass.h"
#include "queue/dead.h"
#include "queue/leave.h"
#include "queue/outage.h"
#include "queue/settle.h"
#include "queue/supersede.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "queue/unique_wait.h"
#include "shared/xact_state.h"
#include "store/define.h"
#include "store/errors.h"
#include "store/requests.h"

int
rq_settle_max_attempts(const RqQueue *queue, const RqJob *job)
{
	return job->form->max_attempts > 0 ? job->form->max_attempts
									   : queue->max_attempts;
}

static bool
any_matches(const List *patterns, const char *sqlstate)
{
	ListCell *cell;

	foreach (cell, patterns)
		if (rq_errclass_matches(lfirst(cell), sqlstate))
			return true;
	return false;
}

/* Does the queue retry this kind of failure, if attempts remain? */
bool
rq_settle_would_retry(const RqQueue *queue, const RqFailure *failure)
{
	if (failure->final || any_matches(queue->give_up_on, failure->sqlstate))
		return false;
	return failure->unclassified || queue->retries_any_error ||
		   any_matches(queue->retry_on, failure->sqlstate);
}

/* The job's attempts so far, with the one that is ending. */
static int
attempts_spent(const RqJob *job)
{
	return job->form->attempts + (job->form->state == RQ_LEASED ? 0 : 1);
}

/* Would rq_settle_failure make this job dead? */
bool
rq_settle_would_die(const RqQueue *queue, const RqJob *job,
					const RqFailure *failure)
{
	return attempts_spent(job) >= rq_settle_max_attempts(queue, job) ||
		   !rq_settle_would_retry(queue, failure);
}

/* Move jobs to history.  "results" may be NULL, or hold NULLs. */
void
rq_settle_finish(const RqQueue *queue, RqJob **jobs, int njobs,
				 RqOutcome outcome, Jsonb **results)
{
	for (int i = 0; outcome == RQ_DONE && i < njobs; i++)
		jobs[i]->form->attempts = attempts_spent(jobs[i]);
	rq_leave(queue, jobs, njobs, outcome, results);
}

/* Delete a job and every trace of it. */
void
rq_settle_discard(const RqQueue *queue, RqJob *job)
{
	rq_leave(queue, &job, 1, RQ_DISCARDED, NULL);
}

void
rq_settle_expired(const RqQueue *queue, RqJob *job)
{
	rq_leave_unfinished(queue, job, RQ_EXPIRED);
}

/*
 * Carry out those of these requests that are about the job.  Returns true if
 * that settles it.  A dead job is cancelled only for a role that manages the
 * queue; other requests about it are dropped.
 */
bool
rq_settle_requests(const RqQueue *queue, RqJob *job, List *requests)
{
	bool dead = RQ_IS_DEAD(job->form->state);
	bool cancel = false;
	bool pause = false;
	bool contested = false;
	ListCell *cell;

	foreach (cell, requests)
	{
		RqRequest *request = lfirst(cell);

		if (request->job_id != job->form->id)
			continue;
		if (!rq_requests_try_delete(request))
			contested = true; /* by a resume_job that may yet roll back */
		else if (request->action == RQ_REQUEST_PAUSE)
			pause = true;
		else if (!dead || request->action == RQ_REQUEST_CANCEL_EVEN_DEAD)
			cancel = true;
	}

	if (cancel)
		rq_leave_unfinished(queue, job, RQ_CANCELLED);
	else if (dead)
		return false;
	else if (pause)
		rq_put(queue, job, RQ_PAUSED, rq_now());
	else if (contested && job->form->run_at <= rq_now())
		rq_defer(queue, job);
	else
		return false;
	return true;
}

/* A run has ended, and its job is back in the table.  It had this state. */
static void
let_others_go_on(const RqQueue *queue, RqJob *job, RqState was)
{
	rq_supersede_after_run(queue, job);
	if (was == RQ_LEASED)
		rq_unique_lease_ended(queue, job);
}

static void
run_again(const RqQueue *queue, RqJob *job, TimestampTz now,
		  TimestampTz run_at)
{
	RqState was = job->form->state;

	rq_job_record_call(job);
	job->form->run_at = run_at;
	if (!rq_settle_requests(queue, job, rq_requests_of_jobs(&job, 1)))
		rq_put_waiting(queue, job, now);

	/* A job that was cancelled is still held, having never been put. */
	if (!job->taken)
		let_others_go_on(queue, job, was);
}

/*
 * Snooze a job, or release its lease.  A snooze commits a step of the job's
 * work, so the next step starts with fresh attempts, and with them the first
 * backoff.  A release shows no progress, and only gives its attempt back.
 */
void
rq_settle_later(const RqQueue *queue, RqJob *job, int64 delay)
{
	TimestampTz now = rq_now();

	if (job->form->state == RQ_LEASED)
		job->form->attempts--;
	else
		job->form->attempts = 0;
	job->form->flags &= ~(RQ_JOB_ALONE | RQ_JOB_SUSPECT);
	run_again(queue, job, now, now + delay);
}

/*
 * End the lease of a job that was never started.  It keeps its place in the queue.
 * The lease was no attempt, and any that came before it is told by its event.
 */
void
rq_settle_unstarted(const RqQueue *queue, RqJob *job)
{
	Assert(job->form->state == RQ_LEASED);

	rq_refund_start(queue, job);
	rq_job_set_attempt(job, (RqAttempt){0});
	job->form->attempts--;
	run_again(queue, job, job->form->run_at, job->form->run_at);
}

/* Put back a job whose row says what it waits for.  That ends a step, as a snooze does. */
void
rq_settle_suspend(const RqQueue *queue, RqJob *job, TimestampTz timeout_at)
{
	job->form->attempts = 0;
	job->form->flags &= ~(RQ_JOB_ALONE | RQ_JOB_SUSPECT);
	run_again(queue, job, rq_now(), timeout_at);
}

static int64
retry_delay(const RqQueue *queue, const RqJob *job, const RqFailure *failure)
{
	const RqBackoff *own = rq_job_backoff(job);

	if (failure->delay != RQ_NO_DELAY)
		return failure->delay;
	return rq_backoff_delay(own ? own : queue->backoff,
							Max(job->form->attempts, 1),
							pg_prng_double(&pg_global_prng_state));
}

/* Hold the job's tenant or the whole queue, if the failure asks for that. */
void
rq_settle_pause(const RqQueue *queue, const RqJob *job,
				const RqFailure *failure)
{
	text *tenant = failure->pause_tenant ? rq_job_text(job, RQ_TENANT) : NULL;

	if (tenant != NULL)
		rq_tenant_pause(queue, tenant, rq_now() + failure->delay,
						failure->message, true);
	if (failure->pause_queue || (failure->pause_tenant && tenant == NULL))
		rq_define_pause(queue->id, rq_now() + failure->delay, failure->message,
						true);
}

/* Spend an attempt, unless a breaker is open, and have the job retried or made dead. */
void
rq_settle_failure(const RqQueue *queue, RqJob *job, const RqFailure *failure)
{
	TimestampTz now = rq_now();
	RqState was = job->form->state;
	bool is_free = rq_settle_would_retry(queue, failure) &&
				   rq_outage_note_failure(queue, job, failure, now);
	bool retry = is_free || !rq_settle_would_die(queue, job, failure);

	job->form->attempts = attempts_spent(job) - is_free;
	job->form->flags &= ~RQ_JOB_ALONE;
	if (!failure->killed_worker)
		job->form->flags &= ~RQ_JOB_SUSPECT;
	rq_job_record_call(job);
	rq_errors_add(job, now, failure->sqlstate, failure->message, !retry);
	rq_xact_schedule_maintenance(queue->entry,
								 GetCurrentTimestamp() + RQ_TALLY_DELAY);
	rq_job_set_last_error(job, failure->message);
	rq_count(queue, RQ_TOTAL_FAILED, 1);
	rq_events_add(queue->id, job, now,
				  &(RqEvent){retry ? "failed" : "dead", failure->sqlstate,
							 failure->message, failure->detail,
							 failure->context,
							 .attempt = rq_job_attempt(job)});

	if (retry)
		run_again(queue, job, now, now + retry_delay(queue, job, failure));
	else
	{
		rq_dead_bury(queue, job, failure, now);
		let_others_go_on(queue, job, was);
	}
	rq_settle_pause(queue, job, failure);
}
