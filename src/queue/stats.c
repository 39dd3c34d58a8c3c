/*
 * stats.c
 *		How many jobs a queue has, and how long they have waited.
 *
 * These functions also work on a standby, where the queue has no entry in
 * shared memory and they read the tables each time.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "queue/lane.h"
#include "queue/resync.h"
#include "queue/stats.h"
#include "shared/counts.h"
#include "shared/pool.h"
#include "shared/tenant_state.h"
#include "shared/tenant_xact.h"
#include "shared/xact_state.h"
#include "store/requests.h"

/* The number of jobs in each state, with this transaction's own changes. */
void
rq_stats_counts(const RqQueue *queue, int64 *counts)
{
	if (queue->entry == NULL)
		rq_resync_count_rows(queue, NULL, counts);
	else
	{
		rq_resync_counts(queue);
		rq_counts_read(queue->entry, counts);
		rq_xact_add_counts(queue->entry, counts);
	}
}

static void
known_fronts(const RqQueue *queue, RqPosition *fronts)
{
	if (queue->entry == NULL)
		rq_resync_find_fronts(queue, fronts);
	else
	{
		rq_resync_marks(queue);
		rq_lane_fronts(queue, fronts);
	}
}

/* The same for the lanes of jobs that have a tenant, once the marks are known. */
static void
known_tenant_fronts(const RqQueue *queue, RqPosition *fronts)
{
	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		fronts[priority] = RQ_LANE_START;
	if (queue->entry != NULL)
	{
		rq_tenants_first_marks(queue->entry, fronts);
		rq_tenant_xact_lower_marks(queue->entry, fronts);
	}
}

static TimestampTz
oldest_due_in(const RqQueue *queue, int first_lane, const RqPosition *fronts,
			  TimestampTz now)
{
	TimestampTz oldest = RQ_NEVER;

	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		RqLaneScan scan;
		RqPosition front;

		if (fronts[priority].at > now)
			continue;
		rq_lane_open(&scan, queue, first_lane + priority, now,
					 &fronts[priority]);
		front = rq_lane_close(&scan);
		oldest = Min(oldest, front.at);
	}
	return oldest;
}

/* When the longest-waiting job that nobody holds came due, or RQ_NEVER. */
TimestampTz
rq_stats_oldest_due(const RqQueue *queue, TimestampTz now)
{
	RqPosition fronts[RQ_MARKED_LANES];
	TimestampTz plain;
	TimestampTz of_tenants;

	known_fronts(queue, fronts);
	plain = oldest_due_in(queue, 0, fronts, now);
	known_tenant_fronts(queue, fronts);
	of_tenants = oldest_due_in(queue, RQ_FIRST_TENANT_LANE, fronts, now);
	return Min(plain, of_tenants);
}

static bool
has_key_to_review(const RqQueue *queue)
{
	ListCell *cell;

	foreach (cell, rq_requests_of_queue(queue->id))
		if (((RqRequest *) lfirst(cell))->job_id == 0)
			return true;
	return false;
}

/*
 * Is no job due or running?  The tests are not made at one instant, so a job
 * could change state between two of them and escape both.  But the transaction
 * that changed it then either still has its place, or has made a wake-up.
 */
bool
rq_stats_is_idle(const RqQueue *queue)
{
	RqQueueEntry *entry = queue->entry;
	uint32 wakeups = rq_entry_wakeups(entry);
	int64 counts[RQ_STATES];

	if (rq_limits_reserved_elsewhere(entry) > 0 ||
		rq_stats_oldest_due(queue, GetCurrentTimestamp()) != RQ_NEVER)
		return false;
	rq_stats_counts(queue, counts);
	return counts[RQ_LEASED] + counts[RQ_DEFERRED] == 0 &&
		   !has_key_to_review(queue) &&
		   rq_limits_reserved_elsewhere(entry) == 0 &&
		   !rq_pool_is_at_work_on(queue->id) &&
		   rq_entry_wakeups(entry) == wakeups;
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
 * Of so many timed jobs that no worker holds, how many are still in the future?
 * Nothing is written when a job comes due, so the counts cannot tell.  The due
 * ones and the future ones are counted in step, and whichever side ends first,
 * usually at once, gives the other by subtraction.
 */
int64
rq_stats_not_yet_due(const RqQueue *queue, int64 timed, TimestampTz now)
{
	RqPosition fronts[RQ_MARKED_LANES];
	RqPosition tenant_fronts[RQ_PRIORITIES];
	TimestampTz first = RQ_NEVER;
	int64 ndue = 0;
	int64 nfuture = 0;
	RqScan due;
	RqScan future;

	if (timed == 0)
		return 0;
	known_fronts(queue, fronts);
	known_tenant_fronts(queue, tenant_fronts);
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		first = Min(first, Min(fronts[lane].at, tenant_fronts[lane].at));
	if (first > now)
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
		ndue += due.tuple_status == RQ_TUPLE_LIVE;
		if (!rq_scan_next(&future))
			break;
		nfuture += future.tuple_status != RQ_TUPLE_INSERTING;
	}
	rq_scan_close(&due);
	rq_scan_close(&future);
	return Max(Min(nfuture, timed), 0);
}
