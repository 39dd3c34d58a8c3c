/*
 * resync.c
 *		Rebuilding marks and counts from the tables.
 *
 * Counts are corrected, not replaced.  A recount takes its snapshot and notes
 * the shared counts at one instant, when no commit is between becoming visible
 * and applying its ledger.  Then it counts at leisure and adds the difference.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "queue/lane.h"
#include "queue/order.h"
#include "queue/resync.h"
#include "shared/locks.h"
#include "shared/marks.h"
#include "shared/xact_state.h"

/* The first free job of each marked lane. */
void
rq_resync_find_fronts(const RqQueue *queue, RqPosition *fronts)
{
	RqScan scan;
	int lane = 0;

	for (int i = 0; i < RQ_MARKED_LANES; i++)
		fronts[i] = RQ_LANE_END;

	rq_scan_open(&scan, RQ_JOB_BY_LANE);
	while (lane < RQ_MARKED_LANES)
	{
		bool found = false;

		rq_scan_reset(&scan);
		rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
		rq_scan_where(&scan, 2, BTGreaterEqualStrategyNumber,
					  Int16GetDatum((int16) lane));
		rq_scan_where(&scan, 2, BTLessStrategyNumber,
					  Int16GetDatum(RQ_MARKED_LANES));
		while (!found && rq_scan_next(&scan))
			found = scan.tuple_status == RQ_TUPLE_LIVE;
		if (!found)
			break;
		lane = rq_job_form(&scan)->lane;
		fronts[lane++] = rq_job_position(rq_job_form(&scan));
	}
	rq_scan_close(&scan);
}

/* Lower each mark to its lane's first job.  Returns whether any had to be. */
static bool
sweep_marks(const RqQueue *queue)
{
	RqQueueEntry *entry = queue->entry;
	uint32 epoch = entry->epoch;
	RqPosition before[RQ_MARKED_LANES];
	RqPosition fronts[RQ_MARKED_LANES];
	bool missed = false;

	rq_lane_fronts(queue, before);
	rq_resync_find_fronts(queue, fronts);

	rq_entry_lock(entry);
	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
	{
		missed |= rq_position_precedes(fronts[lane], before[lane]) &&
				  rq_position_precedes(fronts[lane], entry->marks[lane]);
		rq_marks_lower(entry, lane, fronts[lane]);
	}
	entry->marks_epoch = epoch;
	rq_entry_unlock_and_wake(entry);
	return missed;
}

void
rq_resync_marks(const RqQueue *queue)
{
	if (queue->entry->marks_epoch != queue->entry->epoch)
		sweep_marks(queue);
}

void
rq_resync_count_rows(const RqQueue *queue, Snapshot snapshot, int64 *counts)
{
	RqScan scan;

	memset(counts, 0, RQ_STATES * sizeof(int64));
	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, snapshot);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	while (rq_scan_next(&scan))
		counts[rq_job_form(&scan)->state]++;
	rq_scan_close(&scan);
}

/* The shared counts, with this transaction's own changes. */
void
rq_resync_read_counts(RqQueueEntry *entry, int64 *counts)
{
	LWLockAcquire(&entry->lock, LW_SHARED);
	memcpy(counts, entry->counts, sizeof(entry->counts));
	LWLockRelease(&entry->lock);
	rq_xact_add_counts(entry, counts);
}

static void
recount(const RqQueue *queue)
{
	RqQueueEntry *entry = queue->entry;
	uint32 epoch = entry->epoch;
	uint32 recounts = entry->recounts;
	int64 believed[RQ_STATES];
	int64 counted[RQ_STATES];
	Snapshot snapshot;

	rq_lock(RQ_LOCK_COUNTS, 0, ExclusiveLock, true);
	snapshot = RegisterSnapshot(rq_fresh_snapshot());
	rq_resync_read_counts(entry, believed);
	rq_unlock(RQ_LOCK_COUNTS, 0, ExclusiveLock);

	rq_resync_count_rows(queue, snapshot, counted);
	UnregisterSnapshot(snapshot);

	/* Someone else may have made the same correction meanwhile. */
	rq_entry_lock(entry);
	if (entry->recounts == recounts)
	{
		for (int state = 0; state < RQ_STATES; state++)
			entry->counts[state] += counted[state] - believed[state];
		entry->recounts++;
		entry->counts_epoch = epoch;
	}
	rq_entry_unlock_and_wake(entry);
}

void
rq_resync_counts(const RqQueue *queue)
{
	while (queue->entry->counts_epoch != queue->entry->epoch)
		recount(queue);
}

/* Unpark the head of any key whose remover's word was lost. */
static void
review_parked(const RqQueue *queue)
{
	HASHCTL info = {.keysize = sizeof(uint64),
					.entrysize = sizeof(uint64),
					.hcxt = AllocSetContextCreate(CurrentMemoryContext,
												  "retry_queue parked keys",
												  ALLOCSET_DEFAULT_SIZES)};
	MemoryContext scratch = AllocSetContextCreate(
		info.hcxt, "retry_queue parked key", ALLOCSET_DEFAULT_SIZES);
	HTAB *seen = hash_create("retry_queue parked keys", 256, &info,
							 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MemoryContext old;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, NULL);
	rq_scan_in_lane(&scan, queue->id, RQ_LANE_PARKED);
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		text *key = rq_job_text(rq_job_copy(&scan), RQ_ORDERING_KEY);
		uint64 hash = rq_key_hash(queue->id, key);
		bool found;

		hash_search(seen, &hash, HASH_ENTER, &found);
		if (!found)
			rq_order_review(queue, key);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(info.hcxt);
}

/* Find whatever the wake-ups have missed.  If anything, count again too. */
void
rq_resync_sweep(const RqQueue *queue)
{
	if (sweep_marks(queue))
		recount(queue);
	rq_resync_counts(queue);
	if (queue->entry->counts[RQ_PARKED] > 0)
		review_parked(queue);
}
