/*
 * stats.c
 *		How many jobs a queue has, and how long they have waited.
 *
 * These functions also work on a standby, where the queue has no entry in
 * shared memory and they read the tables each time.
 *
 * After a restart the counts are unknown until the keeper has read the queue's
 * jobs.  Monitoring does not wait for that.  It counts a small queue itself, and
 * says of a large one that it does not know.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include "policy/periods.h"
#include "queue/lane.h"
#include "queue/resync.h"
#include "queue/stats.h"
#include "shared/counts.h"
#include "shared/figures.h"
#include "shared/marks.h"
#include "shared/pool.h"
#include "shared/settings.h"
#include "shared/tenant_state.h"
#include "shared/tenant_xact.h"
#include "shared/xact_state.h"
#include "store/requests.h"

/* A queue whose failed jobs are all dead counts as failing for so long. */
#define FAILING_AFTER_DEATH (15 * RQ_MINUTE)
#define MAX_SAMPLES_READ 10

/* Index entries that may be read to find a queue's oldest job, whatever the allowance. */
#define LEAST_FOR_FRONTS 32

/* The number of jobs in each state, with this transaction's own changes. */
void
rq_stats_counts(const RqQueue *queue, int64 *counts)
{
	if (queue->entry == NULL)
		rq_resync_count_rows(queue, NULL, NULL, counts);
	else
	{
		rq_resync_counts(queue);
		rq_counts_read(queue->entry, counts);
		rq_xact_add_counts(queue->entry, counts);
	}
}

/* May a caller with this allowance leave to the keeper what a restart has lost? */
static bool
may_leave_to_keeper(const RqQueue *queue, const int64 *allowance)
{
	return allowance != NULL && queue->entry != NULL && rq_run_workers &&
		   rq_entry_info(queue->entry).launch_status != RQ_LAUNCH_WORKERS_OFF;
}

/* Take the part of an allowance that one queue may use.  Half is left for others. */
static int64
take_share(int64 *allowance)
{
	int64 share = *allowance / 2;

	*allowance -= share;
	return share;
}

/*
 * Like rq_stats_counts, unless it would mean waiting for the keeper's count or reading
 * more index entries than *allowance, from which they are taken.
 */
static bool
try_counts(const RqQueue *queue, int64 *allowance, int64 *counts)
{
	int64 share;
	bool counted;

	if (!may_leave_to_keeper(queue, allowance) ||
		rq_counts_are_known(queue->entry))
	{
		rq_stats_counts(queue, counts);
		return true;
	}

	share = take_share(allowance);
	counted = rq_resync_count_rows(queue, NULL, &share, counts);
	*allowance += Max(share, 0);
	return counted;
}

