/*
 * tenant.c
 *		One tenant's rules, and what they say about its jobs.
 *
 * Shared memory caches the rules that are committed.  A transaction that has
 * changed a tenant's rules reads them from the tables each time, and keeps what it
 * reads to itself.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "handler/run.h"
#include "queue/outage.h"
#include "queue/tenant.h"
#include "shared/slice.h"
#include "shared/tenant_state.h"
#include "shared/tenant_xact.h"
#include "store/endpoints.h"

/* Get a tenant's rules.  Returns the version that they are at least as new as. */
uint32
rq_tenant_rules(const RqQueue *queue, RqTenantId id, RqTenantRules *rules)
{
	RqQueueEntry *entry = queue->entry;
	uint32 version = 0;
	bool cacheable = entry != NULL && !rq_tenant_xact_changed_rules(entry, id);
	bool any;

	if (entry != NULL && rq_tenant_cached_rules(entry, id, rules, &version) &&
		cacheable)
		return version;

	any = rq_tenant_rules_read(queue->id, id, rules);
	any |= rq_endpoint_status(queue->id, id, &rules->endpoint);
	if (cacheable)
		rq_tenant_cache_rules(
			entry, id,
			any || rq_tenant_xact_changed_any_rules() ? rules : NULL, version);
	return version;
}

/* With this transaction's own changes. */
static int64
count_jobs(const RqQueue *queue, RqTenantId id, RqTenantCount kind)
{
	if (queue->entry == NULL)
		return rq_tenant_count_jobs(queue->id, id, kind, NULL);
	return rq_tenant_count(queue->entry, id, kind, rq_tenant_count_jobs) +
		   rq_tenant_xact_count(queue->entry, id, kind);
}

/*
 * May this tenant start a job, as far as it alone is concerned?  This reserves
 * nothing, and works where the queue has no entry.
 */
RqGate
rq_tenant_gate(const RqQueue *queue, RqTenantId id)
{
	RqTenantRules own = RQ_NO_TENANT_RULES;
	RqGateRules rules;
	int64 leases = 0;

	if (id != RQ_NO_TENANT)
		rq_tenant_rules(queue, id, &own);
	rules = rq_tenant_gate_rules(
		&own, rq_tenant_default_limits(id, queue->tenant_limits));
	if (rules.limits.max_concurrency > 0)
		leases = count_jobs(queue, id, RQ_TENANT_LEASED);
	return rq_slice_ask(queue->entry, id, &rules, queue->breaker_failures > 0,
						leases);
}

/*
 * The name of what holds a tenant, or NULL, and in *until how long that lasts.  An
 * open breaker is named even while it would let a probe through.
 */
const char *
rq_tenant_held_by(const RqQueue *queue, RqTenantId id, TimestampTz *until)
{
	RqGate gate = rq_tenant_gate(queue, id);

	*until = gate.reasons != 0 ? gate.until : RQ_NEVER;
	if (rq_gate_has_reason(gate, RQ_BLOCK_NO_ENDPOINT))
		return "no_endpoint";
	if (rq_gate_has_reason(gate, RQ_BLOCK_ENDPOINT_DISABLED))
		return "endpoint_disabled";
	if (rq_gate_has_reason(gate, RQ_BLOCK_PAUSED))
		return "paused";
	if (rq_outage_state(queue, id) == RQ_BREAKER_OPEN)
		return "breaker";
	if (rq_gate_has_reason(gate, RQ_BLOCK_CONCURRENCY))
		return "max_concurrency";
	if (rq_gate_has_reason(gate, RQ_BLOCK_RATE))
		return "rate_limit";
	if (rq_gate_has_reason(gate, RQ_BLOCK_NO_ROOM))
		return "max_tenants";
	return rq_gate_has_reason(gate, RQ_BLOCK_BREAKER) ? "recovering" : NULL;
}

/*
 * How many more jobs a tenant may have, and in *limit how many in all.  That is 0
 * if it has no limit.
 */
int64
rq_tenant_headroom(const RqQueue *queue, RqTenantId id, int64 *limit)
{
	RqTenantRules rules;

	rq_tenant_rules(queue, id, &rules);
	*limit = rules.max_backlog > 0 ? rules.max_backlog : queue->tenant_backlog;
	return *limit > 0 ? *limit - count_jobs(queue, id, RQ_TENANT_UNFINISHED)
					  : PG_INT64_MAX;
}

/* Refuse if so many more jobs would take a tenant, if any, past its backlog. */
void
rq_tenant_check_backlog(const RqQueue *queue, const text *tenant, int adding)
{
	int64 limit;
	int64 headroom;

	if (tenant == NULL)
		return;
	headroom = rq_tenant_headroom(queue, rq_tenant_named(tenant), &limit);
	if (limit == 0)
		return;

	/* The count leaves out the jobs that this process has claimed together. */
	if (adding + rq_run_hidden_count(queue->id) > headroom)
		rq_run_peek(queue->id, NULL);

	if (adding > headroom)
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg(
				"tenant \"%s\" of queue \"%s\" is at its max_backlog of " INT64_FORMAT
				" unfinished jobs",
				text_to_cstring(tenant), queue->name, limit),
			errhint(
				"Try again later, or raise it with alter_tenant or the queue's tenant_backlog."));
}

void
rq_tenant_alter(const RqQueue *queue, const text *tenant,
				const RqSetting *settings, int count)
{
	rq_tenant_note_rules(queue->entry, rq_tenant_named(tenant));
	rq_tenant_rules_set(queue->id, tenant, settings, count);
}

/* Pause a tenant until then, or with RQ_ALWAYS resume it. */
void
rq_tenant_pause(const RqQueue *queue, const text *tenant, TimestampTz until,
				const char *reason, bool only_extend)
{
	rq_tenant_note_rules(queue->entry, rq_tenant_named(tenant));
	rq_tenant_rules_pause(queue->id, tenant, until, reason, only_extend);
	if (until != RQ_ALWAYS && until != RQ_NEVER)
		rq_entry_ask_tidy(queue->entry, until);
}

/*
 * The tenant's endpoint has been set, so end the holds that came of its old answers:
 * its breaker, and a pause for Retry-After.  An operator's pause stays.
 */
void
rq_tenant_start_afresh(const RqQueue *queue, const text *tenant)
{
	rq_tenant_note_rules(queue->entry, rq_tenant_named(tenant));
	rq_tenant_rules_end_consumers_pause(queue->id, tenant);
	rq_outage_end(queue, tenant);
}
