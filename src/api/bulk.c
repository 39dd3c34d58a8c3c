/*
 * bulk.c
 *		Steering many jobs: those that a selection finds in a queue, or those with
 *		given ids.
 *
 * Ids are taken by calls of their own, and are not one more argument of a selection.
 * There, leaving them out would have to mean all jobs, and array_agg of no rows would
 * come too close to that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/rows.h"
#include "api/selection.h"
#include "queue/bulk.h"
#include "queue/json.h"
#include "queue/transition.h"
#include "store/changes.h"

#define UNFINISHED (RQ_ANY_STATUS & ~RQ_ANY_OUTCOME)
#define DEAD RQ_STATUS_BIT(RQ_STATUS_DEAD)
#define PAUSED RQ_STATUS_BIT(RQ_STATUS_PAUSED)
#define RETRYING RQ_STATUS_BIT(RQ_STATUS_RETRYING)

/* The arguments of a selection that come last: tenant, error_pattern and sqlstate. */
#define TRAILING 3

/* One of the functions below, which do something to a queue's jobs and log it. */
typedef int64 (*Action)(RqBulk *bulk);

/* "name" and "value" add a member to the count, unless they are NULL. */
static int64
log_change(const RqBulk *bulk, const char *event, int64 count,
		   const char *name, const char *value)
{
	if (count > 0)
		rq_changes_add(
			&(RqChange){.event = event,
						.object_id = bulk->queue->id,
						.tenant = bulk->selection.tenant,
						.new_value = rq_json_job_count(count, name, value),
						.reason = bulk->reason});
	return count;
}

static int64
redrive(RqBulk *bulk)
{
	return log_change(bulk, "jobs_redriven", rq_bulk_redrive(bulk), NULL,
					  NULL);
}

static int64
retry(RqBulk *bulk)
{
	return log_change(bulk, "jobs_retried", rq_bulk_retry(bulk), NULL, NULL);
}

/* Without a target, the jobs stay in their queue. */
static int64
replay(RqBulk *bulk)
{
	int64 count;

	if (bulk->target == NULL)
		bulk->target = bulk->queue;
	else if (bulk->target->id != bulk->queue->id)
		bulk->target = rq_access_queue(bulk->target->name, RQ_MAY_ENQUEUE);

	count = rq_bulk_replay(bulk);
	rq_log_action(bulk->queue, NULL, "replayed", bulk->reason,
				  psprintf(INT64_FORMAT " jobs into queue \"%s\"", count,
						   bulk->target->name));
	return log_change(bulk, "jobs_replayed", count, "into_queue",
					  bulk->target->name);
}

static int64
purge(RqBulk *bulk)
{
	const char *state =
		rq_status_names[pg_rightmost_one_pos32(bulk->selection.statuses)];
	int64 count = rq_bulk_purge(bulk);

	rq_log_action(bulk->queue, NULL, "purged", bulk->reason,
				  psprintf(INT64_FORMAT " %s jobs", count, state));
	return log_change(bulk, "jobs_purged", count, "state", state);
}

static int64
cancel_each(RqBulk *bulk)
{
	bulk->steer = rq_steer_cancel;
	return log_change(bulk, "jobs_cancelled", rq_bulk_steer(bulk), NULL, NULL);
}

static int64
pause_each(RqBulk *bulk)
{
	bulk->steer = rq_steer_pause;
	return log_change(bulk, "jobs_paused", rq_bulk_steer(bulk), NULL, NULL);
}

static int64
resume_each(RqBulk *bulk)
{
	bulk->steer = rq_steer_resume;
	return log_change(bulk, "jobs_resumed", rq_bulk_steer(bulk), NULL, NULL);
}

/* The right to enqueue there is checked later, since the jobs' own queue needs none. */
static const RqQueue *
read_target(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL
						   : rq_access_find_queue(rq_arg_name(fcinfo, n));
}

static uint32
read_purged_state(FunctionCallInfo fcinfo, int n)
{
	RqStatus status;

	rq_arg_require(fcinfo, n);
	status = rq_arg_keyword(fcinfo, n, rq_status_names, RQ_STATUSES, 0);
	if (status == RQ_STATUS_RUNNING)
		rq_arg_refuse(fcinfo, n,
					  "Stop running jobs with cancel and abort_job.");
	return RQ_STATUS_BIT(status);
}

