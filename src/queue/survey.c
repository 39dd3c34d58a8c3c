/*
 * survey.c
 *		Rebuilding marks and counts from the tables, and reading them.
 *
 * Counts are corrected, not replaced.  A recount takes its snapshot and notes
 * the shared counts at one instant, when no commit is between becoming visible
 * and applying its ledger.  Then it counts at leisure and adds the difference.
 *
 * The functions that only read also work on a standby, where the queue has no
 * entry and they go to the tables each time.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "queue/lane.h"
#include "queue/order.h"
#include "queue/survey.h"
#include "shared/ledger.h"
#include "shared/locks.h"
#include "shared/marks.h"
#include "shared/pool.h"
#include "store/requests.h"

/* The first free job of each marked lane. */
static void
find_fronts(const RqQueue *queue, RqPosition *fronts)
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
			found = scan.sight == RQ_LIVE;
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
	RqEntry *entry = queue->entry;
	uint32 epoch = entry->epoch;
	RqPosition before[RQ_MARKED_LANES];
	RqPosition fronts[RQ_MARKED_LANES];
	bool missed = false;

	rq_lane_fronts(queue, before);
	find_fronts(queue, fronts);

	rq_entry_lock(entry);
	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
	{
		missed |= rq_position_precedes(fronts[lane], before[lane]) &&
				  rq_position_precedes(fronts[lane], entry->marks[lane]);
		rq_marks_lower(entry, lane, fronts[lane]);
	}
	entry->marks_epoch = epoch;
	rq_entry_unlock_and_ring(entry);
	return missed;
}

void
rq_survey_ensure_marks(const RqQueue *queue)
{
	if (queue->entry->marks_epoch != queue->entry->epoch)
		sweep_marks(queue);
}

static void
count_rows(const RqQueue *queue, Snapshot snapshot, int64 *counts)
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
static void
read_counts(RqEntry *entry, int64 *counts)
{
	LWLockAcquire(&entry->lock, LW_SHARED);
	memcpy(counts, entry->counts, sizeof(entry->counts));
	LWLockRelease(&entry->lock);
	rq_ledger_add_counts(entry, counts);
}

static void
recount(const RqQueue *queue)
{
	RqEntry *entry = queue->entry;
	uint32 epoch = entry->epoch;
	uint32 recounts = entry->recounts;
	int64 believed[RQ_STATES];
	int64 counted[RQ_STATES];
	Snapshot snapshot;

	rq_lock(RQ_LOCK_COUNTS, 0, ExclusiveLock, true);
	snapshot = RegisterSnapshot(rq_fresh_snapshot());
	read_counts(entry, believed);
	rq_unlock(RQ_LOCK_COUNTS, 0, ExclusiveLock);

	count_rows(queue, snapshot, counted);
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
	rq_entry_unlock_and_ring(entry);
}

void
rq_survey_ensure_counts(const RqQueue *queue)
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
rq_survey_sweep(const RqQueue *queue)
{
	if (sweep_marks(queue))
		recount(queue);
	rq_survey_ensure_counts(queue);
	if (queue->entry->counts[RQ_PARKED] > 0)
		review_parked(queue);
}

/* The number of jobs in each state. */
void
rq_survey_counts(const RqQueue *queue, int64 *counts)
{
	if (queue->entry == NULL)
		count_rows(queue, NULL, counts);
	else
	{
		rq_survey_ensure_counts(queue);
		read_counts(queue->entry, counts);
	}
}

static void
known_fronts(const RqQueue *queue, RqPosition *fronts)
{
	if (queue->entry == NULL)
		find_fronts(queue, fronts);
	else
	{
		rq_survey_ensure_marks(queue);
		rq_lane_fronts(queue, fronts);
	}
}

/* When the longest-waiting job that nobody holds came due, or RQ_NEVER. */
TimestampTz
rq_survey_oldest_due(const RqQueue *queue, TimestampTz now)
{
	RqPosition fronts[RQ_MARKED_LANES];
	TimestampTz oldest = RQ_NEVER;

	known_fronts(queue, fronts);
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
	{
		RqLaneScan scan;

		if (fronts[lane].at > now)
			continue;
		rq_lane_open(&scan, queue, lane, now, &fronts[lane]);
		fronts[lane] = rq_lane_close(&scan);
		oldest = Min(oldest, fronts[lane].at);
	}
	return oldest;
}

static bool
has_key_to_review(const RqQueue *queue)
{
	ListCell *cell;

	foreach (cell, rq_requests_of_queue(queue->id))
		if (((RqRequest *) lfirst(cell))->action == RQ_REQUEST_REVIEW)
			return true;
	return false;
}

/*
 * Is no job due or running?  One that slips from one test to another while we
 * look does so in a transaction that still has its place, or has rung.
 */
bool
rq_survey_is_idle(const RqQueue *queue)
{
	RqEntry *entry = queue->entry;
	uint32 rings = entry->rings;
	int64 counts[RQ_STATES];

	pg_read_barrier();
	if (rq_limits_reserved_elsewhere(entry) > 0 ||
		rq_survey_oldest_due(queue, GetCurrentTimestamp()) != RQ_NEVER)
		return false;
	rq_survey_counts(queue, counts);
	return counts[RQ_LEASED] + counts[RQ_DEFERRED] == 0 &&
		   !has_key_to_review(queue) &&
		   rq_limits_reserved_elsewhere(entry) == 0 &&
		   !rq_pool_is_at_work_on(queue->id) && entry->rings == rings;
}

static void
open_timers(RqScan *scan, const RqQueue *queue, TimestampTz low,
			TimestampTz high)
{
	rq_scan_open(scan, RQ_JOB_BY_TIMER);
	rq_scan_equal(scan, 1, Int32GetDatum(queue->id));
	rq_scan_equal(scan, 2, Int16GetDatum(RQ_TIMED));
	rq_scan_between(scan, 3, low, high);
}

/*
 * Of so many timed jobs that no worker holds, how many are still in the
 * future?  No count can know.  Both sides of the present are counted in step,
 * and the one that ends first, which is usually at once, tells the other.
 */
int64
rq_survey_not_yet_due(const RqQueue *queue, int64 timed, TimestampTz now)
{
	RqPosition fronts[RQ_MARKED_LANES];
	TimestampTz first = RQ_NEVER;
	int64 ndue = 0;
	int64 nfuture = 0;
	RqScan due;
	RqScan future;

	known_fronts(queue, fronts);
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		first = Min(first, fronts[lane].at);
	if (first > now || timed == 0)
		return timed;

	open_timers(&due, queue, first, now);
	open_timers(&future, queue, now + 1, RQ_NEVER);
	for (;;)
	{
		if (!rq_scan_next(&due))
		{
			nfuture = timed - ndue;
			break;
		}
		ndue += due.sight == RQ_LIVE;
		if (!rq_scan_next(&future))
			break;
		nfuture += future.sight != RQ_PENDING;
	}
	rq_scan_close(&due);
	rq_scan_close(&future);
	return Max(Min(nfuture, timed), 0);
}
