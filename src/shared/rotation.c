/*
 * rotation.c
 *		The order in which a queue's tenants are served.
 *
 * This is start-time fair queueing, for each priority by itself.  A lane's
 * "service" is the worker time, or the leases, that its jobs have had, divided by
 * its tenant's weight, and the least served lane goes next.  A level's clock
 * follows the service of the lanes that are chosen.  A lane that becomes ready is
 * brought up to the clock, so it saves nothing up while it has no jobs, and still
 * goes ahead of those that have just been served.
 *
 * Service is charged in advance, so the clock follows estimates too.  A refund that
 * left a lane behind the clock would make every newcomer wait until that lane had
 * caught up.  So a refund stops at the clock.  The rest becomes the lane's credit,
 * which pays half of each later charge.
 *
 * Invariant: a lane can start no job before the later of its mark and its
 * tenant's held_until.  If that is never, it is in no heap, and costs claims
 * nothing.  Otherwise it is among the ready or, until then, the sleeping.  So
 * whoever may have ended a hold early must rouse the tenant.  Rousing one that is
 * still held does no harm: the next claimer holds it again.
 *
 * The caller holds the tenants' lock exclusively.
 */
#include "postgres.h"

#include "shared/tenant_private.h"

#define LANE_OF(heap_node)                                                    \
	pairingheap_const_container(RqTenantLane, node, heap_node)

/* A pairing heap has its greatest node first. */
static int
compare_order(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return (LANE_OF(a)->order < LANE_OF(b)->order) -
		   (LANE_OF(a)->order > LANE_OF(b)->order);
}

static int
compare_service(const pairingheap_node *a, const pairingheap_node *b,
				void *arg)
{
	if (LANE_OF(a)->service == LANE_OF(b)->service)
		return compare_order(a, b, arg);
	return LANE_OF(a)->service < LANE_OF(b)->service ? 1 : -1;
}

/* The rotation has been zeroed, and nobody else can reach it yet. */
void
rq_rotation_init(RqRotation *rotation)
{
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		rotation->levels[priority].ready.ph_compare = compare_service;
		rotation->levels[priority].sleeping.ph_compare = compare_order;
	}
	dlist_init(&rotation->tenants);
	dlist_init(&rotation->held);
	dlist_init(&rotation->windows);
	rotation->plain.rotation = rotation;
	rotation->plain.held_until = RQ_ALWAYS;
	rotation->plain.rules = RQ_NO_TENANT_RULES;
	rotation->counts_epoch = rotation->rules_epoch = 1;
	rotation->unlisted_at = RQ_NEVER;
}

static RqLevel *
level_of(const RqTenantLane *lane)
{
	return &lane->tenant->rotation->levels[lane->priority];
}

static RqTenantLane *
first_of(pairingheap *heap)
{
	return pairingheap_is_empty(heap)
			   ? NULL
			   : pairingheap_container(RqTenantLane, node,
									   pairingheap_first(heap));
}

/* Take a lane out of its heap.  The caller frees it, or places it again. */
void
rq_rotation_remove(RqTenantLane *lane)
{
	if (lane->heap == NULL)
		return;
	pairingheap_remove(lane->heap, &lane->node);
	level_of(lane)->nready -= lane->heap == &level_of(lane)->ready;
	lane->heap = NULL;
}

/* Put a lane where its mark and its tenant's hold say that it belongs. */
void
rq_rotation_place(RqTenantLane *lane, TimestampTz now)
{
	RqLevel *level = level_of(lane);
	TimestampTz due = Max(lane->mark.at, lane->tenant->held_until);

	if (due <= now && lane->heap == &level->ready)
		return;

	rq_rotation_remove(lane);
	if (due > now)
		lane->is_new = true;
	if (due == RQ_NEVER)
		return;

	if (due <= now)
	{
		if (lane->is_new)
		{
			lane->service = Max(lane->service - lane->credit, level->clock);
			lane->credit = 0;
		}
		level->nready++;
	}
	lane->order = due <= now ? lane->mark.id : due;
	lane->heap = due <= now ? &level->ready : &level->sleeping;
	pairingheap_add(lane->heap, &lane->node);
}

