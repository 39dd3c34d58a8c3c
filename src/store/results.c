/*
 * results.c
 *		Results that many finished jobs share.
 *
 * One call of a batch handler can give a large result to a thousand jobs, which
 * may each have a row of history.  That result is stored once, in the table
 * "result", and those rows carry its id.
 *
 * There is no count of references.  The rows that refer to a result have its
 * queue and time of finishing, so one index range tells whether any is left.  A
 * row that an open transaction is deleting or inserting counts as there, so a
 * result is never removed too early.  Two transactions that each delete some of
 * the last rows both leave it, and it goes when history is pruned up to its time.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/timestamp.h"

#include "store/results.h"
#include "store/scan.h"
#include "store/write.h"

void
rq_results_add(RqResultKey key, const Jsonb *value)
{
	RqRow row;

	rq_row_set(&row, Anum_result_id, Int64GetDatum(key.id), true);
	rq_row_set(&row, Anum_result_finished_at,
			   TimestampTzGetDatum(key.finished_at), true);
	rq_row_set(&row, Anum_result_queue_id, Int32GetDatum(key.queue_id), true);
	rq_row_set_pointer(&row, Anum_result_value, value);
	rq_row_insert(RQ_TABLE_RESULT, &row);
}

/*
 * The value is left toasted, so that listing the jobs reads it only if the query
 * uses it.  It can be detoasted for as long as the snapshot is held.  NULL means
 * that a restore has not loaded it yet.
 */
Jsonb *
rq_results_find(RqResultKey key, Snapshot snapshot)
{
	Datum value = 0;
	RqScan scan;
	bool isnull;

	rq_scan_open_visible(&scan, RQ_RESULT_BY_AGE, snapshot);
	rq_scan_equal(&scan, 1, Int32GetDatum(key.queue_id));
	rq_scan_equal(&scan, 2, TimestampTzGetDatum(key.finished_at));
	rq_scan_equal(&scan, 3, Int64GetDatum(key.id));
	if (rq_scan_next(&scan))
		value = datumCopy(rq_scan_column(&scan, Anum_result_value, &isnull),
						  false, -1);
	rq_scan_close(&scan);
	return (Jsonb *) DatumGetPointer(value);
}

/* Does any row of history refer to the result that this scan is at? */
static bool
is_used(const RqScan *result, int32 queue_id)
{
	bool isnull;
	int64 id = DatumGetInt64(rq_scan_column(result, Anum_result_id, &isnull));
	bool used = false;
	RqScan scan;

	rq_scan_open(&scan, RQ_HISTORY_BY_AGE);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2,
				  rq_scan_column(result, Anum_result_finished_at, &isnull));
	while (!used && rq_scan_next(&scan))
	{
		Datum other = rq_scan_column(&scan, Anum_history_result_id, &isnull);

		used = !isnull && DatumGetInt64(other) == id;
	}
	rq_scan_close(&scan);
	return used;
}

/* Remove the results between two times, both included, that no job has. */
void
rq_results_remove_unused(int32 queue_id, TimestampTz since, TimestampTz until)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_RESULT_BY_AGE);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_between(&scan, 2, since, until);
	while (rq_scan_next(&scan))
		if (scan.tuple_status == RQ_TUPLE_LIVE && !is_used(&scan, queue_id))
			rq_row_try_delete(RQ_TABLE_RESULT, &scan.tuple->t_self);
	rq_scan_close(&scan);
}
