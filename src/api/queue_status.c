/*
 * queue_status.c
 *		The figures of queues, and what keeps them from running jobs.
 *
 * All of this works on a standby too.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/rows.h"
#include "handler/resolve.h"
#include "queue/stats.h"
#include "shared/locks.h"
#include "shared/pool.h"
#include "shared/settings.h"
#include "shared/xact_state.h"

typedef void (*Describe)(FunctionCallInfo fcinfo, const RqQueue *queue);

/* Where shared memory knows nothing of a queue, it is passed with no entry. */
static void
describe_one(FunctionCallInfo fcinfo, const RqQueue *queue, Describe describe)
{
	RqQueue detached = *queue;
	bool described = false;

	/* Neither wait for a drop, nor fill the lock table. */
	if (!RecoveryInProgress() && queue->active)
	{
		bool busy;

		if ((queue = rq_queue_try_use(detached.id, &busy)) != NULL)
			describe(fcinfo, queue);
		if (!busy)
			rq_unlock(RQ_LOCK_QUEUE, detached.id, ShareLock);
		described = !busy;
	}

	detached.entry = NULL;
	if (!described)
		describe(fcinfo, &detached);
}

/* Return rows for the queue that is the first argument, or with NULL for all. */
static Datum
describe_queues(FunctionCallInfo fcinfo, Describe describe)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue figures", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;
	List *ids;

	rq_catalog_enter();
	if (PG_ARGISNULL(0))
		ids = rq_queue_ids();
	else
	{
		RqQueue *queue = rq_access_find_queue(rq_arg_name(fcinfo, 0));

		if (!rq_access_watches(queue))
			rq_access_check_queue(queue, RQ_MAY_MANAGE);
		ids = list_make1_int(queue->id);
	}

	rq_result_set_begin(fcinfo);
	foreach (cell, ids)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue != NULL && rq_access_watches(queue))
			describe_one(fcinfo, queue, describe);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

static void
add_backlog(RqResultRow *row, const RqQueue *queue, TimestampTz now)
{
	int64 counts[RQ_STATES];
	int64 in_workers = 0; /* held by them, of which a few are running */
	int64 running = 0;
	int64 scheduled;
	ListCell *cell;

	rq_stats_counts(queue, counts);
	foreach (cell, rq_pool_holdings())
	{
		RqHolding *holding = lfirst(cell);

		if (holding->queue_id != queue->id)
			continue;
		running += holding->njobs;
		for (int state = 0; RQ_IS_CLAIMABLE(state); state++)
		{
			int64 held = Min(holding->held[state], counts[state]);

			counts[state] -= held;
			in_workers += held;
		}
	}
	running = Min(running, in_workers);
	scheduled = rq_stats_not_yet_due(queue, counts[RQ_TIMED], now);

	rq_add_bigint(row, scheduled);
	rq_add_bigint(row, counts[RQ_READY] + counts[RQ_TIMED] - scheduled +
						   in_workers - running);
	rq_add_bigint(row, counts[RQ_DEFERRED] + counts[RQ_PARKED]);
	rq_add_bigint(row, running + counts[RQ_LEASED]);
	rq_add_bigint(row, counts[RQ_RETRYING]);
	rq_add_bigint(row, counts[RQ_PAUSED]);
	rq_add_bigint(row, counts[RQ_DEAD] + counts[RQ_DEAD_BLOCKING]);
}

static void
add_percentiles(RqResultRow *row, const RqHistogram *histogram)
{
	static const double fractions[] = {0.5, 0.95, 0.99};

	for (size_t i = 0; i < lengthof(fractions); i++)
	{
		int64 duration = rq_histogram_percentile(histogram, fractions[i]);

		rq_add(row, rq_duration_datum(duration), duration >= 0);
	}
}

