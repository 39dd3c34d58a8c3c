/*
 * signals.c
 *		Signals that have been sent to a job, and have not woken it yet.
 *
 * A sender only inserts, so it waits for no running job.  A signal's id comes from
 * the jobs' sequence, and gives the order in which those of one name are used.
 * The copies that one call sends to several jobs have the same id, and last_job_id
 * is the newest of those jobs.  Only a transaction that holds the job, or finds it
 * gone or superseded, deletes its signals.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "store/per_job.h"
#include "store/signals.h"
#include "store/write.h"

typedef struct Move
{
	int64 to;
	bool any;
} Move;

void
rq_signals_add(int32 queue_id, int64 job_id, const text *name, RqSignal signal,
			   int64 last_job_id)
{
	RqRow row;

	rq_row_set(&row, Anum_job_signal_job_id, Int64GetDatum(job_id), true);
	rq_row_set(&row, Anum_job_signal_id, Int64GetDatum(signal.id), true);
	rq_row_set(&row, Anum_job_signal_last_job_id, Int64GetDatum(last_job_id),
			   true);
	rq_row_set(&row, Anum_job_signal_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set_pointer(&row, Anum_job_signal_signal_name, name);
	rq_row_set_pointer(&row, Anum_job_signal_payload, signal.payload);
	rq_row_insert(RQ_TABLE_SIGNAL, &row);
}

/* Add a signal that another job has, unless this one has a copy of its own. */
static void
pass_on(int32 queue_id, int64 job_id, const text *name, RqSignal signal)
{
	RqScan scan;
	bool has_copy;

	rq_scan_open(&scan, RQ_SIGNAL_BY_NAME);
	rq_scan_equal(&scan, 1, Int64GetDatum(job_id));
	rq_scan_equal(&scan, 2, PointerGetDatum(name));
	rq_scan_equal(&scan, 3, Int64GetDatum(signal.id));
	has_copy = rq_scan_next(&scan);
	rq_scan_close(&scan);

	if (!has_copy)
		rq_signals_add(queue_id, job_id, name, signal, job_id);
}

/*
 * If a signal has woken a held job, and no run has used it up, give it to the job
 * with this id.  Returns whether there was one.
 */
bool
rq_signal_give_back(const RqJob *job, int64 to)
{
	if (rq_job_woken_by(job) != RQ_WOKEN_BY_SIGNAL)
		return false;
	pass_on(job->form->queue_id, to, rq_job_signal_name(job),
			rq_job_signal(job));
	return true;
}

static Datum
column(const RqScan *scan, int attnum)
{
	bool isnull;

	return rq_scan_column(scan, attnum, &isnull);
}

static RqSignal
signal_at(const RqScan *scan)
{
	return (RqSignal){
		DatumGetInt64(column(scan, Anum_job_signal_id)),
		DatumGetJsonbPCopy(column(scan, Anum_job_signal_payload))};
}

static void
move_signal(const RqScan *scan, int number, void *arg)
{
	Move *move = arg;
	RqSignal signal;

	if (scan->tuple_status != RQ_TUPLE_LIVE)
		return;
	signal = signal_at(scan);
	pass_on(DatumGetInt32(column(scan, Anum_job_signal_queue_id)), move->to,
			DatumGetTextPP(column(scan, Anum_job_signal_signal_name)), signal);
	pfree(signal.payload);
	move->any |= rq_scan_try_delete(scan);
}

/* Give a held job's signals to another of its queue, once each.  False if it has none. */
bool
rq_signals_move(RqJob *job, int64 to)
{
	Move move = {to, rq_signal_give_back(job, to)};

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

/* Delete the signal that a scan is at, and return it. */
RqSignal
rq_signal_use_up(const RqScan *scan)
{
	RqSignal signal = signal_at(scan);

	if (!rq_scan_try_delete(scan))
		elog(ERROR, "could not delete a signal of a job that is held");
	return signal;
}

/*
 * Delete the signals of a job that will not run.  Those whose sender did not see its
 * heir, if it has one, go to the heir, and *moved is set.
 * Returns false if another transaction is at work on any.
 */
bool
rq_signals_try_move_late(int32 queue_id, int64 job_id, int64 heir_id,
						 bool *moved)
{
	Move move = {heir_id};
	bool cleared = true;
	RqScan scan;

	rq_scan_open(&scan, RQ_SIGNAL_BY_JOB);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2, Int64GetDatum(job_id));
	while (rq_scan_next(&scan))
	{
		if (scan.tuple_status != RQ_TUPLE_LIVE)
			cleared = false;
		else if (DatumGetInt64(column(&scan, Anum_job_signal_last_job_id)) <
				 heir_id)
			move_signal(&scan, 0, &move);
		else
			cleared &= rq_scan_try_delete(&scan);
	}
	rq_scan_close(&scan);
	*moved = move.any;
	return cleared;
}
