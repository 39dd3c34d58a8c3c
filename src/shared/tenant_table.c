/*
 * tenant_table.c
 *		The bounded table of tenants, which all queues share.
 *
 * It has room for retry_queue.max_tenants tenants and as many lanes, and is only
 * a cache: marks, rules and counts can all be read from the tables again.  So
 * when it is full a tenant is evicted, and if that one has jobs its queue
 * remembers when to look for them (tenant_discovery.c).  What a limit depends on,
 * reserved places and recent starts, is nowhere else, and keeps its tenant here.
 *
 * Memory is first touched when it is first used, so the part of the table that is
 * never needed costs nothing.
 *
 * The functions that take a queue's entry need it locked, and take the tenants'
 * lock themselves.  For the rest the caller holds that.
 */
#include "postgres.h"

#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "shared/locks.h"
#include "shared/queue_entry_private.h"
#include "shared/settings.h"
#include "shared/shmem.h"

/* So many tenants are considered for one eviction, unless the caller insists. */
#define EVICTION_CANDIDATES 32

typedef struct TenantTable
{
	LWLock lock;
	uint64 serials;
	int used_tenants; /* that have ever been */
	int used_lanes;
	int hand; /* the next candidate for eviction */
	RqTenant *free_tenants;
	RqTenantLane *free_lanes;
} TenantTable;

LWLock *rq_tenants_lock;

static TenantTable *table;
static RqTenant **buckets;
static RqTenant *tenants;
static RqTenantLane *lanes;

static Size
table_size(void)
{
	return add_size(sizeof(TenantTable),
					mul_size(rq_max_tenants, sizeof(RqTenant *) +
												 sizeof(RqTenant) +
												 sizeof(RqTenantLane)));
}

static void
table_init(void *memory)
{
	table = memset(memory, 0, sizeof(TenantTable));
	buckets = memset(table + 1, 0, rq_max_tenants * sizeof(RqTenant *));
	tenants = (RqTenant *) (buckets + rq_max_tenants);
	lanes = (RqTenantLane *) (tenants + rq_max_tenants);

	rq_tenants_lock = &table->lock;
	rq_lwlock_init(rq_tenants_lock);
}

const RqShmemPart rq_tenants_shmem = {"retry_queue tenants", table_size,
									  table_init};

/* The link that points to the tenant, or that would. */
static RqTenant **
link_to(const RqRotation *rotation, RqTenantId id)
{
	RqTenant **link =
		&buckets[((uint64) id + (uintptr_t) rotation) % rq_max_tenants];

	while (*link != NULL &&
		   ((*link)->id != id || (*link)->rotation != rotation))
		link = &(*link)->next;
	return link;
}

/* NULL if it is not in the table. */
RqTenant *
rq_tenant_find(RqRotation *rotation, RqTenantId id)
{
	Assert(LWLockHeldByMe(rq_tenants_lock));
	return id == RQ_NO_TENANT ? &rotation->plain : *link_to(rotation, id);
}

/* Close its breaker, as if no job had ever failed. */
void
rq_tenant_reset_breaker(RqTenant *tenant)
{
	if (tenant->id != RQ_NO_TENANT && tenant->breaker.state == RQ_BREAKER_OPEN)
		tenant->rotation->open_breakers--;
	tenant->breaker = (RqBreaker){0};
}

static void
free_tenant(RqTenant *tenant)
{
	RqRotation *rotation = tenant->rotation;
	RqTenantLane *lane;

	while ((lane = tenant->lanes) != NULL)
	{
		rq_rotation_remove(lane);
		tenant->lanes = lane->next;
		lane->next = table->free_lanes;
		table->free_lanes = lane;
	}
	rq_rotation_hold(tenant, RQ_ALWAYS, RQ_ALWAYS);
	rq_tenant_reset_breaker(tenant);
	rq_starts_free(tenant);
	dlist_delete(&tenant->link);
	rotation->ntenants--;

	*link_to(rotation, tenant->id) = tenant->next;
	tenant->rotation = NULL;
	tenant->serial = 0;
	tenant->next = table->free_tenants;
	table->free_tenants = tenant;
}

