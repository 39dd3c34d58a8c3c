/*
 * requests.c
 *		What is to be done once another transaction lets go of a job or key.
 *
 * A request is a row, so it counts from its maker's commit and survives a
 * crash.  Whoever deletes the row carries it out, or else withdraws it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/timestamp.h"

#include "store/requests.h"
#include "store/write.h"

static ItemPointerData
insert_request(int32 queue_id, RqAction action, int64 job_id, const text *key)
{
	ItemPointerData tid;
	HeapTuple tuple;
	RqRow row;

	rq_row_set(&row, Anum_request_job_id, Int64GetDatum(job_id), true);
	rq_row_set(&row, Anum_request_at,
			   TimestampTzGetDatum(GetCurrentTimestamp()), true);
	rq_row_set(&row, Anum_request_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set(&row, Anum_request_action, Int16GetDatum(action), true);
	rq_row_set_pointer(&row, Anum_request_ordering_key, key);

	tuple = rq_row_form(RQ_TABLE_REQUEST, &row);
	rq_rows_insert(RQ_TABLE_REQUEST, &tuple, 1);
	tid = tuple->t_self;
	heap_freetuple(tuple);
	return tid;
}

/* A review has a key and a job_id of 0, and any other request the opposite. */
void
rq_requests_add(int32 queue_id, RqAction action, int64 job_id, const text *key)
{
	Assert((job_id == 0) == (key != NULL));

	insert_request(queue_id, action, job_id, key);
}

/*
 * Let rq_requests_find_remover see that this transaction removes a job.  A row
 * that is inserted and deleted at once is such a sign, since others take it for
 * an insertion until the transaction ends, and it leaves nothing to tidy.
 */
void
rq_requests_announce_removal(const RqJob *job)
{
	ItemPointerData tid = insert_request(
		job->form->queue_id, RQ_REQUEST_CANCEL, job->form->id, NULL);

	CommandCounterIncrement();
	if (!rq_row_try_delete(RQ_TABLE_REQUEST, &tid))
		elog(ERROR, "could not delete a request about job " INT64_FORMAT,
			 job->form->id);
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
		request->key =
			DatumGetTextPCopy(RQ_COLUMN(row, Anum_request_ordering_key));
	request->tid = scan->tuple->t_self;
	if (scan->tuple_status == RQ_TUPLE_DELETING)
		request->holder = scan->holder;
	return request;
}

/* Begin a scan that takes in these jobs' requests; false if there are none. */
static bool
scan_around(RqScan *scan, RqJob **jobs, int njobs)
{
	if (rq_key_floor(RQ_REQUEST_BY_AGE, jobs[0]->form->queue_id, NULL) ==
		RQ_NEVER)
		return false;

	rq_scan_open(scan, RQ_REQUEST_BY_JOB);
	rq_scan_around_jobs(scan, jobs, njobs);
	return true;
}

/* The committed requests about these jobs of one queue, and our own. */
List *
rq_requests_of_jobs(RqJob **jobs, int njobs)
{
	List *requests = NIL;
	RqScan scan;

	if (!scan_around(&scan, jobs, njobs))
		return NIL;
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

static bool
asks_for(const RqRequest *request, RqAction action)
{
	return request->action == action ||
		   (action == RQ_REQUEST_CANCEL &&
			request->action == RQ_REQUEST_CANCEL_EVEN_DEAD);
}

/* Is there such a request about the job, which nobody is deleting? */
bool
rq_requests_include(RqJob *job, RqAction action)
{
	ListCell *cell;

	foreach (cell, rq_requests_of_jobs(&job, 1))
	{
		const RqRequest *request = lfirst(cell);

		if (asks_for(request, action) &&
			!TransactionIdIsValid(request->holder))
			return true;
	}
	return false;
}

/*
 * Is the job to be cancelled or otherwise removed?  If a request for that has
 * committed, set *committed.  If not, return another open transaction that is
 * making one or is removing the job, or InvalidTransactionId.
 */
TransactionId
rq_requests_find_remover(RqJob *job, bool *committed)
{
	TransactionId remover = InvalidTransactionId;
	RqScan scan;

	*committed = false;
	if (!scan_around(&scan, &job, 1))
		return InvalidTransactionId;
	while (!*committed && rq_scan_next(&scan))
	{
		if (!asks_for(read_request(&scan), RQ_REQUEST_CANCEL))
			continue;
		*committed = scan.tuple_status != RQ_TUPLE_INSERTING;
		remover = *committed ? InvalidTransactionId : scan.holder;
	}
	rq_scan_close(&scan);
	return remover;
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
