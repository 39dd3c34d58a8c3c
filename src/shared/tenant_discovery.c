/*
 * tenant_discovery.c
 *		Finding the tenants that have jobs and are not in shared memory.
 *
 * After a restart, or when the table of tenants is full, a queue has lanes that
 * are not listed there.  It then knows only the earliest time at which one of them
 * can start a job.  At that time claimers begin a discovery: they go through the
 * index of tenants' jobs in order, a step in each claim, and list each lane.
 *
 * A discovery never passes a due lane.  If there is no room it stalls, until a listed
 * tenant has had a slice and can be evicted.  So however many tenants there are,
 * each is served once in each discovery.  Evicting one that still has jobs makes
 * another discovery due.
 *
 * Several claimers may take the same step at once.  Listing a lane twice does no
 * harm, and only the first to finish moves the discovery on.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/queue_entry_private.h"
#include "shared/tenant_state.h"
#include "shared/tenant_discovery.h"

/* Nothing announces that there is room again, so idle claimers look this often. */
#define STALL_RECHECK (20 * RQ_MILLISECOND)

/* The tables have jobs of tenants, due from this time on, that may be unlisted. */
void
rq_discovery_ask(RqQueueEntry *entry, TimestampTz at)
{
	rq_tenants_lock_queue(entry);
	rq_rotation_miss(&entry->rotation, at);
	rq_tenants_unlock_queue(entry, true);
}

/* Returns false if no discovery is under way, or due and allowed to start. */
bool
rq_discovery_begin_step(RqDiscoveryStep *step, bool may_start,
						TimestampTz horizon)
{
	RqRotation *rotation = &step->entry->rotation;
	bool discovering;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	if (may_start && !rotation->discovering &&
		rotation->unlisted_at <= horizon)
	{
		rotation->discovering = true;
		rotation->discovery_missed = false;
		rotation->discovery_step++;
		rotation->discovery_resumes_at = RQ_ALWAYS;
		rotation->discovery_tenant = RQ_NO_TENANT;
		rotation->discovery_priority = 0;
		rotation->unlisted_at = RQ_NEVER;
	}
	discovering = rotation->discovering;
	step->number = rotation->discovery_step;
	step->last = (RqTenantFront){rotation->discovery_tenant,
								 rotation->discovery_priority};
	LWLockRelease(rq_tenants_lock);
	return discovering;
}

static bool
list_lane(RqRotation *rotation, const RqTenantFront *front, RqUrgency urgency,
		  TimestampTz now)
{
	RqTenant *tenant = rq_tenant_obtain(rotation, front->tenant, urgency);
	RqTenantLane *lane = tenant
							 ? rq_tenant_obtain_lane(tenant, front->priority,
													 front->position, urgency)
							 : NULL;

	if (lane != NULL)
		rq_rotation_lower(lane, front->position, now);
	return lane != NULL;
}

/* The step has come to this lane.  Returns false if it must stall here. */
bool
rq_discovery_list(RqDiscoveryStep *step, const RqTenantFront *front)
{
	RqRotation *rotation = &step->entry->rotation;
	TimestampTz now = GetCurrentTimestamp();
	bool due = front->position.at <= now;
	bool listed;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	listed = list_lane(rotation, front, due ? RQ_EVICT : RQ_IF_ROOM, now);
	if (!listed && !due)
		rq_rotation_miss(rotation, front->position.at);
	else if (!listed)
		rq_tenant_give_notice(rotation, 2 * STALL_RECHECK);
	LWLockRelease(rq_tenants_lock);

	if (listed || !due)
		step->last = *front;
	return listed || !due;
}

void
rq_discovery_end_step(const RqDiscoveryStep *step, bool finished, bool stalled)
{
	RqRotation *rotation = &step->entry->rotation;

	rq_tenants_lock_queue(step->entry);
	if (rotation->discovering && rotation->discovery_step == step->number)
	{
		rotation->discovery_step++;
		rotation->discovery_tenant = step->last.tenant;
		rotation->discovery_priority = step->last.priority;
		rotation->discovery_resumes_at =
			stalled ? GetCurrentTimestamp() + STALL_RECHECK : RQ_ALWAYS;
		rotation->discovering = !finished;
		if (finished)
			rotation->incomplete = rotation->discovery_missed;
	}
	rq_tenants_unlock_queue(step->entry, false);
}

/* The keeper's sweep has found this lane.  See to it that claimers will too. */
void
rq_discovery_check(RqQueueEntry *entry, const RqTenantFront *front)
{
	RqRotation *rotation = &entry->rotation;
	TimestampTz before;

	rq_tenants_lock_queue(entry);
	before = rq_rotation_front(&rotation->levels[front->priority]).at;
	if (!list_lane(rotation, front, RQ_IF_ROOM, GetCurrentTimestamp()))
		rq_rotation_miss(rotation, front->position.at);
	rq_tenants_unlock_queue(entry, front->position.at < before);
}
