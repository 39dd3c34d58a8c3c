/*
 * xact_state.c
 *		What a transaction will do to shared memory when it ends.
 *
 * Marks, counts and wake-ups must change only once the rows behind them are
 * visible.  So each subtransaction keeps a record of its pending changes for
 * each queue that it touches.  A subtransaction that commits adds its records
 * to its parent's, and any other end applies them: xact_end.c calls us after
 * the server has made the outcome visible, and before it releases locks.
 *
 * The records are private to the backend.  Applying one takes the lock of its
 * entry, and nothing here may fail once the outcome is settled.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "shared/counts.h"
#include "shared/figures.h"
#include "shared/marks.h"
#include "shared/queue_entry_private.h"
#include "shared/xact_state.h"

typedef struct PendingChanges
{
	RqQueueChanges changes;
	int level;					  /* of nesting */
	struct PendingChanges *older; /* in pending_list */
	struct PendingChanges *outer; /* the same queue's, at an outer level */
} PendingChanges;

typedef struct Action
{
	RqCommitAction function;
	int64 argument;
	int level;
	struct Action *older;
} Action;

uint64 rq_xact_touches;

/* Both lists are in TopTransactionContext, deepest level first. */
static PendingChanges *pending_list;
static Action *actions;

/* Each queue's record at the deepest level, by the number of its entry. */
static PendingChanges *innermost[RQ_MAX_QUEUES];

static PendingChanges *
innermost_pending(const RqQueueEntry *entry)
{
	PendingChanges *pending = innermost[rq_entry_number(entry)];

	return pending && rq_entry_is(entry, pending->changes.key) ? pending
															   : NULL;
}

/* The current subtransaction's pending changes to a queue. */
RqQueueChanges *
rq_xact_changes(RqQueueEntry *entry)
{
	PendingChanges *outer = innermost_pending(entry);
	int level = GetCurrentTransactionNestLevel();
	PendingChanges *pending;

	rq_xact_touches++;
	if (outer != NULL && outer->level == level)
		return &outer->changes;

	pending =
		MemoryContextAllocZero(TopTransactionContext, sizeof(PendingChanges));
	pending->changes.entry = entry;
	pending->changes.key = entry->key;
	pending->changes.maintenance_at = RQ_NEVER;
	pending->level = level;
	pending->older = pending_list;
	pending->outer = outer;
	pending_list = innermost[rq_entry_number(entry)] = pending;
	return &pending->changes;
}

static bool
has_lane(const RqLanePositions *positions, int lane)
{
	return (positions->lanes & (1U << lane)) != 0;
}

static void
note_position(RqLanePositions *positions, int lane, RqPosition position)
{
	if (lane >= RQ_MARKED_LANES)
		return;
	if (has_lane(positions, lane))
		rq_position_lower(&positions->least[lane], position);
	else
		positions->least[lane] = position;
	positions->lanes |= 1U << lane;
}

/* A job's row has been inserted. */
void
rq_xact_note_insert(RqQueueEntry *entry, RqState state, int lane,
					RqPosition position)
{
	RqQueueChanges *changes = rq_xact_changes(entry);

	changes->counts[state]++;
	note_position(&changes->written, lane, position);
}

/* A job's row has been deleted, or locked in order to be. */
void
rq_xact_note_take(RqQueueEntry *entry, RqState state, int lane,
				  RqPosition position)
{
	RqQueueChanges *changes = rq_xact_changes(entry);

	changes->counts[state]--;
	note_position(&changes->held, lane, position);
}

/* The keeper will have something to do at this time. */
void
rq_xact_schedule_maintenance(RqQueueEntry *entry, TimestampTz at)
{
	RqQueueChanges *changes = rq_xact_changes(entry);

	changes->maintenance_at = Min(changes->maintenance_at, at);
}

/*
 * A scan is about to start at or before all that this subtransaction has
 * written to the lane.  Forget the position of those rows, so that later scans
 * need not go back so far.  Returns true if there was one: then the scan must
 * pass the first row that it does not take to rq_xact_note_left.  Rows written
 * meanwhile note their own positions.
 */
bool
rq_xact_hand_over_lane(RqQueueEntry *entry, int lane)
{
	PendingChanges *pending = innermost_pending(entry);

	if (pending == NULL ||
		pending->level != GetCurrentTransactionNestLevel() ||
		!has_lane(&pending->changes.written, lane))
		return false;
	pending->changes.written.lanes &= ~(1U << lane);
	return true;
}

/* Such a scan has left nothing claimable before this position. */
void
rq_xact_note_left(RqQueueEntry *entry, int lane, RqPosition position)
{
	note_position(&rq_xact_changes(entry)->written, lane, position);
}

/* Correct shared counts for this transaction's own changes. */
void
rq_xact_add_counts(const RqQueueEntry *entry, int64 *counts)
{
	for (PendingChanges *pending = innermost_pending(entry); pending;
		 pending = pending->outer)
		for (int state = 0; state < RQ_STATES; state++)
			counts[state] += pending->changes.counts[state];
}

/* Add this transaction's own totals to a copy of the shared ones. */
void
rq_xact_add_totals(const RqQueueEntry *entry, int64 *totals)
{
	for (PendingChanges *pending = innermost_pending(entry); pending;
		 pending = pending->outer)
		for (int total = 0; total < RQ_TOTALS; total++)
			totals[total] += pending->changes.totals[total];
}

