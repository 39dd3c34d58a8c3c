/*
 * schedule_state.c
 *		How far each schedule has got.
 *
 * A state changes as a job does: it is taken, which deletes its row, and put
 * again in the same transaction.  Only one transaction can take it, so that is
 * also the lock which keeps two processes from firing the same tick.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/schedule_state.h"
#include "store/write.h"

#define GET(column) RQ_COLUMN(row, Anum_schedule_state_##column)
#define HAS(column) (!RQ_IS_NULL(row, Anum_schedule_state_##column))
#define SET(column, ...)                                                      \
	rq_row_set(&row, Anum_schedule_state_##column, __VA_ARGS__)

/* The scan's current row. */
RqScheduleState
rq_schedule_state_read(const RqScan *scan)
{
	RqRow row;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_SCHEDULE_STATE),
					  row.values, row.nulls);
	return (RqScheduleState){
		.name = TextDatumGetCString(GET(name)),
		.queue_id = DatumGetInt32(GET(queue_id)),
		.paused = DatumGetBool(GET(paused)),
		.at_start = DatumGetBool(GET(at_start)),
		.next_at = DatumGetTimestampTz(GET(next_at)),
		.due_at = DatumGetTimestampTz(GET(due_at)),
		.done_through = DatumGetTimestampTz(GET(done_through)),
		.last_at = HAS(last_at) ? DatumGetTimestampTz(GET(last_at)) : 0,
		.last_job_id = HAS(last_job_id) ? DatumGetInt64(GET(last_job_id)) : 0,
		.problem = HAS(problem) ? TextDatumGetCString(GET(problem)) : NULL,
	};
}

/* Take the scan's current row, unless another transaction has it. */
bool
rq_schedule_state_try_take(const RqScan *scan)
{
	return scan->tuple_status == RQ_TUPLE_LIVE &&
		   rq_row_try_delete(RQ_TABLE_SCHEDULE_STATE, &scan->tuple->t_self);
}

/* Take a state, waiting for whoever has it.  Returns false if there is none. */
bool
rq_schedule_state_take(const char *name, RqScheduleState *state)
{
	for (;;)
	{
		TransactionId holder;
		bool found;
		bool taken;
		RqScan scan;

		CHECK_FOR_INTERRUPTS();
		rq_scan_open(&scan, RQ_SCHEDULE_STATE_BY_NAME);
		rq_scan_equal(&scan, 1, CStringGetTextDatum(name));
		found = rq_scan_next(&scan);
		holder = found ? scan.holder : InvalidTransactionId;
		taken = found && rq_schedule_state_try_take(&scan);
		if (taken)
			*state = rq_schedule_state_read(&scan);
		rq_scan_close(&scan);

		if (taken || !found)
			return taken;
		if (TransactionIdIsValid(holder))
			XactLockTableWait(holder, NULL, NULL, XLTW_None);
	}
}

static HeapTuple
form_row(const RqScheduleState *state)
{
	bool has_run = state->last_job_id != 0;
	RqRow row;

	SET(name, CStringGetTextDatum(state->name), true);
	SET(queue_id, Int32GetDatum(state->queue_id), true);
	SET(paused, BoolGetDatum(state->paused), true);
	SET(at_start, BoolGetDatum(state->at_start), true);
	SET(next_at, TimestampTzGetDatum(state->next_at), true);
	SET(due_at, TimestampTzGetDatum(state->due_at), true);
	SET(done_through, TimestampTzGetDatum(state->done_through), true);
	SET(last_at, TimestampTzGetDatum(state->last_at), has_run);
	SET(last_job_id, Int64GetDatum(state->last_job_id), has_run);
	SET(problem, state->problem ? CStringGetTextDatum(state->problem) : 0,
		state->problem != NULL);
	return rq_row_form(RQ_TABLE_SCHEDULE_STATE, &row);
}

/* Write new or taken states. */
void
rq_schedule_states_put(const RqScheduleState *states, int count)
{
	HeapTuple *tuples = palloc(count * sizeof(HeapTuple));

	for (int i = 0; i < count; i++)
		tuples[i] = form_row(&states[i]);
	rq_rows_insert(RQ_TABLE_SCHEDULE_STATE, tuples, count);
}