static void
refuse_null(FunctionCallInfo fcinfo, int first, int count)
{
	for (int n = first; n < first + count; n++)
		if (PG_ARGISNULL(n))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("%s must not be NULL", rq_arg_label(fcinfo, n)),
					errhint("To select without regard to it, leave it out."));
}

/*
 * The queue is the first argument.  The selection is four from "first" on, and the
 * trailing ones, which follow the reason.
 */
static RqBulk
read_selection(FunctionCallInfo fcinfo, int first, uint32 statuses)
{
	int tenant = PG_NARGS() - TRAILING;
	RqBulk bulk = {.selection = rq_selection_of(statuses),
				   .reason = rq_arg_string(fcinfo, tenant - 1)};

	rq_access_begin_writing(fcinfo);
	bulk.queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_MANAGE);
	refuse_null(fcinfo, first, 4);
	refuse_null(fcinfo, tenant, TRAILING);

	rq_arg_period(fcinfo, first, &bulk.selection);
	rq_arg_errors(fcinfo, first + 2, tenant + 1, &bulk.selection);
	bulk.selection.max_jobs = rq_arg_max_jobs(fcinfo, first + 3, 0);
	bulk.selection.tenant = rq_arg_condition(fcinfo, tenant);
	return bulk;
}

RQ_SQL_FUNCTION(redrive)
{
	RqBulk bulk = read_selection(fcinfo, 1, DEAD);

	bulk.spread = rq_arg_duration(fcinfo, 5, 0, 0);
	PG_RETURN_INT64(redrive(&bulk));
}

RQ_SQL_FUNCTION(retry_now)
{
	RqBulk bulk = read_selection(fcinfo, 1, RETRYING);

	bulk.spread = rq_arg_duration(fcinfo, 5, 0, 0);
	PG_RETURN_INT64(retry(&bulk));
}

RQ_SQL_FUNCTION(replay)
{
	RqBulk bulk = read_selection(fcinfo, 1, RQ_STATUS_BIT(RQ_STATUS_DONE));

	bulk.target = read_target(fcinfo, 5);
	PG_RETURN_INT64(replay(&bulk));
}

RQ_SQL_FUNCTION(purge)
{
	RqBulk bulk = read_selection(fcinfo, 2, 0);

	bulk.selection.statuses = read_purged_state(fcinfo, 1);
	PG_RETURN_INT64(purge(&bulk));
}

/* For the calls that take ids.  Their reason is their last argument. */
static RqBulk
begin_by_id(FunctionCallInfo fcinfo, uint32 statuses)
{
	rq_access_begin_writing(fcinfo);
	return (RqBulk){.selection = rq_selection_of(statuses),
					.reason = rq_arg_string(fcinfo, PG_NARGS() - 1)};
}

/* The queue of a job, which the caller must manage; NULL if there is no such job. */
static RqQueue *
queue_of_job(RqScan *by_id, int64 id)
{
	RqJob *job = rq_job_find_with(by_id, id);
	RqPack pack;

	if (job == NULL && rq_history_find(id, &pack))
		job = pack.jobs[0];
	return job ? rq_access_queue_of_job(job, RQ_MAY_MANAGE) : NULL;
}

typedef struct Named
{
	int32 queue_id;
	int64 id;
} Named;

#define ST_SORT sort_by_queue
#define ST_ELEMENT_TYPE Named
#define ST_COMPARE(a, b)                                                      \
	((a)->queue_id != (b)->queue_id                                           \
		 ? (a)->queue_id - (b)->queue_id                                      \
		 : ((a)->id > (b)->id) - ((a)->id < (b)->id))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Find the jobs that exist among these, and sort them.  Returns their number. */
static int
find_named(const int64 *ids, int nids, Named *named)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	int count = 0;
	RqScan by_id;

	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	old = MemoryContextSwitchTo(scratch);
	for (int i = 0; i < nids; i++)
	{
		RqQueue *queue = queue_of_job(&by_id, ids[i]);

		if (queue != NULL)
			named[count++] = (Named){queue->id, ids[i]};
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&by_id);
	MemoryContextDelete(scratch);
	sort_by_queue(named, count);
	return count;
}

