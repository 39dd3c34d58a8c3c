/*
 * slice_choice.c
 *		Which tenant a claim serves next.
 *
 * Priority comes first, as it does without tenants, and among the lanes of one
 * priority the least served goes next; see rotation.c.  The jobs that have no
 * tenant compete as one more lane, whose position the claimer keeps.  Under
 * priority_aging, a priority is as old as the job that it would start next.
 *
 * A choice reserves nothing.  slice.c then admits the tenant, or holds it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "policy/priority.h"
#include "shared/queue_entry_private.h"
#include "shared/slice.h"

static bool
is_skipped(const RqSlicer *slicer, RqTenantId tenant, int priority)
{
	for (int i = 0; i < slicer->nskipped; i++)
		if (slicer->skipped[i].tenant == tenant &&
			slicer->skipped[i].priority == priority)
			return true;
	return false;
}

/* Move the skipped lanes back, or every claim might end at the same ones. */
static void
demote_skipped(const RqSlicer *slicer)
{
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	for (int i = 0; i < slicer->nskipped; i++)
	{
		RqTenant *tenant = rq_tenant_find(&slicer->entry->rotation,
										  slicer->skipped[i].tenant);

		if (tenant != NULL)
			rq_rotation_charge(tenant, slicer->skipped[i].priority,
							   (int64) Max(tenant->cost, 1) * RQ_SERVICE_UNIT);
	}
	LWLockRelease(rq_tenants_lock);
}

/* Leave a lane out of the rest of the claim.  False if too many have been. */
bool
rq_slice_skip(RqSlicer *slicer, const RqSlice *slice)
{
	if (slicer->nskipped == RQ_MAX_SKIPPED_LANES)
	{
		demote_skipped(slicer);
		return false;
	}
	slicer->skipped[slicer->nskipped].tenant = slice->tenant;
	slicer->skipped[slicer->nskipped++].priority = slice->priority;
	return true;
}

/* The lanes that are out of their heaps while a choice is made. */
typedef struct Aside
{
	int count;
	RqTenantLane *lanes[RQ_MAX_SKIPPED_LANES + 1];
} Aside;

static void
set_aside(Aside *aside, RqTenantLane *lane)
{
	Assert(aside->count < lengthof(aside->lanes));
	rq_rotation_remove(lane);
	aside->lanes[aside->count++] = lane;
}

static RqTenantLane *
first_unskipped(const RqSlicer *slicer, RqLevel *level, Aside *aside)
{
	RqTenantLane *lane;

	while ((lane = rq_rotation_first(level, slicer->horizon)) != NULL &&
		   is_skipped(slicer, lane->tenant->id, lane->priority))
		set_aside(aside, lane);
	return lane;
}

static RqPosition
plain_front(const RqSlicer *slicer, int priority)
{
	RqPosition front = slicer->plain_fronts[priority];
	TimestampTz held_until = slicer->entry->rotation.plain.held_until;

	if (is_skipped(slicer, RQ_NO_TENANT, priority))
		return RQ_LANE_END;
	if (held_until > slicer->horizon)
		front.at = Max(front.at, held_until);
	return front;
}

/* Choose within a priority, of which some lane is due. */
static RqPosition
choose_lane(const RqSlicer *slicer, RqSlice *slice, Aside *aside)
{
	RqLevel *level = &slicer->entry->rotation.levels[slice->priority];
	RqTenantLane *lane = first_unskipped(slicer, level, aside);
	RqPosition plain = plain_front(slicer, slice->priority);
	bool plain_is_due = plain.at <= slicer->horizon;
	int64 plain_service = Max(level->plain_service, level->clock);
	RqTenantLane *rival;

	slice->rivals = level->nready + plain_is_due - 1;
	if (plain_is_due &&
		(lane == NULL || plain_service < lane->service ||
		 (plain_service == lane->service && plain.id < lane->order)))
	{
		slice->tenant = RQ_NO_TENANT;
		slice->cost = lane ? slicer->entry->rotation.plain.cost : 0;
		slice->lead = lane ? lane->service - plain_service : 0;
		return plain;
	}

	Assert(lane != NULL);
	set_aside(aside, lane);
	rival = first_unskipped(slicer, level, aside);
	slice->tenant = lane->tenant->id;
	slice->cost = lane->tenant->cost;
	slice->lead = PG_INT64_MAX;
	if (rival != NULL)
		slice->lead = rival->service - lane->service;
	if (plain_is_due)
		slice->lead = Min(slice->lead, plain_service - lane->service);
	if (rival == NULL && !plain_is_due)
	{
		slice->rivals = 0;
		slice->cost = 0;
	}
	return lane->mark;
}

/* Fill in the first part of a slice.  Returns false if nothing is due. */
bool
rq_slice_choose(RqSlicer *slicer, RqSlice *slice)
{
	RqRotation *rotation = &slicer->entry->rotation;
	RqPosition fronts[RQ_PRIORITIES];
	RqChoice choice;
	Aside aside;

	aside.count = 0;
	slicer->next_due = RQ_NEVER;
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);

	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		RqLevel *level = &rotation->levels[priority];

		fronts[priority] = plain_front(slicer, priority);
		if (level->nready > 0 || !pairingheap_is_empty(&level->sleeping))
		{
			first_unskipped(slicer, level, &aside);
			rq_position_lower(&fronts[priority], rq_rotation_front(level));
		}
		slicer->next_due = Min(slicer->next_due, fronts[priority].at);
	}

	choice =
		rq_priority_choose(fronts, slicer->priority_aging, slicer->horizon);
	*slice = (RqSlice){.priority = choice.lane,
					   .aged_priority = choice.priority,
					   .most = PG_INT32_MAX};
	if (choice.lane >= 0)
		slice->most =
			rq_priority_run_length(choice, slicer->priority_aging,
								   choose_lane(slicer, slice, &aside));

	while (aside.count > 0)
		rq_rotation_place(aside.lanes[--aside.count], slicer->horizon);
	slicer->next_due =
		Min(slicer->next_due, rotation->discovering
								  ? rotation->discovery_resumes_at
								  : rotation->unlisted_at);
	LWLockRelease(rq_tenants_lock);
	return choice.lane >= 0;
}

/* The service that a lane would have if it became ready now. */
int64
rq_slice_service(RqQueueEntry *entry, RqTenantId id, int priority)
{
	RqLevel *level = &entry->rotation.levels[priority];
	RqTenant *tenant;
	RqTenantLane *lane;
	int64 service;

	LWLockAcquire(rq_tenants_lock, LW_SHARED);
	tenant = rq_tenant_find(&entry->rotation, id);
	lane = tenant ? rq_tenant_lane(tenant, priority) : NULL;
	service = id == RQ_NO_TENANT ? level->plain_service
			  : lane != NULL	 ? lane->service
								 : 0;
	service = Max(service, level->clock);
	LWLockRelease(rq_tenants_lock);
	return service;
}

/* The claim is over.  Bring the queue's hints up to date. */
void
rq_slicer_finish(RqSlicer *slicer)
{
	rq_tenants_lock_queue(slicer->entry);

	/* What a tenant has had while nobody else was waiting is not held against it. */
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		RqLevel *level = &slicer->entry->rotation.levels[priority];

		if (level->nready == 0 &&
			slicer->entry->marks[priority].at > slicer->horizon)
			level->clock = Max(level->clock, level->most_service);
	}
	rq_tenants_unlock_queue(slicer->entry, false);
}
