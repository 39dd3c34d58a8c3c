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
#include "api/queue_status.h"
#include "api/rows.h"
#include "handler/resolve.h"
#include "queue/admission.h"
#include "queue/stats.h"
#include "shared/queue_locks.h"
#include "shared/pool.h"
#include "shared/settings.h"

/* What one call may read of queues that the keeper has yet to count. */
#define MAX_ROWS_COUNTED 40000

/* Where shared memory knows nothing of a queue, it is passed with no entry. */
void
rq_describe_queue(FunctionCallInfo fcinfo, const RqQueue *queue,
				  RqDescribe describe, void *arg)
{
	RqQueue detached = *queue;
	bool described = false;

	/*
	 * Monitoring should not wait for a drop_queue, so the lock is only tried.
	 * It is released at once, or thousands of queues would fill the lock table.
	 */
	if (!RecoveryInProgress() && queue->active)
	{
		bool busy;

		if ((queue = rq_queue_try_use(detached.id, &busy)) != NULL)
			describe(fcinfo, queue, arg);
		if (!busy)
			rq_queue_unlock_use(detached.id);
		described = !busy;
	}

	detached.entry = NULL;
	if (!described)
		describe(fcinfo, &detached, arg);
}

/* Call "describe" for the queue that is the first argument, or with NULL for all. */
void
rq_visit_queues(FunctionCallInfo fcinfo, RqDescribe describe, void *arg)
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
			rq_access_check_queue(queue, RQ_MAY_READ);
		ids = list_make1_int(queue->id);
	}

	foreach (cell, ids)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue != NULL && rq_access_watches(queue))
			rq_describe_queue(fcinfo, queue, describe, arg);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
}

/* The same, for a function that returns the rows which "describe" adds. */
Datum
rq_describe_queues(FunctionCallInfo fcinfo, RqDescribe describe)
{
	rq_result_set_begin(fcinfo);
	rq_visit_queues(fcinfo, describe, NULL);
	PG_RETURN_VOID();
}

void
rq_add_percentiles(RqResultRow *row, const RqHistogram *histogram)
{
	static const double fractions[] = {0.5, 0.95, 0.99};

	for (size_t i = 0; i < lengthof(fractions); i++)
	{
		int64 duration = rq_histogram_percentile(histogram, fractions[i]);

		rq_add(row, rq_duration_datum(duration), duration >= 0);
	}
}

/* The order of the columns. */
static const RqTotal shown_totals[] = {RQ_TOTAL_ENQUEUED,  RQ_TOTAL_DONE,
									   RQ_TOTAL_FAILED,	   RQ_TOTAL_DEAD,
									   RQ_TOTAL_CANCELLED, RQ_TOTAL_EXPIRED};

void
rq_add_totals(RqResultRow *row, const int64 *totals)
{
	for (size_t i = 0; i < lengthof(shown_totals); i++)
		rq_add_bigint(row, totals[shown_totals[i]]);
}

static void
describe_figures(FunctionCallInfo fcinfo, const RqQueue *queue,
				 void *allowance)
{
	TimestampTz now = GetCurrentTimestamp();
	RqBacklog backlog;
	bool counted = rq_stats_backlog(queue, now, allowance, &backlog);
	bool has_due = backlog.oldest_due != RQ_NEVER;
	RqMeter meter = rq_stats_meter(queue, now);
	RqResultRow row = {0};

	rq_add_string(&row, queue->name);
	for (RqStatus status = RQ_STATUS_SCHEDULED; status <= RQ_STATUS_DEAD;
		 status++)
		rq_add(&row, Int64GetDatum(backlog.jobs[status]), counted);
	rq_add(&row, rq_duration_datum(has_due ? now - backlog.oldest_due : 0),
		   has_due);

	rq_add_totals(&row, meter.totals);
	for (int i = 0; i < 3; i++)
		rq_add(&row,
			   Float8GetDatum(rq_meter_rate(&meter, shown_totals[i], now)),
			   true);
	rq_add_percentiles(&row, &meter.wait);
	rq_add_percentiles(&row, &meter.run);
	rq_add_time(&row, meter.since);
	rq_add(&row, Int64GetDatum(backlog.jobs[RQ_STATUS_SUSPENDED]), counted);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_figures)
{
	int64 allowance = MAX_ROWS_COUNTED;

	rq_result_set_begin(fcinfo);
	rq_visit_queues(fcinfo, describe_figures, &allowance);
	PG_RETURN_VOID();
}

