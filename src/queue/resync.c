/*
 * resync.c
 *		Rebuilding marks and counts from the tables.
 *
 * Whoever first needs a queue's marks or counts after a restart rebuilds them.
 * Finding the marks is cheap, and several processes may do it at once.  Counting
 * reads every job, so one process does it, under RQ_LOCK_RECOUNT, and the rest
 * wait for its result.  shared/counts.c says how it allows for commits meanwhile.
 *
 * The keeper's sweep repeats the search now and then, so that a wake-up that was
 * lost, whatever the cause, delays a job and does not strand it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "queue/lane.h"
#include "queue/resync.h"
#include "queue/review.h"
#include "shared/counts.h"
#include "shared/floors.h"
#include "shared/locks.h"
#include "shared/marks.h"
#include "shared/steady_clock.h"
#include "shared/xact_state.h"
#include "store/tenants.h"

/* A queue is left at least so many times as long as its last sweep took. */
#define SWEEP_SHARE 200

/*
 * Find the first job that no transaction holds in each of so many lanes.  Given an
 * allowance of index entries, give up once it has turned negative.
 */
static void
find_fronts(const RqQueue *queue, int first, int count, int64 *allowance,
			RqPosition *fronts)
{
	RqScan scan;
	int lane = first;

	for (int i = 0; i < count; i++)
		fronts[i] = RQ_LANE_END;

	if (allowance == NULL)
		rq_scan_open(&scan, RQ_JOB_BY_LANE);
	else
		rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, NULL);
	while (lane < first + count)
	{
		bool found = false;

		rq_scan_reset(&scan);
		rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
		rq_scan_where(&scan, 2, BTGreaterEqualStrategyNumber,
					  Int16GetDatum((int16) lane));
		rq_scan_where(&scan, 2, BTLessStrategyNumber,
					  Int16GetDatum((int16) (first + count)));
		while (!found && rq_scan_next_within(&scan, allowance))
			found = scan.tuple_status == RQ_TUPLE_LIVE;
		if (!found)
			break;
		lane = rq_job_form(&scan)->lane;
		fronts[lane++ - first] = rq_job_position(rq_job_form(&scan));
	}
	rq_scan_close(&scan);
}

void
rq_resync_find_fronts(const RqQueue *queue, RqPosition *fronts)
{
	find_fronts(queue, 0, RQ_MARKED_LANES, NULL, fronts);
}

/*
 * Can each lane's first job be reached within this allowance of index entries?  Those
 * of all the jobs that have run since the last vacuum come before it.
 */
bool
rq_resync_fronts_are_near(const RqQueue *queue, int64 *allowance)
{
	RqPosition fronts[RQ_MARKED_LANES];

	find_fronts(queue, 0, RQ_MARKED_LANES, allowance, fronts);
	find_fronts(queue, RQ_FIRST_TENANT_LANE, RQ_PRIORITIES, allowance, fronts);
	return *allowance >= 0;
}

/* After a restart, have a claim discover the tenants once a job of theirs is due. */
static void
ask_for_discovery(const RqQueue *queue)
{
	RqPosition fronts[RQ_PRIORITIES];
	TimestampTz due = RQ_NEVER;

	find_fronts(queue, RQ_FIRST_TENANT_LANE, RQ_PRIORITIES, NULL, fronts);
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		due = Min(due, fronts[priority].at);
	if (due != RQ_NEVER)
		rq_discovery_ask(queue->entry, due);
}

static void
sweep_tenants(const RqQueue *queue)
{
	RqFrontScan scan;

	rq_front_scan_open(&scan, queue->id, NULL);
	while (rq_front_scan_next(&scan))
		rq_discovery_check(queue->entry, &scan.front);
	rq_scan_close(&scan.scan);
}