/* Do an action to the jobs of the first argument, a queue at a time. */
static Datum
act_on_ids(FunctionCallInfo fcinfo, Action action, RqBulk common)
{
	RqArray given = rq_arg_array(fcinfo, 0);
	int64 *ids =
		palloc_extended(given.length * sizeof(int64), MCXT_ALLOC_HUGE);
	Named *named =
		palloc_extended(given.length * sizeof(Named), MCXT_ALLOC_HUGE);
	int64 total = 0;
	int count = 0;

	rq_arg_require(fcinfo, 0);
	for (int i = 0; i < given.length; i++)
		if (!given.nulls[i])
			ids[count++] = DatumGetInt64(given.values[i]);
	count = find_named(ids, rq_job_ids_sort(ids, count), named);

	for (int next = 0; next < count;)
	{
		RqBulk bulk = common;

		bulk.queue = rq_queue_use(named[next].queue_id);
		bulk.selection.ids = ids;
		while (next < count && named[next].queue_id == bulk.queue->id)
			ids[bulk.selection.nids++] = named[next++].id;
		total += action(&bulk);
	}
	PG_RETURN_INT64(total);
}

RQ_SQL_FUNCTION(bulk_redrive)
{
	RqBulk bulk = begin_by_id(fcinfo, DEAD);

	bulk.spread = rq_arg_duration(fcinfo, 1, 0, 0);
	return act_on_ids(fcinfo, redrive, bulk);
}

RQ_SQL_FUNCTION(bulk_retry)
{
	RqBulk bulk =
		begin_by_id(fcinfo, RETRYING | RQ_STATUS_BIT(RQ_STATUS_SCHEDULED));

	bulk.spread = rq_arg_duration(fcinfo, 1, 0, 0);
	return act_on_ids(fcinfo, retry, bulk);
}

RQ_SQL_FUNCTION(bulk_replay)
{
	RqBulk bulk = begin_by_id(fcinfo, RQ_ANY_OUTCOME);

	bulk.target = read_target(fcinfo, 1);
	return act_on_ids(fcinfo, replay, bulk);
}

RQ_SQL_FUNCTION(bulk_purge)
{
	return act_on_ids(fcinfo, purge,
					  begin_by_id(fcinfo, read_purged_state(fcinfo, 1)));
}

RQ_SQL_FUNCTION(bulk_cancel)
{
	return act_on_ids(fcinfo, cancel_each, begin_by_id(fcinfo, UNFINISHED));
}

RQ_SQL_FUNCTION(bulk_pause)
{
	return act_on_ids(fcinfo, pause_each,
					  begin_by_id(fcinfo, UNFINISHED & ~(DEAD | PAUSED)));
}

RQ_SQL_FUNCTION(bulk_resume)
{
	return act_on_ids(fcinfo, resume_each, begin_by_id(fcinfo, PAUSED));
}

RQ_SQL_FUNCTION(replay_job)
{
	RqBulk bulk = begin_by_id(fcinfo, RQ_ANY_OUTCOME);
	int64 id = rq_arg_job_id(fcinfo, 0);
	RqJob *unfinished = rq_job_find(id);
	RqPack pack;

	if (unfinished != NULL &&
		rq_access_queue_of_job(unfinished, RQ_MAY_MANAGE) != NULL)
		rq_steer_refuse(
			id, rq_status_names[rq_job_status(unfinished)],
			RQ_IS_DEAD(unfinished->form->state)
				? "Run it again with redrive_job."
				: "Only a done, cancelled or expired job can be replayed. To run a waiting one sooner, use reschedule.");
	if (!rq_history_find(id, &pack) ||
		(bulk.queue = rq_access_queue_of_job(pack.jobs[0], RQ_MAY_MANAGE)) ==
			NULL)
		rq_no_such_job(id);

	bulk.selection.ids = &id;
	bulk.selection.nids = 1;
	bulk.payload = rq_arg_payload(fcinfo, 1);
	bulk.target = read_target(fcinfo, 2);
	if (replay(&bulk) == 0)
		rq_no_such_job(id);
	PG_RETURN_INT64(bulk.last_id);
}