/* Would the same allowance do for rq_stats_oldest_due? */
static bool
can_find_fronts(const RqQueue *queue, int64 *allowance)
{
	int64 share;
	bool found;

	if (!may_leave_to_keeper(queue, allowance) ||
		rq_marks_are_known(queue->entry))
		return true;

	share = take_share(allowance) + LEAST_FOR_FRONTS;
	found = rq_resync_fronts_are_near(queue, &share);
	*allowance += Max(share - LEAST_FOR_FRONTS, 0);
	return found;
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
static int64
not_yet_due(const RqQueue *queue, int64 timed, TimestampTz now)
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

/*
 * The jobs in each status that users see.  Returns false, and sets at most oldest_due,
 * if that would take more than the allowance of index entries, which may be NULL.
 */
bool
rq_stats_backlog(const RqQueue *queue, TimestampTz now, int64 *allowance,
				 RqBacklog *backlog)
{
	int64 counts[RQ_STATES];
	int64 *shown = backlog->jobs;
	int64 claimed = 0; /* by workers, which run only some of them at a time */
	int64 running = 0;
	ListCell *cell;

	*backlog = (RqBacklog){.oldest_due = RQ_NEVER};
	if (!can_find_fronts(queue, allowance))
		return false;
	backlog->oldest_due = rq_stats_oldest_due(queue, now);
	if (backlog->oldest_due > now)
		backlog->oldest_due = RQ_NEVER;
	if (!try_counts(queue, allowance, counts))
		return false;

	/* Until a worker commits, its jobs are counted in their former states. */
	foreach (cell, rq_pool_worker_jobs())
	{
		RqWorkerJobs *jobs = lfirst(cell);

		/* A worker goes on listing its jobs for a moment after it has committed. */
		if (jobs->queue_id != queue->id ||
			!TransactionIdIsInProgress(jobs->xid))
			continue;
		running += jobs->njobs;
		for (int state = 0; state < RQ_STATES; state++)
		{
			int64 held = jobs->held[state];

			/* In a handler, the counts allow for our own claim already. */
			if (jobs->xid != GetTopTransactionIdIfAny())
			{
				held = Min(held, Max(counts[state], 0));
				counts[state] -= held;
			}
			claimed += held;
		}
	}
	running = Min(running, claimed);

	for (int state = 0; state < RQ_STATES; state++)
		shown[rq_states[state].status] += counts[state];
	shown[RQ_STATUS_SCHEDULED] = not_yet_due(queue, counts[RQ_TIMED], now);
	shown[RQ_STATUS_READY] += claimed - running - shown[RQ_STATUS_SCHEDULED];
	shown[RQ_STATUS_RUNNING] += running;
	return true;
}

/* The queue's meter, with this transaction's own totals.  Empty on a standby. */
RqMeter
rq_stats_meter(const RqQueue *queue, TimestampTz now)
{
	int64 own[RQ_TOTALS] = {0};
	RqMeter meter;

	if (queue->entry == NULL)
		return (RqMeter){0};
	meter = rq_figures_read(queue->entry, now);
	rq_xact_add_totals(queue->entry, own);
	rq_meter_count(&meter, own, now);
	return meter;
}

static void
add_totals(RqAttempts *attempts, const int64 *totals, TimestampTz at)
{
	rq_attempts_add(attempts, totals[RQ_TOTAL_DONE], totals[RQ_TOTAL_FAILED],
					totals[RQ_TOTAL_DEAD], at);
}

/* The attempts of the last sample before then that has any, if it is among the latest. */
static RqAttempts
recorded_attempts(const RqQueue *queue, TimestampTz until)
{
	RqAttempts attempts = {0};
	RqSample sample;
	RqScan scan;

	rq_samples_open(&scan, queue->id, until);
	for (int i = 0; i < MAX_SAMPLES_READ && attempts.count == 0 &&
					rq_samples_next(&scan, &sample);
		 i++)
		add_totals(&attempts, sample.activity.totals,
				   sample.at + sample.length);
	rq_scan_close(&scan);
	return attempts;
}

/*
 * Have most of the queue's latest attempts failed, and left jobs to retry or newly
 * dead?  Until there have been enough since a restart, those before it count too.
 */
bool
rq_stats_is_failing(const RqQueue *queue, RqAttempts *attempts)
{
	TimestampTz now = GetCurrentTimestamp();
	RqMeter meter = rq_stats_meter(queue, now);
	int64 allowance = 0;
	int64 counts[RQ_STATES];

	*attempts = meter.attempts;
	if (attempts->count < RQ_FEWEST_ATTEMPTS)
	{
		*attempts = recorded_attempts(
			queue,
			queue->entry ? rq_period_start(meter.since, RQ_MINUTE) : now);
		rq_attempts_fade(attempts, 0);
		add_totals(attempts, meter.totals, meter.attempts.failed_at);
	}
	if (!rq_attempts_mostly_failed(attempts))
		return false;

	return !try_counts(queue, &allowance, counts) || counts[RQ_RETRYING] > 0 ||
		   (counts[RQ_DEAD] + counts[RQ_DEAD_BLOCKING] > 0 &&
			attempts->died_at > now - FAILING_AFTER_DEATH);
}
