/*
 * tenant_apply.c
 *		Bringing a tenant's state up to date with a transaction's changes.
 *
 * A transaction may have touched a great many tenants, mostly of one queue.  So
 * the locks are kept from one call to the next, for a while, and the caller ends a
 * series of calls with rq_tenant_apply_done.  Nothing here may fail.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/counts.h"
#include "shared/queue_entry_private.h"
#include "shared/tenant_xact.h"

#define TENANTS_PER_LOCK 256

/* The series of calls under way. */
static struct
{
	RqQueueEntry *entry; /* which is locked, or NULL */
	int tenants;
	TimestampTz now;
	bool wake;
} series;

void
rq_tenant_apply_done(void)
{
	if (series.entry != NULL)
		rq_tenants_unlock_queue(series.entry, series.wake);
	series.entry = NULL;
}

/* Returns false if the queue is gone. */
static bool
lock_queue_of(const RqTenantChanges *changes)
{
	if (series.entry != changes->entry || series.tenants == TENANTS_PER_LOCK)
	{
		rq_tenant_apply_done();
		rq_tenants_lock_queue(changes->entry);
		series.entry = changes->entry;
		series.tenants = 0;
		series.now = GetCurrentTimestamp();
		series.wake = false;
	}
	series.tenants++;
	return rq_entry_is(changes->entry, changes->key);
}

/*
 * A lane that is not in the table has no other jobs, unless some may be unlisted.
 * Then it has to be read from its start.
 */
static void
lower_marks(RqQueueEntry *entry, RqTenantId id,
			const RqTenantPositions *positions)
{
	RqRotation *rotation = &entry->rotation;
	RqUrgency urgency = positions->least.at <= series.now
							? rq_newcomer_urgency(rotation)
							: RQ_IF_ROOM;
	bool complete =
		!rotation->incomplete && entry->marks_epoch == entry->epoch;
	RqTenant *tenant;

	if (positions->priorities == 0)
		return;

	/* Making room may leave another lane of this queue unlisted, but not ours. */
	tenant = rq_tenant_obtain(rotation, id, urgency);
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		RqTenantLane *lane = NULL;

		if (!(positions->priorities & (1U << priority)))
			continue;
		if (tenant != NULL)
			lane = rq_tenant_obtain_lane(
				tenant, priority, complete ? positions->least : RQ_LANE_START,
				urgency);
		if (lane != NULL)
			rq_rotation_lower(lane, positions->least, series.now);
		else
			rq_rotation_miss(rotation, positions->least.at);
	}
}

/* The tenant may have been evicted while it was held. */
static void
rouse(RqRotation *rotation, RqTenant *tenant)
{
	if (tenant != NULL)
		rq_rotation_rouse(tenant, series.now);
	else if (rotation->incomplete)
	{
		rq_rotation_miss(rotation, RQ_ALWAYS);
		rotation->roused = true;
	}
}

static void
apply_counts(RqQueueEntry *entry, RqTenant *tenant, const int64 *counts)
{
	bool late = rq_counts_commit_is_late(entry);

	for (int kind = 0; kind < RQ_TENANT_COUNTS; kind++)
	{
		tenant->counts[kind] += counts[kind];
		if (late)
			tenant->late_counts[kind] += counts[kind];
	}
}

/*
 * A breaker hears of failures at once, so that it can stop the rest of a
 * transaction's jobs.  If they are rolled back, as a test's are, it forgets them.
 */
static void
forget_failures(RqTenant *tenant, bool opened_breaker)
{
	if (opened_breaker)
	{
		rq_tenant_reset_breaker(tenant);
		rq_rotation_rouse(tenant, series.now);
	}
	if (tenant->breaker.state != RQ_BREAKER_OPEN)
		rq_breaker_forget_jobs(&tenant->breaker);
}

/* Apply one record, once its transaction's outcome is visible. */
void
rq_tenant_apply(const RqTenantChanges *changes, bool committed)
{
	RqRotation *rotation = &changes->entry->rotation;
	const RqTenantPositions *positions =
		committed ? &changes->written : &changes->held;
	RqTenant *tenant;

	if (!committed && positions->priorities == 0 && !changes->configured &&
		!changes->failed)
		return;
	if (!lock_queue_of(changes))
		return;

	lower_marks(changes->entry, changes->id, positions);
	series.wake |= positions->priorities != 0;

	tenant = rq_tenant_find(rotation, changes->id);
	if (tenant != NULL && committed)
	{
		apply_counts(changes->entry, tenant, changes->counts);
		if (tenant->starts != NULL)
			rq_rate_refund_late(&tenant->starts->window, changes->unstarted);
	}
	else if (tenant != NULL && changes->failed)
		forget_failures(tenant, changes->opened_breaker);

	/* Even rules that are rolled back may have made us hold the tenant. */
	if (changes->configured)
	{
		rotation->rules_version++;
		rotation->has_no_rules = false;
		if (tenant != NULL)
			tenant->rules_epoch = 0;
	}
	if (changes->configured || changes->counts[RQ_TENANT_LEASED] < 0 ||
		changes->unstarted.starts > 0)
		rouse(rotation, tenant);
}

/* Let this transaction's own claims find what it has done so far. */
void
rq_tenant_apply_early(const RqTenantChanges *changes,
					  const RqTenantPositions *written)
{
	RqRotation *rotation = &changes->entry->rotation;

	if (!lock_queue_of(changes))
		return;
	lower_marks(changes->entry, changes->id, written);
	if (changes->configured || changes->ended_lease)
		rouse(rotation, rq_tenant_find(rotation, changes->id));
}