/* Lower a copy of the marks to the rows that this transaction has written. */
void
rq_xact_lower_marks(const RqQueueEntry *entry, RqPosition *marks)
{
	for (PendingChanges *pending = innermost_pending(entry); pending;
		 pending = pending->outer)
		for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
			if (has_lane(&pending->changes.written, lane))
				rq_position_lower(&marks[lane],
								  pending->changes.written.least[lane]);
}

/* Has this transaction changed the queue's configuration? */
bool
rq_xact_changed_config(const RqQueueEntry *entry)
{
	for (PendingChanges *pending = innermost_pending(entry); pending;
		 pending = pending->outer)
		if (pending->changes.configured)
			return true;
	return false;
}

/* Call a function, which must not fail, if this subtransaction commits. */
void
rq_xact_at_commit(RqCommitAction function, int64 argument)
{
	Action *action = MemoryContextAlloc(TopTransactionContext, sizeof(Action));

	*action = (Action){function, argument, GetCurrentTransactionNestLevel(),
					   actions};
	actions = action;
}

/*
 * Apply one record.  A commit makes the rows that it wrote claimable, and an
 * abort those that it held.
 */
void
rq_xact_apply_changes(const RqQueueChanges *changes, bool committed)
{
	RqQueueEntry *entry = changes->entry;
	const RqLanePositions *positions =
		committed ? &changes->written : &changes->held;

	if (committed ? changes->dropped : changes->created)
	{
		rq_entry_detach(changes->key);
		return;
	}
	if (!committed && positions->lanes == 0 && !changes->configured)
		return;

	rq_entry_lock(entry);
	if (!rq_entry_is(entry, changes->key))
	{
		rq_entry_unlock(entry);
		return;
	}

	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
		if (has_lane(positions, lane))
			rq_marks_lower(entry, lane, positions->least[lane]);

	if (committed)
	{
		TimestampTz *timer = &entry->timers[RQ_TIMER_JOBS];

		rq_counts_apply(entry, changes->counts);
		rq_rate_refund_late(&entry->rate, changes->unstarted);
		rq_figures_apply(entry, changes->totals, changes->counts);
		*timer = Min(*timer, changes->maintenance_at);

		/* The keeper's visit publishes the new profile, if nobody else has. */
		if (changes->configured)
		{
			rq_entry_change_config(entry);
			*timer = RQ_ALWAYS;
		}
	}
	else if (changes->configured)
		rq_tenants_reconsider(entry); /* our claims may have held some */
	rq_entry_unlock_and_wake(entry);
}

static void
add_changes(RqQueueChanges *sum, const RqQueueChanges *changes)
{
	sum->configured |= changes->configured;
	sum->created |= changes->created;
	sum->dropped |= changes->dropped;
	sum->maintenance_at = Min(sum->maintenance_at, changes->maintenance_at);
	rq_rate_add_refund(&sum->unstarted, changes->unstarted);
	for (int state = 0; state < RQ_STATES; state++)
		sum->counts[state] += changes->counts[state];
	for (int total = 0; total < RQ_TOTALS; total++)
		sum->totals[total] += changes->totals[total];
	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
	{
		if (has_lane(&changes->written, lane))
			note_position(&sum->written, lane, changes->written.least[lane]);
		if (has_lane(&changes->held, lane))
			note_position(&sum->held, lane, changes->held.least[lane]);
	}
}

/* Unlink and free the record that *link points to. */
static void
remove_pending(PendingChanges **link)
{
	PendingChanges *pending = *link;
	PendingChanges **slot =
		&innermost[rq_entry_number(pending->changes.entry)];

	if (*slot == pending)
		*slot = pending->outer;
	*link = pending->older;
	pfree(pending);
}

/* The subtransaction at this level commits: its parent takes over its records. */
void
rq_xact_merge_level(int level)
{
	PendingChanges **link = &pending_list;

	while (*link != NULL && (*link)->level >= level)
	{
		PendingChanges *pending = *link;

		if (pending->outer != NULL && pending->outer->level == level - 1)
		{
			add_changes(&pending->outer->changes, &pending->changes);
			remove_pending(link);
		}
		else
		{
			pending->level = level - 1;
			link = &pending->older;
		}
	}
	for (Action *a = actions; a != NULL && a->level >= level; a = a->older)
		a->level = level - 1;
}

/* Apply and forget all that was noted at this level of nesting or deeper. */
void
rq_xact_end_level(int level, bool committed)
{
	while (pending_list != NULL && pending_list->level >= level)
	{
		rq_xact_apply_changes(&pending_list->changes, committed);
		remove_pending(&pending_list);
	}
	for (; actions != NULL && actions->level >= level;
		 actions = actions->older)
		if (committed)
			actions->function(actions->argument);
}

bool
rq_xact_has_changes(void)
{
	return pending_list != NULL;
}

/* Pass everything on to these two functions instead of applying it. */
void
rq_xact_transfer(void (*take_changes)(const RqQueueChanges *changes),
				 void (*take_action)(RqCommitAction function, int64 argument))
{
	for (; pending_list != NULL; remove_pending(&pending_list))
		take_changes(&pending_list->changes);
	for (; actions != NULL; actions = actions->older)
		take_action(actions->function, actions->argument);
}
