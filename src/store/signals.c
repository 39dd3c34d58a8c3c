/*
 * signals.c
 *		Signals that have been sent to a job, and have not woken it yet.
 *
 * A sender only inserts, so it waits for no running job.  A signal's id comes from
 * the jobs' sequence, and gives the order in which those of one name are used.
 * Only a transaction that holds the job, or finds it gone, deletes its signals.
 */
#include "postgres.h"

#include "store/per_job.h"
#include "store/signals.h"
#include "store/write.h"

void
rq_signals_add(int32 queue_id, int64 job_id, const text *name,
			   const Jsonb *payload)
{
	RqRow row;

	rq_row_set(&row, Anum_job_signal_job_id, Int64GetDatum(job_id), true);
	rq_row_set(&row, Anum_job_signal_id, Int64GetDatum(rq_job_next_id()),
			   true);
	rq_row_set(&row, Anum_job_signal_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set_pointer(&row, Anum_job_signal_signal_name, name);
	rq_row_set_pointer(&row, Anum_job_signal_payload, payload);
	rq_row_insert(RQ_TABLE_SIGNAL, &row);
}

/*
 * Step an open scan of RQ_SIGNAL_BY_NAME to a job's oldest signal of that name.
 * *uncommitted tells whether it passed one that another transaction is at work on.
 */
bool
rq_signals_seek(RqScan *scan, int64 job_id, const text *name,
				bool *uncommitted)
{
	*uncommitted = false;
	rq_scan_from_floor(scan, job_id, name);
	while (rq_scan_next(scan))
	{
		if (scan->tuple_status == RQ_TUPLE_LIVE)
			return true;
		*uncommitted = true;
	}
	return false;
}

/* Delete the signal that a scan is at, and return its payload. */
Jsonb *
rq_signal_use_up(const RqScan *scan)
{
	bool isnull;
	Jsonb *payload = DatumGetJsonbPCopy(
		rq_scan_column(scan, Anum_job_signal_payload, &isnull));

	if (!rq_scan_try_delete(scan))
		elog(ERROR, "could not delete a signal of a job that is held");
	return payload;
}

/* Delete a job's signals.  False if another transaction is at work on any. */
bool
rq_signals_try_delete(int32 queue_id, int64 job_id)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_SIGNAL_BY_JOB);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2, Int64GetDatum(job_id));
	return rq_scan_delete_all(&scan);
}