/* There may be a claimable row at this position. */
void
rq_rotation_lower(RqTenantLane *lane, RqPosition position, TimestampTz now)
{
	rq_position_lower(&lane->least[0], position);
	rq_position_lower(&lane->least[1], position);
	if (rq_position_precedes(position, lane->mark) || lane->heap == NULL)
	{
		rq_position_lower(&lane->mark, position);
		rq_rotation_place(lane, now);
	}
}

/* The tenant can start no job before then; RQ_ALWAYS ends its hold. */
void
rq_rotation_hold(RqTenant *tenant, TimestampTz until, TimestampTz now)
{
	if (tenant->held_until != RQ_ALWAYS)
		dlist_delete(&tenant->held_link);
	if (until != RQ_ALWAYS)
		dlist_push_tail(&tenant->rotation->held, &tenant->held_link);
	tenant->held_until = until;

	for (RqTenantLane *lane = tenant->lanes; lane != NULL; lane = lane->next)
		rq_rotation_place(lane, now);
}

/* Whatever held the tenant may have ended. */
void
rq_rotation_rouse(RqTenant *tenant, TimestampTz now)
{
	if (tenant->held_until == RQ_ALWAYS)
		return;
	rq_rotation_hold(tenant, RQ_ALWAYS, now);
	tenant->rotation->roused = true;
}

/* A lane that has jobs is not in the table.  It can start none before "due". */
void
rq_rotation_miss(RqRotation *rotation, TimestampTz due)
{
	rotation->incomplete = rotation->discovery_missed = true;
	rotation->unlisted_at = Min(rotation->unlisted_at, due);
}

/* The least served of the lanes that are due by then, or NULL. */
RqTenantLane *
rq_rotation_first(RqLevel *level, TimestampTz horizon)
{
	RqTenantLane *lane;

	while ((lane = first_of(&level->sleeping)) != NULL &&
		   lane->order <= horizon)
		rq_rotation_place(lane, horizon);

	/* Someone with a later horizon may have found it to be due. */
	while ((lane = first_of(&level->ready)) != NULL && lane->mark.at > horizon)
		rq_rotation_place(lane, horizon);
	return lane;
}

/* Where the level's next job may be, as a mark would say. */
RqPosition
rq_rotation_front(RqLevel *level)
{
	RqTenantLane *ready = first_of(&level->ready);
	RqTenantLane *sleeping = first_of(&level->sleeping);
	RqPosition front = ready ? ready->mark : RQ_LANE_END;

	if (sleeping != NULL)
		rq_position_lower(&front, (RqPosition){sleeping->order, 0});
	return front;
}

/* How much of a charge or refund goes to a lane's service, and not to its credit. */
static int64
shown_part(const RqTenantLane *lane, const RqLevel *level, int64 service)
{
	if (service > 0)
		return service - Min(lane->credit, service / 2);

	/* The credit has paid half of the charge that is being corrected. */
	if (lane->credit > 0)
		service /= 2;
	return Max(service, Min(level->clock - lane->service, 0));
}

/* Add to what a tenant's jobs of this priority have had, or take from it. */
void
rq_rotation_charge(RqTenant *tenant, int priority, int64 service)
{
	RqLevel *level = &tenant->rotation->levels[priority];
	RqTenantLane *lane = rq_tenant_lane(tenant, priority);

	if (tenant->id == RQ_NO_TENANT)
	{
		level->plain_service += service;
		level->most_service = Max(level->most_service, level->plain_service);
	}
	else if (lane != NULL && service != 0)
	{
		bool ready = lane->heap == &level->ready;
		int64 shown = shown_part(lane, level, service);

		if (ready)
			pairingheap_remove(lane->heap, &lane->node);
		lane->service += shown;
		lane->credit += shown - service;
		level->most_service = Max(level->most_service, lane->service);
		if (ready)
			pairingheap_add(lane->heap, &lane->node);
	}
}
