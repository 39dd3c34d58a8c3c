/*
 * dispatch_rotation.c
 *		The tenants that one call of dispatch serves.
 *
 * dispatch walks by cursors of its own, since its jobs may be uncommitted or not
 * really due yet.  So it cannot use the rotation in shared memory, and makes a
 * private one, with a cursor for each lane that the index shows to be due.  The
 * lanes start with the service that they have in shared memory, and are charged
 * there too, so that a series of short calls is as fair as one long call.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "queue/dispatch_rotation.h"
#include "shared/tenant_xact.h"
#include "store/tenants.h"

typedef struct LaneKey
{
	RqTenantId tenant;
	int64 priority;
} LaneKey;

typedef struct Lane
{
	LaneKey key;
	pairingheap_node node; /* in its priority's heap, if the cursor is due */
	RqPosition cursor;
	int64 service;
} Lane;

struct RqDispatchRotation
{
	MemoryContext context;
	RqQueueEntry *entry;
	TimestampTz horizon;
	HTAB *lanes;
	pairingheap *due[RQ_PRIORITIES];
};

/* A pairing heap has its greatest node first. */
static int
compare_lanes(const pairingheap_node *first, const pairingheap_node *second,
			  void *arg)
{
	const Lane *a = pairingheap_const_container(Lane, node, first);
	const Lane *b = pairingheap_const_container(Lane, node, second);

	if (a->service != b->service)
		return a->service < b->service ? 1 : -1;
	return rq_position_precedes(a->cursor, b->cursor) ? 1 : -1;
}

static Lane *
first_lane(RqDispatchRotation *rotation, int priority)
{
	pairingheap *heap = rotation->due[priority];

	return pairingheap_is_empty(heap)
			   ? NULL
			   : pairingheap_container(Lane, node, pairingheap_first(heap));
}

static void
move_cursor(RqDispatchRotation *rotation, Lane *lane, RqPosition cursor)
{
	int priority = (int) lane->key.priority;

	if (lane->cursor.at <= rotation->horizon)
		pairingheap_remove(rotation->due[priority], &lane->node);
	lane->cursor = cursor;
	if (cursor.at <= rotation->horizon)
	{
		lane->service =
			rq_slice_service(rotation->entry, lane->key.tenant, priority);
		pairingheap_add(rotation->due[priority], &lane->node);
	}
}

/* A tenant's lane may have a claimable row at this position. */
void
rq_dispatch_rotation_add(const RqTenantFront *front, void *arg)
{
	RqDispatchRotation *rotation = arg;
	bool found;
	Lane *lane;

	if (front->position.at > rotation->horizon)
		return;
	lane = hash_search(rotation->lanes,
					   &(LaneKey){front->tenant, front->priority}, HASH_ENTER,
					   &found);
	if (!found)
		lane->cursor = RQ_LANE_END;
	if (rq_position_precedes(front->position, lane->cursor))
		move_cursor(rotation, lane, front->position);
}

/* List the lanes of tenants that have a job which is due by then. */
RqDispatchRotation *
rq_dispatch_rotation_make(const RqQueue *queue, TimestampTz horizon)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue rotation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	HASHCTL info = {.keysize = sizeof(LaneKey),
					.entrysize = sizeof(Lane),
					.hcxt = context};
	RqDispatchRotation *rotation = palloc(sizeof(RqDispatchRotation));
	RqFrontScan scan;

	*rotation = (RqDispatchRotation){
		context, queue->entry, horizon,
		hash_create("retry_queue lanes", 16, &info,
					HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		rotation->due[priority] = pairingheap_allocate(compare_lanes, NULL);

	rq_tenant_xact_show(queue->entry, NULL, NULL);
	rq_front_scan_open(&scan, queue->id, NULL);
	while (rq_front_scan_next(&scan))
	{
		rq_discovery_check(queue->entry, &scan.front);
		rq_dispatch_rotation_add(&scan.front, rotation);
	}
	rq_scan_close(&scan.scan);

	MemoryContextSwitchTo(old);
	return rotation;
}

void
rq_dispatch_rotation_free(RqDispatchRotation *rotation)
{
	MemoryContextDelete(rotation->context);
}

bool
rq_dispatch_rotation_is_empty(const RqDispatchRotation *rotation)
{
	return hash_get_num_entries(rotation->lanes) == 0;
}

/* Lower a position for each priority to the job that a tenant would start next. */
void
rq_dispatch_rotation_lower_fronts(RqDispatchRotation *rotation,
								  RqPosition *fronts)
{
	/* Settling a job may have unparked another, behind its lane's cursor. */
	rq_tenant_xact_show(rotation->entry, rq_dispatch_rotation_add, rotation);

	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		if (first_lane(rotation, priority) != NULL)
			rq_position_lower(&fronts[priority],
							  first_lane(rotation, priority)->cursor);
}

/* As rq_slice_choose.  The slice's mark is where its lane's cursor is. */
bool
rq_dispatch_rotation_choose(RqDispatchRotation *rotation,
							const RqSlicer *slicer, RqSlice *slice)
{
	RqPosition fronts[RQ_PRIORITIES];
	RqChoice choice;
	Lane *lane;

	memcpy(fronts, slicer->plain_fronts, sizeof(fronts));
	rq_dispatch_rotation_lower_fronts(rotation, fronts);
	choice =
		rq_priority_choose(fronts, slicer->priority_aging, rotation->horizon);
	if (choice.lane < 0)
		return false;

	*slice = (RqSlice){.priority = choice.lane,
					   .aged_priority = choice.priority,
					   .mark = slicer->plain_fronts[choice.lane]};
	lane = first_lane(rotation, choice.lane);
	if (lane != NULL)
	{
		Lane plain = {.cursor = slice->mark,
					  .service = rq_slice_service(rotation->entry,
												  RQ_NO_TENANT, choice.lane)};

		if (plain.cursor.at > rotation->horizon ||
			compare_lanes(&lane->node, &plain.node, NULL) > 0)
		{
			slice->tenant = lane->key.tenant;
			slice->mark = lane->cursor;
		}
	}
	slice->most =
		rq_priority_run_length(choice, slicer->priority_aging, slice->mark);
	return true;
}

/* A tenant's slice has ended here; with RQ_LANE_END it gets no more. */
void
rq_dispatch_rotation_advance(RqDispatchRotation *rotation,
							 const RqSlice *slice, RqPosition cursor)
{
	move_cursor(rotation,
				hash_search(rotation->lanes,
							&(LaneKey){slice->tenant, slice->priority},
							HASH_FIND, NULL),
				cursor);
}
