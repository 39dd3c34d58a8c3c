/*
 * signals.c
 *		Signals that have been sent to a job, and have not woken it yet.
 *
 * A sender only inserts, so it waits for no running job.  A signal's id comes from
 * the jobs' sequence, and gives the order in which those of one name are used.
 * The copies that one call sends to several jobs have the same id.
 * Only a transaction that holds the job, or finds it gone, deletes its signals.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/fmgrprotos.h"

#include "store/per_job.h"
#include "store/signals.h"
#include "store/write.h"

typedef struct Move
{
	int64 to;
	bool any;
} Move;

void
rq_signals_add(int32 queue_id, int64 job_id, int64 id, const text *name,
			   const Jsonb *payload)
{
	RqRow row;

	rq_row_set(&row, Anum_job_signal_job_id, Int64GetDatum(job_id), true);
	rq_row_set(&row, Anum_job_signal_id, Int64GetDatum(id), true);
	rq_row_set(&row, Anum_job_signal_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set_pointer(&row, Anum_job_signal_signal_name, name);
	rq_row_set_pointer(&row, Anum_job_signal_payload, payload);
	rq_row_insert(RQ_TABLE_SIGNAL, &row);
}

/*
 * If a signal has woken a held job, and no run has used it up, give it to the job
 * with this id as its oldest.  Returns whether there was one.
 */
bool
rq_signal_give_back(const RqJob *job, int64 to)
{
	if (rq_job_woken_by(job) != RQ_WOKEN_BY_SIGNAL)
		return false;
	rq_signals_add(job->form->queue_id, to, job->form->id,
				   rq_job_signal_name(job), rq_job_signal(job));
	return true;
}

static Datum
column(const RqScan *scan, int attnum)
{
	bool isnull;

	return rq_scan_column(scan, attnum, &isnull);
}

static void
scan_by_name(RqScan *scan, int64 job_id, Datum name)
{
	rq_scan_open(scan, RQ_SIGNAL_BY_NAME);
	rq_scan_equal(scan, 1, Int64GetDatum(job_id));
	rq_scan_equal(scan, 2, name);
}

/* Has this job a copy of the signal that a scan is at? */
static bool
has_copy(int64 job_id, const RqScan *signal)
{
	RqScan scan;
	bool found;

	scan_by_name(&scan, job_id, column(signal, Anum_job_signal_signal_name));
	rq_scan_equal(&scan, 3, column(signal, Anum_job_signal_id));
	found = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return found;
}

/*
 * Has the heir a copy of the signal that woke a job?  Its id is gone, so that is one
 * with the same contents, of which the job no longer has its own.
 */
static bool
has_copy_of_waking(int64 heir_id, const RqJob *job)
{
	bool found = false;
	RqScan scan;

	if (rq_job_woken_by(job) != RQ_WOKEN_BY_SIGNAL)
		return false;
	scan_by_name(&scan, heir_id, PointerGetDatum(rq_job_signal_name(job)));
	while (!found && rq_scan_next(&scan))
		found = DatumGetBool(DirectFunctionCall2(
					jsonb_eq, column(&scan, Anum_job_signal_payload),
					JsonbPGetDatum(rq_job_signal(job)))) &&
				!has_copy(job->form->id, &scan);
	rq_scan_close(&scan);
	return found;
}

static void
move_signal(const RqScan *scan, int number, void *arg)
{
	Move *move = arg;
	RqRow row;

	if (scan->tuple_status != RQ_TUPLE_LIVE)
		return;
	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_SIGNAL), row.values,
					  row.nulls);
	rq_row_set(&row, Anum_job_signal_job_id, Int64GetDatum(move->to), true);
	if (!has_copy(move->to, scan))
		rq_row_insert(RQ_TABLE_SIGNAL, &row);
	move->any |= rq_scan_try_delete(scan);
}

/* Give a held job's signals to another of its queue, once each.  False if it has none. */
bool
rq_signals_move(RqJob *job, int64 to)
{
	Move move = {to,
				 !has_copy_of_waking(to, job) && rq_signal_give_back(job, to)};

	rq_visit_rows_of_jobs(RQ_SIGNAL_BY_JOB, &job, 1, move_signal, &move);
	return move.any;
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
	Jsonb *payload = DatumGetJsonbPCopy(column(scan, Anum_job_signal_payload));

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
