/*
 * tenant_xact.c
 *		What a transaction will do to its tenants' state when it ends.
 *
 * This is to tenants what xact_state.c is to queues: each subtransaction has a
 * record for each tenant that it touches, which goes to its parent or is applied.
 *
 * A claim must also find the jobs that its own transaction has written.  There can
 * be too many tenants to consult their records each time, so what has been written
 * since the last claim is "shown" instead: the shared marks are lowered to it ahead
 * of the commit.  That is harmless, since other claimers pass over such rows, and
 * the commit lowers the marks again.
 *
 * Everything here is private to the backend, and lasts until the transaction ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shared/queue_entry_private.h"
#include "shared/tenant_xact.h"

struct Touched;

typedef struct Pending
{
	RqTenantChanges changes; /* first, so that a pointer to it leads here */
	struct Touched *touched;
	int level;			   /* of nesting */
	struct Pending *older; /* in pending_list */
	struct Pending *outer; /* the same tenant's, at an outer level */

	RqTenantPositions unshown;
	bool to_show;
	dlist_node link; /* in its queue's to_show */
} Pending;

typedef struct TenantKey
{
	RqQueueEntry *entry;
	RqTenantId id;
} TenantKey;

/* A tenant that the transaction has touched. */
typedef struct Touched
{
	TenantKey key;
	Pending *innermost;
	RqTenantPlaces reserved;
	struct Touched *older;
} Touched;

typedef struct Slot
{
	TenantKey key;
	Touched *touched;
	char status;
} Slot;

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE TenantKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((uint32) ((key).id + (uintptr_t) (key).entry))
#define SH_EQUAL(table, a, b) ((a).id == (b).id && (a).entry == (b).entry)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static MemoryContext context; /* NULL until a tenant is touched */
static slots_hash *slots;
static Touched *touched_list;
static Touched *last_touched;
static Pending *pending_list; /* deepest level first */
static bool changed_rules;

/* By the number of the queue's entry. */
static dlist_head to_show[RQ_MAX_QUEUES];

static Touched *
find_touched(RqQueueEntry *entry, RqTenantId id)
{
	Slot *slot;

	if (last_touched == NULL)
		return NULL;
	if (last_touched->key.id == id && last_touched->key.entry == entry)
		return last_touched;
	slot = slots_lookup(slots, (TenantKey){entry, id});
	return slot ? (last_touched = slot->touched) : NULL;
}

static Touched *
touch(RqQueueEntry *entry, RqTenantId id)
{
	Touched *touched = find_touched(entry, id);
	bool found;

	if (touched != NULL)
		return touched;
	if (context == NULL)
		context =
			AllocSetContextCreate(TopTransactionContext, "retry_queue tenants",
								  ALLOCSET_DEFAULT_SIZES);
	if (slots == NULL)
		slots = slots_create(context, 16, NULL);

	touched = MemoryContextAlloc(context, sizeof(Touched));
	*touched = (Touched){.key = {entry, id}, .older = touched_list};
	slots_insert(slots, touched->key, &found)->touched = touched;
	return touched_list = last_touched = touched;
}

static Pending *
innermost_pending(RqQueueEntry *entry, RqTenantId id)
{
	Touched *touched = find_touched(entry, id);

	return touched ? touched->innermost : NULL;
}

/* The current subtransaction's pending changes to a tenant. */
RqTenantChanges *
rq_tenant_changes(RqQueueEntry *entry, RqTenantId id)
{
	Touched *touched = touch(entry, id);
	int level = GetCurrentTransactionNestLevel();
	Pending *pending = touched->innermost;

	if (pending == NULL || pending->level != level)
	{
		pending = MemoryContextAlloc(context, sizeof(Pending));
		*pending =
			(Pending){.changes = {.entry = entry, .key = entry->key, .id = id},
					  .touched = touched,
					  .level = level,
					  .older = pending_list,
					  .outer = touched->innermost};
		pending_list = touched->innermost = pending;
	}
	return &pending->changes;
}

static void
add_positions(RqTenantPositions *sum, RqTenantPositions positions)
{
	if (sum->priorities == 0)
		sum->least = positions.least;
	else if (positions.priorities != 0)
		rq_position_lower(&sum->least, positions.least);
	sum->priorities |= positions.priorities;
}

