/*
 * delivery.c
 *		Telling endpoints how their deliveries have fared.
 *
 * An outcome is written if it differs from the endpoint's last, or if that was
 * written some seconds ago.  So most deliveries cost one look at an index, however
 * busy their endpoint is.  Nothing here waits: if another transaction is writing
 * the same endpoint's state, this outcome goes unrecorded, and the next one counts.
 *
 * A failure counts only against the version of the endpoint that the request was
 * made from, so a late answer from an old URL cannot disable a new one.
 */
#include "postgres.h"

#include "queue/delivery.h"
#include "queue/transition.h"
#include "shared/tenant_xact.h"
#include "store/endpoints.h"
#include "store/tenants.h"

#define WRITE_INTERVAL (10 * RQ_SECOND)
#define FAILING_DAYS 5
#define CODE_GONE "HT410"

static bool
is_recent(TimestampTz time, TimestampTz now)
{
	return time <= now && time > now - WRITE_INTERVAL;
}

/* These jobs of a queue with to_endpoints have been acked. */
void
rq_delivery_note_successes(const RqQueue *queue, RqJob **jobs, int njobs)
{
	TimestampTz now = rq_now();
	RqScan scan;

	/* A tenant that comes twice finds its row deleted, which ends the matter. */
	rq_scan_open_visible(&scan, RQ_ENDPOINT_STATE_BY_TENANT, NULL);
	for (int i = 0; i < njobs; i++)
	{
		RqEndpointState state;

		if (rq_endpoint_state_find(&scan, queue->id, rq_job_tenant(jobs[i]),
								   &state) &&
			(state.failing_since != 0 ||
			 !is_recent(state.last_success_at, now)))
		{
			state.last_success_at = now;
			state.failing_since = 0;
			rq_endpoint_state_try_write(&scan, &state);
		}
	}
	rq_scan_close(&scan);
}

/* Add a failure to a state.  Returns false if that is not worth writing. */
static bool
add_failure(RqEndpointState *state, int64 version, const char *code,
			TimestampTz now)
{
	bool is_news;

	if (state->version != version)
		*state = (RqEndpointState){.last_success_at = state->last_success_at,
								   .version = version};
	if (state->disabled_at != 0)
		return false;

	is_news = state->failing_since == 0 || state->last_failure_code == NULL ||
			  strcmp(state->last_failure_code, code) != 0 ||
			  !is_recent(state->last_failure_at, now);
	state->last_failure_at = now;
	state->last_failure_code = code;
	if (state->failing_since == 0)
		state->failing_since = now;

	if (strcmp(code, CODE_GONE) == 0)
		state->disabled_reason = "it answered 410 Gone";
	else if (state->failing_since <= now - FAILING_DAYS * RQ_DAY)
		state->disabled_reason =
			"every delivery failed for " CppAsString2(FAILING_DAYS) " days";
	else
		return is_news;
	state->disabled_at = now;
	return true;
}

/* A request to this version of a tenant's endpoint has failed. */
void
rq_delivery_note_failure(const RqQueue *queue, const text *tenant,
						 int64 version, const char *code)
{
	RqTenantId id = rq_tenant_named(tenant);
	RqEndpointState state;
	bool written;
	RqScan scan;

	if (version != rq_endpoint_version(queue->id, id))
		return;

	rq_scan_open_visible(&scan, RQ_ENDPOINT_STATE_BY_TENANT, NULL);
	written = rq_endpoint_state_find(&scan, queue->id, id, &state) &&
			  add_failure(&state, version, code, rq_now()) &&
			  rq_endpoint_state_try_write(&scan, &state);
	rq_scan_close(&scan);

	if (written && state.disabled_at != 0)
	{
		rq_tenant_note_rules(queue->entry, id);
		rq_log_for_queue(queue, &(RqEvent){.event = "endpoint_disabled",
										   .sqlstate = code,
										   .message = state.disabled_reason,
										   .tenant = tenant});
	}
}
