/*
 * requests.c
 *		What is to be done once another transaction lets go of a job.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/timestamp.h"

#include "store/requests.h"
#include "store/write.h"

/* A review has an ordering key and a job_id of 0. */
void
rq_requests_add(int32 queue_id, RqAction action, int64 job_id,
				const text *ordering_key)
{
	RqRow row;

	rq_row_set(&row, Anum_request_job_id, Int64GetDatum(job_id), true);
	rq_row_set(&row, Anum_request_at,
			   TimestampTzGetDatum(GetCurrentTimestamp()), true);
	rq_row_set(&row, Anum_request_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set(&row, Anum_request_action, Int16GetDatum(action), true);
	rq_row_set_pointer(&row, Anum_request_ordering_key, ordering_key);
	rq_row_insert(RQ_TABLE_REQUEST, &row);
}

static RqRequest *
read_request(const RqScan *scan)
{
	RqRequest *request = palloc0(sizeof(RqRequest));
	RqRow row;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_REQUEST), row.values,
					  row.nulls);
	request->action = DatumGetInt16(RQ_COLUMN(row, Anum_request_action));
	request->job_id = DatumGetInt64(RQ_COLUMN(row, Anum_request_job_id));
	request->at = DatumGetTimestampTz(RQ_COLUMN(row, Anum_request_at));
	if (!RQ_IS_NULL(row, Anum_request_ordering_key))
		request->ordering_key =
			DatumGetTextPCopy(RQ_COLUMN(row, Anum_request_ordering_key));
	request->tid = scan->tuple->t_self;
	if (scan->tuple_status == RQ_TUPLE_DELETING)
		request->holder = scan->holder;
	return request;
}

/* The committed requests about these jobs of one queue, and our own. */
List *
rq_requests_of_jobs(RqJob **jobs, int njobs)
{
	List *requests = NIL;
	RqScan scan;

	if (rq_key_floor(RQ_REQUEST_BY_AGE, jobs[0]->form->queue_id, NULL) ==
		RQ_NEVER)
		return NIL;

	rq_scan_open(&scan, RQ_REQUEST_BY_JOB);
	rq_scan_around_jobs(&scan, jobs, njobs);
	while (rq_scan_next(&scan))
	{
		RqRequest *request;

		if (scan.tuple_status == RQ_TUPLE_INSERTING)
			continue;
		request = read_request(&scan);
		if (rq_jobs_search(jobs, njobs, request->job_id) >= 0)
			requests = lappend(requests, request);
	}
	rq_scan_close(&scan);
	return requests;
}

/* Is there such a request about the job, which nobody is withdrawing? */
bool
rq_requests_include(RqJob *job, RqAction action)
{
	ListCell *cell;

	foreach (cell, rq_requests_of_jobs(&job, 1))
	{
		const RqRequest *request = lfirst(cell);

		if (request->action == action &&
			!TransactionIdIsValid(request->holder))
			return true;
	}
	return false;
}

/* The committed requests about a queue's jobs and keys, and our own. */
List *
rq_requests_of_queue(int32 queue_id)
{
	List *requests = NIL;
	RqScan scan;

	rq_scan_open(&scan, RQ_REQUEST_BY_AGE);
	rq_scan_from_floor(&scan, queue_id, NULL);
	while (rq_scan_next(&scan))
		if (scan.tuple_status != RQ_TUPLE_INSERTING)
			requests = lappend(requests, read_request(&scan));
	rq_scan_close(&scan);
	return requests;
}

bool
rq_requests_try_delete(RqRequest *request)
{
	return rq_row_try_delete(RQ_TABLE_REQUEST, &request->tid);
}