static void
describe_figures(FunctionCallInfo fcinfo, const RqQueue *queue)
{
	static const RqTotal totals[] = {RQ_TOTAL_ENQUEUED,	 RQ_TOTAL_DONE,
									 RQ_TOTAL_FAILED,	 RQ_TOTAL_DEAD,
									 RQ_TOTAL_CANCELLED, RQ_TOTAL_EXPIRED};
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz oldest = rq_stats_oldest_due(queue, now);
	RqResultRow row = {0};
	RqMeter meter = {0};

	rq_add_string(&row, queue->name);
	add_backlog(&row, queue, now);
	rq_add(&row, rq_duration_datum(oldest <= now ? now - oldest : 0),
		   oldest <= now);

	if (queue->entry != NULL)
	{
		LWLockAcquire(&queue->entry->lock, LW_SHARED);
		meter = queue->entry->meter;
		LWLockRelease(&queue->entry->lock);
		rq_xact_add_totals(queue->entry, meter.totals);
		rq_meter_fade(&meter, now);
	}
	for (size_t i = 0; i < lengthof(totals); i++)
		rq_add_bigint(&row, meter.totals[totals[i]]);
	for (int i = 0; i < 3; i++)
		rq_add(&row, Float8GetDatum(rq_meter_rate(&meter, totals[i], now)),
			   true);
	add_percentiles(&row, &meter.wait);
	add_percentiles(&row, &meter.run);
	rq_add_time(&row, meter.since);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_figures)
{
	return describe_queues(fcinfo, describe_figures);
}

static List *
obstacle(List *obstacles, const char *name, const char *detail)
{
	return lappend(obstacles, list_make2(unconstify(char *, name),
										 unconstify(char *, detail)));
}

static List *
add_limits(List *obstacles, const RqQueue *queue, TimestampTz now)
{
	const RqLimits *limits = &queue->limits;
	int64 counts[RQ_STATES];
	RqRateWindow rate;

	if (limits->max_concurrency > 0)
	{
		rq_stats_counts(queue, counts);
		if (counts[RQ_LEASED] + rq_limits_reserved_elsewhere(queue->entry) >=
			limits->max_concurrency)
			obstacles = obstacle(obstacles, "max_concurrency", NULL);
	}

	LWLockAcquire(&queue->entry->lock, LW_SHARED);
	rate = queue->entry->rate;
	LWLockRelease(&queue->entry->lock);
	if (limits->rate_limit > 0 &&
		rq_rate_next_start(&rate, limits->rate_limit, limits->rate_period,
						   now) > now)
		obstacles = obstacle(obstacles, "rate_limit", NULL);
	return obstacles;
}

static List *
add_hindrances(List *obstacles, const RqQueue *queue)
{
	RqHindrance hindrance =
		queue->entry ? queue->entry->hindrance : RQ_UNHINDERED;
	RqResolution resolution = rq_resolve(queue->handler, queue->acl.owner);

	if (resolution.problem != NULL)
		obstacles = obstacle(obstacles, "bad_handler", resolution.problem);
	if (!rq_run_workers)
		obstacles = obstacle(obstacles, "workers_off",
							 "retry_queue.run_workers is off");
	else if (hindrance == RQ_WORKERS_OFF)
		obstacles = obstacle(
			obstacles, "workers_off",
			"retry_queue.run_workers is off, or the database is a template or read-only");
	else if (hindrance == RQ_CANNOT_CONNECT)
		obstacles =
			obstacle(obstacles, "cannot_connect",
					 "workers cannot run as its owner; see the server log");
	return obstacles;
}

static void
describe_status(FunctionCallInfo fcinfo, const RqQueue *queue)
{
	TimestampTz now = GetCurrentTimestamp();
	List *obstacles = NIL;
	ListCell *cell;

	if (RecoveryInProgress())
		obstacles = obstacle(obstacles, "standby", NULL);
	if (!queue->active)
		obstacles = obstacle(
			obstacles, "inactive",
			"restored from a dump, and inactive until retry_queue.activate()");
	if (queue->paused_until > now)
		obstacles = obstacle(obstacles, "paused", NULL);
	if (queue->entry != NULL)
		obstacles = add_limits(obstacles, queue, now);
	if (!OidIsValid(queue->acl.owner))
		obstacles =
			obstacle(obstacles, "no_owner", "its owner has been dropped");
	else if (queue->handler != NULL)
		obstacles = add_hindrances(obstacles, queue);

	foreach (cell, obstacles ? obstacles : obstacle(NIL, NULL, NULL))
	{
		RqResultRow row = {0};

		rq_add_string(&row, queue->name);
		rq_add_string(&row, linitial(lfirst(cell)));
		rq_add_string(&row, lsecond(lfirst(cell)));
		rq_add_time(&row, queue->entry ? queue->entry->started_at : 0);
		rq_result_set_add(fcinfo, &row);
	}
}

RQ_SQL_FUNCTION(queue_status)
{
	return describe_queues(fcinfo, describe_status);
}
