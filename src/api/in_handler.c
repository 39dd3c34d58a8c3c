/*
 * in_handler.c
 *		What a handler can ask and say about its job.
 */
#include "postgres.h"

#include "api/args.h"
#include "api/rows.h"
#include "handler/step.h"
#include "policy/errclass.h"
#include "queue/settle.h"

#define TENANT_COLUMN 16 /* of the type running_job, counting from 0 */

static void
describe(RqResultRow *row, const RqRun *run, const RqJob *job)
{
	const RqQueue *queue = run->queue;

	rq_add_bigint(row, job->form->id);
	rq_add_string(row, queue->name);
	rq_add_int(row, job->form->attempts + run->uncharged_attempts + 1);
	rq_add_int(row, rq_settle_max_attempts(queue, job));
	rq_add_int(row, job->form->priority);
	rq_add(row, TimestampTzGetDatum(job->form->run_at), true);
	rq_add(row, TimestampTzGetDatum(job->form->enqueued_at), true);
	for (RqJobText which = RQ_KEY; which <= RQ_RESOURCE; which++)
		rq_add_pointer(row, rq_job_text(job, which));
	rq_add_pointer(row, rq_job_payload(job));
	rq_add_pointer(row, rq_job_headers(job));
	rq_add_pointer(row, rq_job_text(job, RQ_LAST_ERROR));
	rq_add_pointer(row, rq_job_text(job, RQ_TENANT));
	rq_add_pointer(row, run->step && run->step->checkpoint
							? run->step->checkpoint
							: rq_job_checkpoint(job));
	rq_add_string(row, rq_woken_by_name(rq_job_woken_by(job)));
	rq_add_pointer(row, rq_job_signal(job).payload);
}

/* In a call for several jobs, only the queue and the tenant are known. */
RQ_SQL_FUNCTION(current_job)
{
	RqRun *run = rq_run_current("current_job()");
	RqResultRow row = {0};

	if (run->count == 1)
		describe(&row, run, run->jobs[run->first]);
	else
	{
		rq_add_id(&row, 0);
		rq_add_string(&row, run->queue->name);
		while (row.count < TENANT_COLUMN)
			rq_add_pointer(&row, NULL);
		rq_add_pointer(&row, rq_run_tenant());
	}
	return rq_result_datum(fcinfo, &row);
}

RQ_SQL_FUNCTION(current_jobs)
{
	RqRun *run = rq_run_current("current_jobs()");

	rq_result_set_begin(fcinfo);
	for (int i = 0; i < run->count; i++)
	{
		RqResultRow row = {0};

		describe(&row, run, run->jobs[run->first + i]);
		rq_result_set_add(fcinfo, &row);
	}
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(give_up)
{
	RqRun *run = rq_run_current("give_up()");
	char *reason = rq_arg_string(fcinfo, 0);
	RqFailure failure = rq_failure(RQ_SQLSTATE_GIVE_UP,
								   reason ? reason : "the handler gave up");

	failure.final = true;
	rq_run_verdict(run, failure);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(retry_in)
{
	RqRun *run = rq_run_current("retry_in()");
	char *reason = rq_arg_string(fcinfo, 1);
	RqFailure failure =
		rq_failure(RQ_SQLSTATE_RETRY_IN,
				   reason ? reason : "the handler asked for a retry");

	rq_arg_require(fcinfo, 0);
	failure.delay = rq_arg_duration(fcinfo, 0, 0, 0);
	failure.pause_queue = rq_arg_bool(fcinfo, 2, false);
	failure.pause_tenant = rq_arg_bool(fcinfo, 3, false);
	rq_run_verdict(run, failure);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(snooze)
{
	RqRun *run = rq_run_current("snooze()");

	rq_arg_require(fcinfo, 0);
	run->snooze = rq_arg_duration(fcinfo, 0, 0, 0);
	rq_run_single_job(run);
	PG_RETURN_VOID();
}
