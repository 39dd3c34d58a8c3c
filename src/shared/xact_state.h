/*
 * xact_state.h
 *		What a transaction will do to shared memory when it ends.
 */
#ifndef RQ_XACT_STATE_H
#define RQ_XACT_STATE_H

#include "policy/meter.h"
#include "policy/rate.h"
#include "shared/queue_entry.h"

/* The least position noted in each of some lanes. */
typedef struct RqLanePositions
{
	uint32 lanes; /* a bit for each lane that has one */
	RqPosition least[RQ_MARKED_LANES];
} RqLanePositions;

/* What one transaction or subtransaction has done to one queue. */
typedef struct RqQueueChanges
{
	RqQueueEntry *entry;
	RqQueueKey key;
	bool configured; /* the queue's configuration changed */
	bool created;
	bool dropped;
	TimestampTz maintenance_at;
	int64 counts[RQ_STATES];
	int64 totals[RQ_TOTALS];
	RqRateRefund unstarted;	 /* leases that it has put back */
	RqLanePositions written; /* rows that a commit makes claimable */
	RqLanePositions held;	 /* rows that an abort does */
} RqQueueChanges;

/* Advances whenever this process may have noted a change to some queue. */
extern uint64 rq_xact_touches;

extern RqQueueChanges *rq_xact_changes(RqQueueEntry *entry);
extern void rq_xact_note_insert(RqQueueEntry *entry, RqState state, int lane,
								RqPosition position);
extern void rq_xact_note_take(RqQueueEntry *entry, RqState state, int lane,
							  RqPosition position);
extern void rq_xact_schedule_maintenance(RqQueueEntry *entry, TimestampTz at);
extern bool rq_xact_hand_over_lane(RqQueueEntry *entry, int lane);
extern void rq_xact_note_left(RqQueueEntry *entry, int lane,
							  RqPosition position);

extern void rq_xact_add_counts(const RqQueueEntry *entry, int64 *counts);
extern void rq_xact_add_totals(const RqQueueEntry *entry, int64 *totals);
extern void rq_xact_lower_marks(const RqQueueEntry *entry, RqPosition *marks);
extern bool rq_xact_changed_config(const RqQueueEntry *entry);

typedef void (*RqCommitAction)(int64 argument);
extern void rq_xact_at_commit(RqCommitAction function, int64 argument);

/* These are for xact_end.c and prepared.c. */
extern bool rq_xact_has_changes(void);
extern void rq_xact_merge_level(int level);
extern void rq_xact_end_level(int level, bool committed);
extern void
rq_xact_transfer(void (*take_changes)(const RqQueueChanges *changes),
				 void (*take_action)(RqCommitAction function, int64 argument));
extern void rq_xact_apply_changes(const RqQueueChanges *changes,
								  bool committed);

#endif /* RQ_XACT_STATE_H */