static void
describe_age(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz oldest = rq_stats_oldest_due(queue, now);
	RqResultRow row = {0};

	if (oldest > now)
		return;
	rq_add_string(&row, queue->name);
	rq_add(&row, rq_duration_datum(now - oldest), true);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_ages)
{
	return rq_describe_queues(fcinfo, describe_age);
}

static List *
obstacle(List *obstacles, const char *name, const char *detail)
{
	return lappend(obstacles, list_make2(unconstify(char *, name),
										 unconstify(char *, detail)));
}

/* Why the queue's gate is shut, if it is.  explain.sql words each name. */
static List *
add_gate(List *obstacles, const RqQueue *queue)
{
	static const struct
	{
		const char *name;
		const char *detail;
	} reasons[RQ_BLOCK_REASONS] = {
		[RQ_BLOCK_INACTIVE] =
			{"inactive",
			 "came by a dump or replication, and is inactive until retry_queue.activate()"},
		[RQ_BLOCK_PAUSED] = {"paused"},
		[RQ_BLOCK_CONCURRENCY] = {"max_concurrency"},
		[RQ_BLOCK_RATE] = {"rate_limit"},
		[RQ_BLOCK_THROTTLED] = {"throttled"},
		[RQ_BLOCK_TURNS] = {NULL}, /* a turn lasts only milliseconds */
		[RQ_BLOCK_WORKER_SHARE] = {"worker_share"},
	};
	RqGate gate = rq_admission_gate(queue);

	/* Workers often put a queue aside for a moment, which needs no explaining. */
	if (gate.reasons != 1U << RQ_BLOCK_THROTTLED ||
		gate.until <= GetCurrentTimestamp() + RQ_SECOND)
		gate.reasons &= ~(1U << RQ_BLOCK_THROTTLED);

	for (RqBlockReason reason = 0; reason < RQ_BLOCK_REASONS; reason++)
		if (rq_gate_has_reason(gate, reason) && reasons[reason].name != NULL)
			obstacles = obstacle(obstacles, reasons[reason].name,
								 reasons[reason].detail);
	return obstacles;
}

/* Why no worker would run the queue's jobs, even with the gate open. */
static List *
add_worker_obstacles(List *obstacles, const RqQueue *queue,
					 RqLaunchStatus status)
{
	RqResolution resolution = rq_resolve(queue->handler, queue->acl.owner);

	if (resolution.problem != NULL)
		obstacles = obstacle(obstacles, "bad_handler", resolution.problem);
	if (!rq_run_workers)
		obstacles = obstacle(obstacles, "workers_off",
							 "retry_queue.run_workers is off");
	else if (status == RQ_LAUNCH_WORKERS_OFF)
		obstacles = obstacle(
			obstacles, "workers_off",
			"retry_queue.run_workers is off, or the database is a template or read-only");
	else if (status == RQ_LAUNCH_CANNOT_CONNECT)
		obstacles =
			obstacle(obstacles, "cannot_connect",
					 "workers cannot run as its owner; see the server log");
	return obstacles;
}

static void
describe_status(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	RqEntryInfo info =
		queue->entry ? rq_entry_info(queue->entry) : (RqEntryInfo){0};
	List *obstacles = NIL;
	ListCell *cell;

	if (RecoveryInProgress())
		obstacles = obstacle(obstacles, "standby", NULL);
	obstacles = add_gate(obstacles, queue);
	if (!OidIsValid(queue->acl.owner))
		obstacles =
			obstacle(obstacles, "no_owner", "its owner has been dropped");
	else if (queue->handler != NULL)
		obstacles = add_worker_obstacles(obstacles, queue, info.launch_status);

	foreach (cell, obstacles ? obstacles : obstacle(NIL, NULL, NULL))
	{
		RqResultRow row = {0};

		rq_add_string(&row, queue->name);
		rq_add_string(&row, linitial(lfirst(cell)));
		rq_add_string(&row, lsecond(lfirst(cell)));
		rq_add_time(&row, info.started_at);
		rq_result_set_add(fcinfo, &row);
	}
}

RQ_SQL_FUNCTION(queue_status)
{
	return rq_describe_queues(fcinfo, describe_status);
}
