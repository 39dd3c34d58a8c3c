/*
 * slice_limits.c
 *		What counts against a tenant's limits.
 *
 * A tenant is admitted as limits.c admits a queue, and as exactly: its running
 * jobs are its committed leases and the places that open transactions have
 * reserved, and its starts are in a rate window.  Places are reserved even when
 * there is no limit, so that a new one holds at once.  They also keep the tenant
 * in the table for as long as a slice refers to it.
 *
 * Except for rq_slice_ask and rq_slice_note_claimed, the caller holds the tenants'
 * lock exclusively.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/queue_entry_private.h"
#include "shared/slice_limits.h"
#include "shared/tenant_xact.h"

/*
 * "tenant" is NULL if it is not in the table.  "leases" includes this transaction's
 * own, whose places do not count.
 */
RqGate
rq_slice_gate(RqQueueEntry *entry, RqTenant *tenant, const RqGateRules *rules,
			  bool has_breaker, int64 leases, TimestampTz now,
			  TimestampTz as_of)
{
	static const RqRateWindow no_starts;
	RqGateLoad load = {leases, &no_starts};
	TimestampTz room_at = RQ_ALWAYS;

	if (tenant != NULL && rules->limits.max_concurrency > 0)
		load.running +=
			tenant->places - rq_tenant_xact_reserved(entry, tenant);

	if (rules->limits.rate_limit > 0 && entry != NULL)
	{
		room_at = rq_starts_room_at(&entry->rotation, tenant, now);
		if (tenant != NULL && tenant->starts != NULL)
			load.starts = &tenant->starts->window;
	}
	return rq_gate_decide_tenant(
		rules, &load, has_breaker && tenant ? &tenant->breaker : NULL, room_at,
		now, as_of != RQ_NEVER ? as_of : now);
}

/* What a claimer would be told now about a tenant that has so many leases. */
RqGate
rq_slice_ask(RqQueueEntry *entry, RqTenantId id, const RqGateRules *rules,
			 bool has_breaker, int64 leases)
{
	RqGate gate;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	gate = rq_slice_gate(
		entry, entry ? rq_tenant_find(&entry->rotation, id) : NULL, rules,
		has_breaker, leases, GetCurrentTimestamp(), RQ_NEVER);
	LWLockRelease(rq_tenants_lock);
	return gate;
}

/*
 * The tenant's jobs that this transaction has running beyond the committed leases:
 * its own leases, and what the claim's earlier slices have taken to run together.
 * rq_slice_begin has made the record, so this allocates nothing.
 */
int64
rq_slice_running_here(const RqSlicer *slicer, const RqTenant *tenant)
{
	const RqTenantPlaces *own =
		rq_tenant_xact_places(slicer->entry, tenant->id);

	return rq_tenant_xact_count(slicer->entry, tenant->id, RQ_TENANT_LEASED) +
		   (own->claim == slicer->number ? own->claimed : 0);
}

/* The slice has taken its jobs. */
void
rq_slice_note_claimed(const RqSlicer *slicer, const RqSlice *slice)
{
	RqTenantPlaces *own;

	if (slice->tenant == RQ_NO_TENANT || !rq_exec(slicer->mode)->together)
		return;
	own = rq_tenant_xact_places(slicer->entry, slice->tenant);
	own->claimed =
		slice->njobs + (own->claim == slicer->number ? own->claimed : 0);
	own->claim = slicer->number;
}

/* Make this transaction's reservation fit so many more jobs. */
void
rq_slice_reserve(const RqSlicer *slicer, const RqSlice *slice,
				 RqTenant *tenant, int njobs)
{
	RqTenantPlaces *own;
	int64 needed = rq_exec(slicer->mode)->together ? njobs : Min(njobs, 1);
	int places;

	if (tenant->id == RQ_NO_TENANT)
		return;

	own = rq_tenant_xact_places(slicer->entry, tenant->id);
	needed += rq_slice_running_here(slicer, tenant);

	/* Even where leases that we have ended make room, the tenant must stay. */
	places = (int) Max(Max(slice->places_before, needed), Min(njobs, 1));
	tenant->places += places - rq_tenant_xact_reserved(slicer->entry, tenant);
	own->tenant = tenant;
	own->serial = tenant->serial;
	own->places = places;
}