static void
show_later(Pending *pending, RqTenantPositions positions)
{
	add_positions(&pending->unshown, positions);
	if (!pending->to_show)
		dlist_push_tail(&to_show[rq_entry_number(pending->changes.entry)],
						&pending->link);
	pending->to_show = true;
}

static void
count_row(RqTenantChanges *changes, RqState state, int sign)
{
	if (!RQ_IS_DEAD(state))
		changes->counts[RQ_TENANT_UNFINISHED] += sign;
	if (state == RQ_LEASED)
		changes->counts[RQ_TENANT_LEASED] += sign;
}

/* A job's row has been inserted. */
void
rq_tenant_note_insert(RqTenantChanges *changes, RqState state, int priority,
					  RqPosition position)
{
	RqTenantPositions row = {1U << priority, position};

	count_row(changes, state, 1);
	if (RQ_IS_CLAIMABLE(state))
	{
		add_positions(&changes->written, row);
		show_later((Pending *) changes, row);
	}
}

/* A job's row has been deleted, or locked in order to be. */
void
rq_tenant_note_take(RqTenantChanges *changes, RqState state, int priority,
					RqPosition position)
{
	count_row(changes, state, -1);
	if (RQ_IS_CLAIMABLE(state))
		add_positions(&changes->held,
					  (RqTenantPositions){1U << priority, position});
	else if (state == RQ_LEASED)
	{
		changes->ended_lease = true;
		show_later((Pending *) changes, (RqTenantPositions){0});
	}
}

/* The tenant's stored rules have changed. */
void
rq_tenant_note_rules(RqQueueEntry *entry, RqTenantId id)
{
	Pending *pending = (Pending *) rq_tenant_changes(entry, id);

	pending->changes.configured = changed_rules = true;
	show_later(pending, (RqTenantPositions){0});
}

/*
 * A claim has left a lane at this position.  If rows of ours may follow, they must
 * be shown again, since another claimer may move the mark past them.
 */
void
rq_tenant_note_left(RqQueueEntry *entry, const RqTenantFront *front)
{
	RqTenantPositions rest = {1U << front->priority, front->position};

	for (Pending *pending = innermost_pending(entry, front->tenant); pending;
		 pending = pending->outer)
		if ((pending->changes.written.priorities & rest.priorities) != 0 &&
			front->position.at != RQ_NEVER)
			show_later(pending, rest);
}

/* What this transaction has added to one of a tenant's counts. */
int64
rq_tenant_xact_count(RqQueueEntry *entry, RqTenantId id, RqTenantCount kind)
{
	int64 count = 0;

	for (Pending *pending = innermost_pending(entry, id); pending;
		 pending = pending->outer)
		count += pending->changes.counts[kind];
	return count;
}

bool
rq_tenant_xact_changed_rules(RqQueueEntry *entry, RqTenantId id)
{
	for (Pending *pending = changed_rules ? innermost_pending(entry, id)
										  : NULL;
		 pending; pending = pending->outer)
		if (pending->changes.configured)
			return true;
	return false;
}

/* May this transaction have changed the rules of any tenant of any queue? */
bool
rq_tenant_xact_changed_any_rules(void)
{
	return changed_rules;
}

/* Lower a position for each priority to the rows that we have written. */
void
rq_tenant_xact_lower_marks(RqQueueEntry *entry, RqPosition *marks)
{
	for (Pending *pending = pending_list; pending; pending = pending->older)
		for (int priority = 0;
			 pending->changes.entry == entry && priority < RQ_PRIORITIES;
			 priority++)
			if (pending->changes.written.priorities & (1U << priority))
				rq_position_lower(&marks[priority],
								  pending->changes.written.least);
}

/*
 * Show what has been done to a queue's tenants since the last call.  Each lane
 * that has been written to is also passed to the function, unless that is NULL.
 */
void
rq_tenant_xact_show(RqQueueEntry *entry,
					void (*also_to)(const RqTenantFront *front, void *arg),
					void *arg)
{
	dlist_head *list = &to_show[rq_entry_number(entry)];
	dlist_iter iter;

	if (dlist_is_empty(list))
		return;

	dlist_foreach (iter, list)
	{
		Pending *pending = dlist_container(Pending, link, iter.cur);

		rq_tenant_apply_early(&pending->changes, &pending->unshown);
	}
	rq_tenant_apply_done();

	while (!dlist_is_empty(list))
	{
		Pending *pending =
			dlist_container(Pending, link, dlist_pop_head_node(list));
		RqTenantPositions shown = pending->unshown;

		pending->to_show = false;
		pending->unshown.priorities = 0;
		for (int priority = 0; also_to && priority < RQ_PRIORITIES; priority++)
			if (shown.priorities & (1U << priority))
				also_to(&(RqTenantFront){pending->changes.id, priority,
										 shown.least},
						arg);
	}
}

