/*
 * outage.c
 *		Telling breakers how their jobs have fared.
 *
 * Each tenant has a breaker (policy/breaker.c), and the jobs that have no tenant
 * share one.  It hears of each outcome at once and not at commit: by then a
 * transaction could have spent an attempt of each of a thousand jobs.
 *
 * A failure that finds the breaker open costs no attempt.  That goes for probes,
 * and for the jobs that had already started when it opened.  But a job that is the
 * probe twice in a row is the only one left, and may be what is broken.  It spends
 * its attempts as it would with no breaker, so that it can die.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "policy/errclass.h"
#include "queue/delivery.h"
#include "queue/outage.h"
#include "queue/transition.h"
#include "shared/tenant_state.h"
#include "shared/tenant_xact.h"
#include "store/tenants.h"

/* An operator's abort and a crash say nothing about what the jobs depend on. */
static bool
is_evidence(const RqFailure *failure)
{
	return !failure->killed_worker &&
		   strcmp(failure->sqlstate, RQ_SQLSTATE_ABORTED) != 0;
}

/* A time by which the job had had its last failure, if it has had any. */
static TimestampTz
last_failed_by(const RqJob *job)
{
	if (rq_job_text(job, RQ_LAST_ERROR) == NULL)
		return RQ_ALWAYS;
	return Min(job->form->run_at, job->form->updated_at);
}

static void
begin_wait(const RqQueue *queue, RqBreaker *breaker, TimestampTz now)
{
	rq_breaker_wait(breaker,
					rq_backoff_delay(queue->breaker_wait, breaker->number + 1,
									 pg_prng_double(&pg_global_prng_state)),
					now);
}

/*
 * A job has failed in a way that the queue retries.  Returns true if the attempt
 * is not to be spent.
 */
bool
rq_outage_note_failure(const RqQueue *queue, const RqJob *job,
					   const RqFailure *failure, TimestampTz now)
{
	const RqQueue *current;
	RqTenantChanges *changes;
	RqBreaker *breaker;
	TimestampTz last_failure;
	bool was_open;
	bool is_probe;
	bool is_free;
	bool opens = false;

	if (queue->breaker_failures == 0 || !is_evidence(failure))
		return false;

	/* The job may have run for so long that breaker_wait has changed meanwhile. */
	current = rq_queue_use(queue->id);
	changes = rq_tenant_changes(queue->entry, rq_job_tenant(job));
	last_failure = last_failed_by(job);
	breaker = rq_tenant_lock_breaker(queue->entry, changes->id, true);
	if (breaker == NULL)
		return false;

	was_open = breaker->state == RQ_BREAKER_OPEN;
	is_probe = was_open && breaker->last_probe == job->form->id;
	is_free = was_open && !(is_probe && breaker->is_repeat);
	if (!was_open)
		opens = rq_breaker_count_failure(breaker, job->form->id, last_failure,
										 queue->breaker_failures, now);
	if (opens || is_probe)
		begin_wait(current ? current : queue, breaker, now);
	rq_tenant_unlock_breaker(queue->entry);

	changes->failed = true;
	changes->opened_breaker |= opens;
	if (opens)
		rq_log_for_queue(
			queue, &(RqEvent){.event = "breaker_opened",
							  .sqlstate = failure->sqlstate,
							  .message = failure->message,
							  .detail = psprintf("%d jobs failed in a row",
												 queue->breaker_failures),
							  .tenant = rq_job_text(job, RQ_TENANT)});
	return is_free;
}

/* Returns true if that closes the breaker. */
static bool
note_success(const RqQueue *queue, RqTenantId id)
{
	RqBreaker *breaker = rq_tenant_lock_breaker(queue->entry, id, false);
	bool closes;

	if (breaker == NULL)
		return false;
	closes = rq_breaker_succeeded(breaker, rq_now());
	rq_tenant_unlock_breaker(queue->entry);
	return closes;
}

/* These jobs' handlers have returned, or their consumer has acked them. */
void
rq_outage_note_successes(const RqQueue *queue, RqJob **jobs, int njobs)
{
	RqTenantId last = -1;

	if (queue->to_endpoints)
		rq_delivery_note_successes(queue, jobs, njobs);
	for (int i = 0; queue->breaker_failures > 0 && i < njobs; i++)
	{
		RqTenantId id = rq_job_tenant(jobs[i]);

		if (id != last && note_success(queue, id))
			rq_log_for_queue(
				queue,
				&(RqEvent){.event = "breaker_closed",
						   .detail = psprintf("job " INT64_FORMAT " succeeded",
											  jobs[i]->form->id),
						   .tenant = rq_job_text(jobs[i], RQ_TENANT)});
		last = id;
	}
}

RqBreakerState
rq_outage_state(const RqQueue *queue, RqTenantId id)
{
	RqBreaker *breaker = queue->breaker_failures > 0 && queue->entry != NULL
							 ? rq_tenant_lock_breaker(queue->entry, id, false)
							 : NULL;
	RqBreakerState state;

	if (breaker == NULL)
		return RQ_BREAKER_CLOSED;
	state = breaker->state;
	rq_tenant_unlock_breaker(queue->entry);
	return state;
}

/* Is this job's breaker open? */
bool
rq_outage_is_on(const RqQueue *queue, const RqJob *job)
{
	return rq_outage_state(queue, rq_job_tenant(job)) == RQ_BREAKER_OPEN;
}

/* An operator closes a tenant's breaker, or with NULL the queue's own. */
void
rq_outage_end(const RqQueue *queue, const text *tenant)
{
	if (queue->breaker_failures > 0 &&
		note_success(queue, rq_tenant_named(tenant)))
		rq_log_for_queue(
			queue, &(RqEvent){.event = "breaker_closed",
							  .actor = GetUserNameFromId(GetUserId(), true),
							  .tenant = tenant});
}
