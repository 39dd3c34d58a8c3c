/*
 * tenant_state.c
 *		A tenant's rules, counts and breaker, as shared memory has them.
 *
 * Rules are read from the tables by whoever first needs them, and kept unless some
 * tenant's rules have changed meanwhile.  Counts too are made only when a limit
 * needs them.  From then on each commit adds its changes, and the first count
 * allows for commits that overlap it just as a queue's does; see counts.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "internals/visibility.h"
#include "shared/counts.h"
#include "shared/locks.h"
#include "shared/queue_entry_private.h"
#include "shared/tenant_state.h"

/* Take both locks, for a change that the queue's hints may depend on. */
void
rq_tenants_lock_queue(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
}

/* Release them.  Others are woken if asked, or if a tenant has been roused. */
void
rq_tenants_unlock_queue(RqQueueEntry *entry, bool wake)
{
	wake |= rq_tenants_summarize(entry);
	LWLockRelease(rq_tenants_lock);
	if (wake)
		rq_entry_unlock_and_wake(entry);
	else
		rq_entry_unlock(entry);
}

/*
 * Returns false if the rules have to be read from the tables.  Either way,
 * *version is what they are at least as new as.
 */
bool
rq_tenant_cached_rules(RqQueueEntry *entry, RqTenantId id,
					   RqTenantRules *rules, uint32 *version)
{
	RqRotation *rotation = &entry->rotation;
	const RqTenantRules *known;

	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	known = rq_tenant_known_rules(rotation, rq_tenant_find(rotation, id));
	if (known != NULL)
		*rules = *known;
	*version = rotation->rules_version;
	LWLockRelease(rq_tenants_lock);
	return known != NULL;
}

/* Keep the rules that have been read; NULL says that no tenant has any. */
void
rq_tenant_cache_rules(RqQueueEntry *entry, RqTenantId id,
					  const RqTenantRules *rules, uint32 version)
{
	RqRotation *rotation = &entry->rotation;
	RqTenant *tenant;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	if (rotation->rules_version == version)
	{
		if (rules == NULL)
			rotation->has_no_rules = true;
		else if ((tenant = rq_tenant_obtain(rotation, id, RQ_IF_ROOM)) != NULL)
		{
			tenant->rules = *rules;
			tenant->rules_epoch = rotation->rules_epoch;
		}
	}
	LWLockRelease(rq_tenants_lock);
}

/* The recount that this process is making. */
static struct
{
	RqRotation *rotation;
	RqTenantId id;
	RqTenantCount kind;

	RqTenant *tenant; /* NULL if there was no room for it */
	uint64 serial;
	uint32 epoch;
	int64 believed; /* what its count says of the snapshot */
} recount;

/* The entry is locked, so no commit is being applied. */
static Snapshot
take_recount_snapshot(void)
{
	RqRotation *rotation = recount.rotation;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	recount.tenant =
		rq_tenant_obtain(rotation, recount.id, rq_newcomer_urgency(rotation));
	if (recount.tenant != NULL)
	{
		recount.serial = recount.tenant->serial;
		recount.epoch = rotation->counts_epoch;
		recount.believed = recount.tenant->counts[recount.kind];
		recount.tenant->late_counts[recount.kind] = 0;
	}
	LWLockRelease(rq_tenants_lock);
	return rq_fresh_snapshot();
}

static bool
recount_has_tenant(void)
{
	Assert(LWLockHeldByMe(rq_tenants_lock));
	return recount.tenant != NULL && recount.tenant->serial == recount.serial;
}

static int64
count_anew(RqQueueEntry *entry, RqTenantId id, RqTenantCount kind,
		   RqTenantCounter counter)
{
	Snapshot snapshot;
	int64 counted;

	recount.rotation = &entry->rotation;
	recount.id = id;
	recount.kind = kind;

	/* Hold this on, or the late commits of the next recount would pass for ours. */
	rq_lock(RQ_LOCK_RECOUNT_START, 0, ExclusiveLock, true);
	CommandCounterIncrement();
	snapshot = rq_counts_begin_recount(entry, take_recount_snapshot).snapshot;
	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	if (recount_has_tenant())
		recount.believed += recount.tenant->late_counts[kind];
	LWLockRelease(rq_tenants_lock);
	rq_unlock(RQ_LOCK_RECOUNT_START, 0, ExclusiveLock);

	counted = counter(entry->key.queue_id, id, kind, snapshot);
	UnregisterSnapshot(snapshot);

	/* Of two that count at once, only the first may make its correction. */
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	if (recount_has_tenant() &&
		recount.epoch == recount.rotation->counts_epoch &&
		recount.tenant->count_epochs[kind] < recount.epoch)
	{
		RqTenant *tenant = recount.tenant;

		tenant->counts[kind] += counted - recount.believed;
		tenant->count_epochs[kind] = recount.epoch;
	}
	LWLockRelease(rq_tenants_lock);
	return counted;
}