/* Unlink and free the record that *link points to. */
static void
remove_pending(Pending **link)
{
	Pending *pending = *link;

	Assert(pending->touched->innermost == pending);
	pending->touched->innermost = pending->outer;
	if (pending->to_show)
		dlist_delete(&pending->link);
	*link = pending->older;
	pfree(pending);
}

static void
add_changes(Pending *sum, const Pending *pending)
{
	const RqTenantChanges *changes = &pending->changes;

	sum->changes.configured |= changes->configured;
	sum->changes.ended_lease |= changes->ended_lease;
	sum->changes.failed |= changes->failed;
	sum->changes.opened_breaker |= changes->opened_breaker;
	for (int kind = 0; kind < RQ_TENANT_COUNTS; kind++)
		sum->changes.counts[kind] += changes->counts[kind];
	rq_rate_add_refund(&sum->changes.unstarted, changes->unstarted);
	add_positions(&sum->changes.written, changes->written);
	add_positions(&sum->changes.held, changes->held);
	if (pending->to_show)
		show_later(sum, pending->unshown);
}

/* The subtransaction at this level commits: its parent takes over its records. */
void
rq_tenant_xact_merge_level(int level)
{
	Pending **link = &pending_list;

	while (*link != NULL && (*link)->level >= level)
	{
		Pending *pending = *link;

		if (pending->outer != NULL && pending->outer->level == level - 1)
		{
			add_changes(pending->outer, pending);
			remove_pending(link);
		}
		else
		{
			pending->level = level - 1;
			link = &pending->older;
		}
	}
}

/* Apply and forget all that was noted at this level of nesting or deeper. */
void
rq_tenant_xact_end_level(int level, bool committed)
{
	while (pending_list != NULL && pending_list->level >= level)
	{
		rq_tenant_apply(&pending_list->changes, committed);
		remove_pending(&pending_list);
	}
	rq_tenant_apply_done();
}

/* Pass everything on to this function instead of applying it. */
void
rq_tenant_xact_transfer(void (*take)(const RqTenantChanges *changes))
{
	for (; pending_list != NULL; remove_pending(&pending_list))
		take(&pending_list->changes);
}

/* Where this transaction notes the places that it reserves for a tenant. */
RqTenantPlaces *
rq_tenant_xact_places(RqQueueEntry *entry, RqTenantId id)
{
	return &touch(entry, id)->reserved;
}

/* How many of a tenant's places are ours.  This allocates nothing. */
int
rq_tenant_xact_reserved(RqQueueEntry *entry, const RqTenant *tenant)
{
	Touched *touched = find_touched(entry, tenant->id);

	return touched != NULL && touched->reserved.serial == tenant->serial
			   ? touched->reserved.places
			   : 0;
}

/* The transaction is over, and its changes are applied.  Give its places back. */
void
rq_tenant_xact_release(void)
{
	RqQueueEntry *locked = NULL;
	TimestampTz now = 0;

	Assert(pending_list == NULL);
	for (Touched *touched = touched_list; touched; touched = touched->older)
	{
		const RqTenantPlaces *reserved = &touched->reserved;

		if (reserved->places == 0)
			continue;
		if (locked != touched->key.entry)
		{
			if (locked != NULL)
				rq_tenants_unlock_queue(locked, false);
			locked = touched->key.entry;
			rq_tenants_lock_queue(locked);
			now = GetCurrentTimestamp();
		}

		/* The tenant is gone if its queue is. */
		if (reserved->tenant->serial != reserved->serial)
			continue;
		reserved->tenant->places -= reserved->places;
		if (reserved->tenant->held_until == RQ_NEVER)
			rq_rotation_rouse(reserved->tenant, now);
	}
	if (locked != NULL)
		rq_tenants_unlock_queue(locked, false);

	context = NULL;
	slots = NULL;
	touched_list = last_touched = NULL;
	changed_rules = false;
}
