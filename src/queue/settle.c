/*
 * settle.c
 *		What becomes of a taken job.
 *
 * Workers, dispatch, pull consumers, operators and the keeper all end here.
 * A lease spends its attempt when it begins; any other run, when it ends.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "policy/errclass.h"
#include "queue/dead.h"
#include "queue/order.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "shared/xact_state.h"
#include "store/define.h"
#include "store/history.h"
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

/* Leaving aside whether attempts remain. */
bool
rq_settle_would_retry(const RqQueue *queue, const RqFailure *failure)
{
	if (failure->final || any_matches(queue->give_up_on, failure->sqlstate))
		return false;
	return failure->unclassified || queue->retries_any_error ||
		   any_matches(queue->retry_on, failure->sqlstate);
}

/* When to prune a job: somewhat late, so that many go at once. */
TimestampTz
rq_settle_prune_time(const RqQueue *queue, TimestampTz finished_at)
{
	int64 retention = rq_queue_retention(queue);

	return finished_at + retention +
		   Min(Max(retention / 10, RQ_SECOND), RQ_MINUTE);
}

static void
spend_attempt(RqJob *job)
{
	if (job->form->state != RQ_LEASED)
		job->form->attempts++;
}

/* "results" may be NULL, or hold NULLs. */
void
rq_settle_finish(const RqQueue *queue, RqJob **jobs, int njobs,
				 RqOutcome outcome, Jsonb **results)
{
	RqPack pack = {queue->id, outcome, rq_now(), njobs, jobs, results};

	if (njobs == 0)
		return;

	for (int i = 0; i < njobs; i++)
	{
		rq_job_remove(jobs[i]);
		rq_order_removed(queue, jobs[i]);
		if (outcome == RQ_DONE)
			spend_attempt(jobs[i]);
		jobs[i]->form->updated_at = pack.finished_at;
	}
	rq_count(queue, (RqTotal) outcome, njobs);

	if (rq_queue_retention(queue) == 0)
		rq_history_forget(jobs, njobs);
	else
	{
		rq_history_add(&pack, outcome == RQ_DONE && queue->unique_for > 0);
		rq_xact_schedule_maintenance(
			queue->entry, rq_settle_prune_time(queue, pack.finished_at));
	}
}

/* Delete a job and every trace of it. */
void
rq_settle_discard(const RqQueue *queue, RqJob *job)
{
	rq_job_remove(job);
	rq_order_removed(queue, job);
	rq_history_forget(&job, 1);
}

void
rq_settle_expired(const RqQueue *queue, RqJob *job)
{
	rq_log(queue, job, "expired", NULL);
	rq_settle_finish(queue, &job, 1, RQ_EXPIRED, NULL);
}

/*
 * Carry out those of these requests that are about the job.  Returns true if
 * that settles it.
 */
bool
rq_settle_requests(const RqQueue *queue, RqJob *job, List *requests)
{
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
		else if (request->action == RQ_REQUEST_CANCEL)
			cancel = true;
		else
			pause = true;
	}

	if (cancel)
	{
		rq_log(queue, job, "cancelled", NULL);
		rq_settle_finish(queue, &job, 1, RQ_CANCELLED, NULL);
	}
	else if (RQ_IS_DEAD(job->form->state))
		return false;
	else if (pause)
		rq_put(queue, job, RQ_PAUSED, rq_now());
	else if (contested && job->form->run_at <= rq_now())
		rq_defer(queue, job);
	else
		return false;
	return true;
}

static void
run_again(const RqQueue *queue, RqJob *job, TimestampTz now, int64 delay)
{
	job->form->run_at = now + delay;
	if (!rq_settle_requests(queue, job, rq_requests_of_jobs(&job, 1)))
		rq_put_waiting(queue, job, now);
}

/* Snooze a job, or release its lease: no attempt is spent. */
void
rq_settle_later(const RqQueue *queue, RqJob *job, int64 delay)
{
	if (job->form->state == RQ_LEASED)
		job->form->attempts--;
	job->form->flags &= ~(RQ_JOB_ALONE | RQ_JOB_SUSPECT | RQ_JOB_REDRIVEN);
	run_again(queue, job, rq_now(), delay);
}

static int64
retry_delay(const RqQueue *queue, const RqJob *job, const RqFailure *failure)
{
	const RqBackoff *own = rq_job_backoff(job);

	if (failure->delay != RQ_NO_DELAY)
		return failure->delay;
	return rq_backoff_delay(own ? own : queue->backoff, job->form->attempts,
							pg_prng_double(&pg_global_prng_state));
}

/* Hold the whole queue, if the failure asks for that. */
void
rq_settle_pause_queue(const RqQueue *queue, const RqFailure *failure)
{
	if (failure->pause_queue)
		rq_define_pause(queue->id, rq_now() + failure->delay, failure->message,
						true);
}

void
rq_settle_failure(const RqQueue *queue, RqJob *job, const RqFailure *failure)
{
	TimestampTz now = rq_now();
	bool retry;

	spend_attempt(job);
	retry = job->form->attempts < rq_settle_max_attempts(queue, job) &&
			rq_settle_would_retry(queue, failure);

	job->form->flags &= ~(RQ_JOB_ALONE | RQ_JOB_REDRIVEN);
	if (!failure->killed_worker)
		job->form->flags &= ~RQ_JOB_SUSPECT;
	rq_job_set_last_error(job, failure->message);
	rq_count(queue, RQ_TOTAL_FAILED, 1);
	rq_events_add(queue->id, job, now,
				  &(RqEvent){retry ? "failed" : "dead", failure->sqlstate,
							 failure->message, failure->detail,
							 failure->context});

	if (retry)
		run_again(queue, job, now, retry_delay(queue, job, failure));
	else
		rq_dead_bury(queue, job, failure, now);
	rq_settle_pause_queue(queue, failure);
}