/* How many committed jobs of this kind a tenant has. */
int64
rq_tenant_count(RqQueueEntry *entry, RqTenantId id, RqTenantCount kind,
				RqTenantCounter counter)
{
	RqRotation *rotation = &entry->rotation;
	RqTenant *tenant;
	bool known;
	int64 count;

	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	tenant = rq_tenant_find(rotation, id);
	known =
		tenant != NULL && tenant->count_epochs[kind] == rotation->counts_epoch;
	count = known ? tenant->counts[kind] : 0;
	LWLockRelease(rq_tenants_lock);

	return known ? count : count_anew(entry, id, kind, counter);
}

/* The tenant whose breaker is being changed, and whether that was open. */
static RqTenant *breaker_owner;
static bool breaker_was_open;

/*
 * A tenant's breaker, which may be changed until rq_tenant_unlock_breaker.  NULL,
 * with nothing locked, if the tenant is not in the table and is not added.
 */
RqBreaker *
rq_tenant_lock_breaker(RqQueueEntry *entry, RqTenantId id, bool create)
{
	RqRotation *rotation = &entry->rotation;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	breaker_owner =
		create ? rq_tenant_obtain(rotation, id, rq_newcomer_urgency(rotation))
			   : rq_tenant_find(rotation, id);
	if (breaker_owner == NULL)
	{
		LWLockRelease(rq_tenants_lock);
		return NULL;
	}
	breaker_was_open = breaker_owner->breaker.state == RQ_BREAKER_OPEN;
	return &breaker_owner->breaker;
}

void
rq_tenant_unlock_breaker(RqQueueEntry *entry)
{
	RqTenant *tenant = breaker_owner;
	bool open = tenant->breaker.state == RQ_BREAKER_OPEN;
	bool closed = breaker_was_open && !open;

	if (tenant->id != RQ_NO_TENANT)
		entry->rotation.open_breakers += open - breaker_was_open;
	if (closed)
		rq_rotation_rouse(tenant, GetCurrentTimestamp());
	LWLockRelease(rq_tenants_lock);

	if (closed)
	{
		rq_tenants_lock_queue(entry);
		rq_tenants_unlock_queue(entry, true);
	}
}

/*
 * Apply the queue's breaker_wait to the waits that are under way.  A change of
 * options has every held tenant judged afresh, so nobody needs rousing.
 */
void
rq_tenants_shorten_waits(RqQueueEntry *entry, const RqBackoff *waits)
{
	RqRotation *rotation = &entry->rotation;
	dlist_iter iter;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	rq_breaker_shorten_wait(&rotation->plain.breaker, waits);
	if (rotation->open_breakers > 0)
		dlist_foreach (iter, &rotation->tenants)
			rq_breaker_shorten_wait(
				&dlist_container(RqTenant, link, iter.cur)->breaker, waits);
	LWLockRelease(rq_tenants_lock);
}

/* Have this transaction's claims judge every held tenant afresh. */
void
rq_tenants_rouse(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	rq_tenants_reconsider(entry);
	rq_entry_unlock(entry);
}

RqTenantHolds
rq_tenants_holds(RqQueueEntry *entry)
{
	RqRotation *rotation = &entry->rotation;
	TimestampTz now = GetCurrentTimestamp();
	RqTenantHolds holds = {0};
	bool to_endpoints;
	dlist_iter iter;

	LWLockAcquire(&entry->lock, LW_SHARED);
	to_endpoints = entry->profile.to_endpoints;
	holds.others_due = rq_entry_first_due(entry);
	LWLockRelease(&entry->lock);

	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	holds.breaker_open = rotation->plain.breaker.state == RQ_BREAKER_OPEN;
	holds.open_breakers = rotation->open_breakers;
	dlist_foreach (iter, &rotation->held)
	{
		RqTenant *tenant = dlist_container(RqTenant, held_link, iter.cur);

		if (tenant->held_until <= now)
			continue;
		if (tenant->held_until != RQ_NEVER)
			holds.held_tenants += tenant->id != RQ_NO_TENANT;
		else
			holds.held_tenants += tenant->rules.paused_until > now ||
								  (to_endpoints && tenant->rules.endpoint !=
													   RQ_ENDPOINT_ENABLED);
	}
	LWLockRelease(rq_tenants_lock);
	return holds;
}

/* For each priority, a position before which no tenant has a committed job. */
void
rq_tenants_first_marks(RqQueueEntry *entry, RqPosition *marks)
{
	RqRotation *rotation = &entry->rotation;
	dlist_iter iter;

	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		marks[priority] = rotation->incomplete ? RQ_LANE_START : RQ_LANE_END;
	if (!rotation->incomplete)
		dlist_foreach (iter, &rotation->tenants)
			for (RqTenantLane *lane =
					 dlist_container(RqTenant, link, iter.cur)->lanes;
				 lane != NULL; lane = lane->next)
				rq_position_lower(&marks[lane->priority], lane->mark);
	LWLockRelease(rq_tenants_lock);
}
