/*
 * job_row.c
 *		A job as a row of the view "jobs".
 */
#include "postgres.h"

#include "api/job_row.h"
#include "api/jobs_plan.h"
#include "queue/settle.h"

/* The row must be empty. */
void
rq_add_job(RqResultRow *row, const RqQueue *queue, const RqListed *listed,
		   int with)
{
	const RqJob *job = listed->job;

	rq_add_bigint(row, job->form->id);
	rq_add_string(row, queue->name);
	rq_add_string(row, rq_status_names[listed->status]);
	rq_add_int(row, job->form->priority);
	rq_add_int(row, job->form->attempts);
	rq_add_int(row, rq_settle_max_attempts(queue, job));
	rq_add(row, TimestampTzGetDatum(job->form->run_at), true);
	rq_add(row, TimestampTzGetDatum(job->form->enqueued_at), true);
	rq_add(row, TimestampTzGetDatum(job->form->updated_at), true);
	rq_add_time(row, listed->finished_at);
	for (RqJobText which = RQ_KEY; which <= RQ_RESOURCE; which++)
		rq_add_pointer(row, rq_job_text(job, which));
	rq_add_pointer(row, (with & RQ_WITH_PAYLOAD) ? rq_job_payload(job) : NULL);
	rq_add_pointer(row, (with & RQ_WITH_HEADERS) ? rq_job_headers(job) : NULL);
	rq_add_pointer(row, (with & RQ_WITH_OUTPUT) ? listed->result : NULL);
	for (RqJobText which = RQ_LAST_ERROR; which < RQ_JOB_TEXTS; which++)
		rq_add_pointer(row, rq_job_text(job, which));
	rq_add_pointer(row,
				   (with & RQ_WITH_OUTPUT) ? rq_job_checkpoint(job) : NULL);
	rq_add_time(row, listed->attempt.started_at);
	rq_add_pointer(row, listed->attempt.by);
	Assert(row->count == RQ_JOBS_COLUMNS);
}