/* When its first job comes due, held or not; RQ_NEVER if it has none. */
static TimestampTz
first_due(const RqTenant *tenant)
{
	TimestampTz due = RQ_NEVER;

	for (RqTenantLane *lane = tenant->lanes; lane != NULL; lane = lane->next)
		due = Min(due, lane->mark.at);
	return due;
}

/*
 * A tenant that is ready keeps its room until it has had a slice, or a queue with
 * too many tenants might list them for ever and serve none.  But its queue may be
 * paused or have no consumer, so a queue that has less room can take it.
 */
static bool
may_evict(RqTenant *tenant, const RqRotation *taker, RqUrgency urgency,
		  TimestampTz now)
{
	if (tenant->rotation == NULL || tenant->places > 0 ||
		rq_starts_until(tenant, now) > now)
		return false;
	return urgency == RQ_INSIST || tenant->served ||
		   Max(first_due(tenant), tenant->held_until) > now ||
		   tenant->rotation->ntenants > taker->ntenants;
}

/* Evict one tenant, preferably one with no jobs.  False if none was found. */
static bool
evict(const RqRotation *taker, const RqTenant *keep, RqUrgency urgency)
{
	TimestampTz now = GetCurrentTimestamp();
	RqTenant *victim = NULL;

	for (int i = 0; urgency != RQ_IF_ROOM && i < table->used_tenants; i++)
	{
		RqTenant *tenant = &tenants[table->hand];

		if (i >= EVICTION_CANDIDATES && (victim || urgency != RQ_INSIST))
			break;
		table->hand = (table->hand + 1) % table->used_tenants;
		if (tenant == keep || !may_evict(tenant, taker, urgency, now))
			continue;
		if (first_due(tenant) == RQ_NEVER)
		{
			free_tenant(tenant);
			return true;
		}
		if (victim == NULL || victim->breaker.state == RQ_BREAKER_OPEN)
			victim = tenant;
	}
	if (victim == NULL)
		return false;

	/* Its queue's hints need no change: they allow for this time already. */
	rq_rotation_miss(victim->rotation,
					 Max(first_due(victim), victim->held_until));
	free_tenant(victim);
	return true;
}

/*
 * Nobody could be evicted.  A busy tenant always has a place reserved, so hold one
 * for a moment, in which its jobs can end and it can be evicted.
 */
void
rq_tenant_give_notice(const RqRotation *taker, int64 moment)
{
	TimestampTz now = GetCurrentTimestamp();

	for (int i = 1; i <= Min(EVICTION_CANDIDATES, table->used_tenants); i++)
	{
		RqTenant *tenant = &tenants[(table->hand + table->used_tenants - i) %
									table->used_tenants];

		if (tenant->rotation != NULL && tenant->served &&
			tenant->held_until <= now && rq_starts_until(tenant, now) <= now &&
			(tenant->rotation == taker ||
			 tenant->rotation->ntenants > taker->ntenants))
		{
			rq_rotation_hold(tenant, now + moment, now);
			return;
		}
	}
}

/* Find or add a tenant.  Returns NULL if there is no room. */
RqTenant *
rq_tenant_obtain(RqRotation *rotation, RqTenantId id, RqUrgency urgency)
{
	RqTenant *tenant = rq_tenant_find(rotation, id);

	Assert(LWLockHeldByMeInMode(rq_tenants_lock, LW_EXCLUSIVE));
	if (tenant != NULL)
		return tenant;

	if (table->free_tenants == NULL && table->used_tenants < rq_max_tenants)
		tenant = &tenants[table->used_tenants++];
	else if (table->free_tenants != NULL || evict(rotation, NULL, urgency))
	{
		tenant = table->free_tenants;
		table->free_tenants = tenant->next;
	}
	else
		return NULL;

	*tenant = (RqTenant){.rotation = rotation,
						 .id = id,
						 .serial = ++table->serials,
						 .held_until = RQ_ALWAYS};
	*link_to(rotation, id) = tenant;
	dlist_push_tail(&rotation->tenants, &tenant->link);
	rotation->ntenants++;
	return tenant;
}

