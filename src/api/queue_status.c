/*
 * queue_status.c
 *		The figures of queues, and what keeps them from running jobs.
 *
 * All of this works on a standby too.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/queue_status.h"
#include "api/rows.h"
#include "handler/resolve.h"
#include "queue/admission.h"
#include "queue/stats.h"
#include "shared/figures.h"
#include "shared/queue_locks.h"
#include "shared/pool.h"
#include "shared/settings.h"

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

/* Return rows for the queue that is the first argument, or with NULL for all. */
Datum
rq_describe_queues(FunctionCallInfo fcinfo, RqDescribe describe)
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

	rq_result_set_begin(fcinfo);
	foreach (cell, ids)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue != NULL && rq_access_watches(queue))
			rq_describe_queue(fcinfo, queue, describe, NULL);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

/* Add the number of jobs in each status up to "dead", and return those suspended. */
static int64
add_backlog(RqResultRow *row, const RqQueue *queue, TimestampTz now)
{
	int64 counts[RQ_STATES];
	int64 shown[RQ_STATUSES] = {0};
	int64 claimed = 0; /* by workers, which run only some of them at a time */
	int64 running = 0;
	ListCell *cell;

	/* Until a worker commits, its jobs are counted in their former states. */
	rq_stats_counts(queue, counts);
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
	shown[RQ_STATUS_SCHEDULED] =
		rq_stats_not_yet_due(queue, counts[RQ_TIMED], now);
	shown[RQ_STATUS_READY] += claimed - running - shown[RQ_STATUS_SCHEDULED];
	shown[RQ_STATUS_RUNNING] += running;

	for (RqStatus status = RQ_STATUS_SCHEDULED; status <= RQ_STATUS_DEAD;
		 status++)
		rq_add_bigint(row, shown[status]);
	return shown[RQ_STATUS_SUSPENDED];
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
describe_figures(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	static const RqTotal totals[] = {RQ_TOTAL_ENQUEUED,	 RQ_TOTAL_DONE,
									 RQ_TOTAL_FAILED,	 RQ_TOTAL_DEAD,
									 RQ_TOTAL_CANCELLED, RQ_TOTAL_EXPIRED};
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz oldest = rq_stats_oldest_due(queue, now);
	RqResultRow row = {0};
	RqMeter meter = {0};
	int64 suspended;

	rq_add_string(&row, queue->name);
	suspended = add_backlog(&row, queue, now);
	rq_add(&row, rq_duration_datum(oldest <= now ? now - oldest : 0),
		   oldest <= now);

	if (queue->entry != NULL)
		meter = rq_figures_read(queue->entry, now);
	for (size_t i = 0; i < lengthof(totals); i++)
		rq_add_bigint(&row, meter.totals[totals[i]]);
	for (int i = 0; i < 3; i++)
		rq_add(&row, Float8GetDatum(rq_meter_rate(&meter, totals[i], now)),
			   true);
	add_percentiles(&row, &meter.wait);
	add_percentiles(&row, &meter.run);
	rq_add_time(&row, meter.since);
	rq_add_bigint(&row, suspended);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_figures)
{
	return rq_describe_queues(fcinfo, describe_figures);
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