/* Lower each mark to its lane's first job.  Returns whether any had to be. */
static bool
sweep_marks(const RqQueue *queue)
{
	uint32 epoch = rq_marks_epoch(queue->entry);
	RqPosition before[RQ_MARKED_LANES];
	RqPosition fronts[RQ_MARKED_LANES];

	if (!rq_marks_are_known(queue->entry))
		ask_for_discovery(queue);
	rq_lane_fronts(queue, before);
	rq_resync_find_fronts(queue, fronts);
	return rq_marks_found(queue->entry, epoch, before, fronts);
}

/* A restore, a subscription or SQL has written jobs without telling shared memory. */
void
rq_resync_invalidate(int64 unused)
{
	rq_floors_forget();
	rq_entries_invalidate(MyDatabaseId);
}

/* See to it that the marks are known. */
void
rq_resync_marks(const RqQueue *queue)
{
	if (!rq_marks_are_known(queue->entry))
		sweep_marks(queue);
}

/*
 * Count the jobs in each state that a snapshot sees, or with NULL a fresh one.
 * Returns false if that takes more than the allowance of index entries, if any.
 */
bool
rq_resync_count_rows(const RqQueue *queue, Snapshot snapshot, int64 *allowance,
					 int64 *counts)
{
	RqScan scan;

	memset(counts, 0, RQ_STATES * sizeof(int64));
	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, snapshot);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	while (rq_scan_next_within(&scan, allowance))
		counts[rq_job_form(&scan)->state]++;
	rq_scan_close(&scan);
	return allowance == NULL || *allowance >= 0;
}

/*
 * Correct the counts: if they are in doubt, and otherwise only if they are still
 * unknown once it is our turn.  Unless told to wait, this leaves them to any
 * process that is counting already.
 */
static void
correct_counts(const RqQueue *queue, bool in_doubt, bool wait)
{
	RqQueueEntry *entry = queue->entry;

	/* Others will wait for us, so do our own waiting for the table first. */
	rq_table_close(rq_table_open(RQ_TABLE_JOB, AccessShareLock));
	if (rq_lock(RQ_LOCK_RECOUNT, queue->id, ExclusiveLock, wait) ==
		LOCKACQUIRE_NOT_AVAIL)
		return;

	if (in_doubt || !rq_counts_are_known(entry))
	{
		RqRecount recount;
		int64 counted[RQ_STATES];

		/* This leaves rq_fresh_snapshot nothing to do but take the snapshot. */
		if (!IsInParallelMode())
			CommandCounterIncrement();
		recount = rq_counts_begin_recount(entry, rq_fresh_snapshot);

		/* The snapshot sees our own uncommitted changes too. */
		rq_xact_add_counts(entry, recount.believed);
		rq_resync_count_rows(queue, recount.snapshot, NULL, counted);
		rq_counts_end_recount(&recount, counted);
	}
	rq_unlock(RQ_LOCK_RECOUNT, queue->id, ExclusiveLock);
}

/* See to it that the counts are known. */
void
rq_resync_counts(const RqQueue *queue)
{
	while (!rq_counts_are_known(queue->entry))
		correct_counts(queue, false, true);
}

/* Find whatever the wake-ups have missed.  Returns when to sweep again. */
TimestampTz
rq_resync_sweep(const RqQueue *queue)
{
	int64 began = rq_steady_clock();
	int64 counts[RQ_STATES];
	bool missed;
	int64 took;

	/* After a restart, get every queue running before counting any. */
	if (!rq_marks_are_known(queue->entry))
	{
		sweep_marks(queue);
		return RQ_ALWAYS;
	}

	/* A commit whose job the marks have missed is not in the counts either. */
	missed = sweep_marks(queue);
	sweep_tenants(queue);
	if (missed || !rq_counts_are_known(queue->entry))
		correct_counts(queue, missed, missed);

	rq_counts_read(queue->entry, counts);
	if (counts[RQ_PARKED] > 0 || !rq_counts_are_known(queue->entry))
		rq_review_parked(queue);

	took = rq_steady_clock() - began;
	return GetCurrentTimestamp() +
		   Max(rq_entries_sweep_interval(), took * SWEEP_SHARE);
}