/*
 * Find a tenant's lane, or add it with this mark; the caller then places it.
 * Returns NULL if there is no room.
 */
RqTenantLane *
rq_tenant_obtain_lane(RqTenant *tenant, int priority, RqPosition mark,
					  RqUrgency urgency)
{
	RqTenantLane *lane = rq_tenant_lane(tenant, priority);

	if (lane != NULL)
		return lane;

	if (table->free_lanes == NULL && table->used_lanes < rq_max_tenants)
		lane = &lanes[table->used_lanes++];
	else
	{
		while (table->free_lanes == NULL)
			if (!evict(tenant->rotation, tenant, urgency))
				return NULL;
		lane = table->free_lanes;
		table->free_lanes = lane->next;
	}

	*lane = (RqTenantLane){.tenant = tenant,
						   .next = tenant->lanes,
						   .priority = (int16) priority,
						   .is_new = true,
						   .mark = mark};
	return tenant->lanes = lane;
}

/*
 * Copy into a queue's entry when its tenants have jobs to start, for those who
 * schedule workers.  The caller holds both locks.  Returns true if a tenant has
 * been roused since the last call, so that someone needs waking.
 */
bool
rq_tenants_summarize(RqQueueEntry *entry)
{
	RqRotation *rotation = &entry->rotation;
	TimestampTz discovery_at = rotation->discovering
								   ? rotation->discovery_resumes_at
								   : rotation->unlisted_at;
	bool roused = rotation->roused;

	Assert(rq_entry_is_locked(entry));
	Assert(LWLockHeldByMeInMode(rq_tenants_lock, LW_EXCLUSIVE));

	entry->plain_held_until = rotation->plain.held_until;
	entry->has_tenants = entry->plain_held_until != RQ_ALWAYS ||
						 rotation->ntenants > 0 || rotation->incomplete;
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		entry->tenant_fronts[priority] =
			rq_rotation_front(&rotation->levels[priority]);

	/* Nobody knows the priority of what a discovery will find. */
	rq_position_lower(&entry->tenant_fronts[RQ_DEFAULT_PRIORITY],
					  (RqPosition){discovery_at, 0});

	rotation->roused = false;
	return roused;
}

/* The queue is gone. */
void
rq_tenants_forget(RqQueueEntry *entry)
{
	dlist_mutable_iter iter;

	Assert(rq_entry_is_locked(entry));
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	dlist_foreach_modify(iter, &entry->rotation.tenants)
		free_tenant(dlist_container(RqTenant, link, iter.cur));
	LWLockRelease(rq_tenants_lock);
}

/* The rules of any of the queue's tenants may have changed, or the clock has. */
void
rq_tenants_reconsider(RqQueueEntry *entry)
{
	RqRotation *rotation = &entry->rotation;
	TimestampTz now = GetCurrentTimestamp();

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	rotation->rules_epoch++;
	rotation->rules_version++;
	rotation->has_no_rules = false;

	while (!dlist_is_empty(&rotation->held))
		rq_rotation_rouse(
			dlist_head_element(RqTenant, held_link, &rotation->held), now);
	if (rotation->incomplete)
		rotation->unlisted_at = rotation->discovery_resumes_at = RQ_ALWAYS;
	rq_tenants_summarize(entry);
	LWLockRelease(rq_tenants_lock);
}

/* The queue has no breaker any more, and must not find an old one open later. */
void
rq_tenants_reset_breakers(RqQueueEntry *entry)
{
	dlist_iter iter;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	rq_tenant_reset_breaker(&entry->rotation.plain);
	dlist_foreach (iter, &entry->rotation.tenants)
		rq_tenant_reset_breaker(dlist_container(RqTenant, link, iter.cur));
	LWLockRelease(rq_tenants_lock);
}

/* Have the jobs of each of the queue's tenants counted again when needed. */
void
rq_tenants_doubt_counts(RqQueueEntry *entry)
{
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	entry->rotation.counts_epoch++;
	LWLockRelease(rq_tenants_lock);
}
