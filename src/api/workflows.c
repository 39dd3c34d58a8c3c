/*
 * workflows.c
 *		What the steps of a workflow call, and those who wait for one.
 *
 * suspend, checkpoint and outcomes are about the job whose handler calls them, or
 * else about the leased job whose receipt they are given.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "api/access.h"
#include "api/options.h"
#include "api/pull.h"
#include "api/rows.h"
#include "queue/outage.h"
#include "queue/suspend.h"
#include "queue/transition.h"
#include "queue/wait_job.h"
#include "store/edges.h"
#include "store/listing.h"

#define DEFAULT_WAIT (30 * RQ_SECOND)

/* A checkpoint or signal is copied along with its job's row at each change. */
#define MAX_CARRIED (64 * 1024)

static Jsonb *
read_carried(FunctionCallInfo fcinfo, int n)
{
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), MAX_CARRIED);
	return PG_GETARG_JSONB_P(n);
}

RQ_SQL_FUNCTION(suspend)
{
	RqAfter after = rq_arg_after(fcinfo, 0, RQ_IF_FAILED_RUN);
	RqSuspension suspension = {.for_jobs = after.ids != NULL,
							   .signal_name = rq_arg_key(fcinfo, 1),
							   .timeout =
								   rq_arg_duration(fcinfo, 2, RQ_NO_DELAY, 0)};

	rq_access_begin_writing(fcinfo);
	if (PG_ARGISNULL(3))
	{
		RqRun *run = rq_run_current("suspend() without a receipt");

		rq_suspend_prepare(rq_run_single_job(run), &after, &suspension);
		rq_step_suspend(run, suspension);
	}
	else
	{
		RqQueue *queue;
		RqJob *job = rq_arg_leased_job(fcinfo, 3, &queue);

		rq_suspend_prepare(job, &after, &suspension);
		rq_outage_note_successes(queue, &job, 1);
		rq_suspend(queue, job, &suspension);
	}
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(checkpoint)
{
	Jsonb *value;

	rq_arg_require(fcinfo, 0);
	value = read_carried(fcinfo, 0);

	if (PG_ARGISNULL(1))
	{
		RqRun *run = rq_run_current("checkpoint() without a receipt");

		rq_run_single_job(run);
		rq_step_checkpoint(run, value);
	}
	else
	{
		RqQueue *queue;
		RqJob *job;

		rq_access_begin_writing(fcinfo);
		job = rq_arg_leased_job(fcinfo, 1, &queue);
		rq_job_set_checkpoint(job, value);
		rq_put_back(queue, job);
	}
	PG_RETURN_VOID();
}

typedef struct Outcomes
{
	FunctionCallInfo fcinfo;
	RqListing *unfinished;
} Outcomes;

/* A job that was woken early has predecessors that are still in the table. */
static bool
add_outcome(int64 job_id, int64 after_id, const RqEnded *ended, void *arg)
{
	Outcomes *outcomes = arg;
	RqResultRow row = {0};
	RqListed *listed = NULL;

	if (ended == NULL)
	{
		rq_run_peek_job(after_id);
		rq_listing_by_id(outcomes->unfinished, after_id);
		listed = rq_listing_next(outcomes->unfinished);
	}

	rq_add_bigint(&row, after_id);
	if (ended != NULL)
	{
		rq_add_pointer(&row, ended->key);
		rq_add_string(&row, rq_end_name(ended->end));
		rq_add_pointer(&row,
					   ended->result
						   ? DatumGetJsonbP(PointerGetDatum(ended->result))
						   : NULL);
		rq_add_pointer(&row, ended->error);
	}
	else if (listed != NULL)
	{
		rq_add_pointer(&row, rq_job_text(listed->job, RQ_KEY));
		rq_add_string(&row, rq_status_names[listed->status]);
		rq_add_pointer(&row, NULL);
		rq_add_pointer(&row, rq_job_text(listed->job, RQ_LAST_ERROR));
	}
	rq_result_set_add(outcomes->fcinfo, &row);
	return true;
}

RQ_SQL_FUNCTION(outcomes)
{
	Outcomes outcomes = {fcinfo};
	Snapshot snapshot;
	RqJob *job;

	rq_catalog_enter();
	job =
		PG_ARGISNULL(0)
			? rq_run_single_job(rq_run_current("outcomes() without a receipt"))
			: rq_arg_leased_job(fcinfo, 0, NULL);

	rq_result_set_begin(fcinfo);
	snapshot = RegisterSnapshot(rq_fresh_snapshot());
	outcomes.unfinished =
		rq_listing_begin(snapshot, RQ_ANY_STATUS & ~RQ_ANY_OUTCOME);
	rq_edges_list_predecessors(snapshot, job->form->id, add_outcome,
							   &outcomes);
	rq_listing_end(outcomes.unfinished);
	UnregisterSnapshot(snapshot);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(signal)
{
	RqQueue *queue;
	Jsonb *payload;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_ENQUEUE);
	rq_arg_require(fcinfo, 1);
	rq_arg_require(fcinfo, 2);
	payload = PG_ARGISNULL(3) ? DatumGetJsonbP(DirectFunctionCall1(
									jsonb_in, CStringGetDatum("{}")))
							  : read_carried(fcinfo, 3);
	PG_RETURN_INT32(rq_signal(queue, rq_arg_key(fcinfo, 1),
							  rq_arg_key(fcinfo, 2), payload));
}

RQ_SQL_FUNCTION(wait_job)
{
	int64 id = rq_arg_job_id(fcinfo, 0);
	RqReply reply =
		rq_wait_job(id, rq_arg_duration(fcinfo, 1, DEFAULT_WAIT, 0));
	RqResultRow row = {0};

	rq_add_string(&row, reply.state);
	rq_add_pointer(&row, reply.result);
	rq_add_pointer(&row, reply.error);
	return rq_result_datum(fcinfo, &row);
}
