/*
 * rows.h
 *		Building the rows that SQL functions return, a column at a time.
 */
#ifndef RQ_ROWS_H
#define RQ_ROWS_H

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "policy/states.h"

#define RQ_MAX_COLUMNS 32

typedef struct RqResultRow
{
	int count;
	Datum values[RQ_MAX_COLUMNS];
	bool nulls[RQ_MAX_COLUMNS];
} RqResultRow;

static inline void
rq_add(RqResultRow *row, Datum value, bool present)
{
	Assert(row->count < RQ_MAX_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = !present;
}

static inline void
rq_add_pointer(RqResultRow *row, const void *value)
{
	rq_add(row, PointerGetDatum(value), value != NULL);
}

static inline void
rq_add_string(RqResultRow *row, const char *string)
{
	rq_add_pointer(row, string ? cstring_to_text(string) : NULL);
}

static inline void
rq_add_int(RqResultRow *row, int32 value)
{
	rq_add(row, Int32GetDatum(value), true);
}

static inline void
rq_add_bigint(RqResultRow *row, int64 value)
{
	rq_add(row, Int64GetDatum(value), true);
}

/* NULL for 0. */
static inline void
rq_add_id(RqResultRow *row, int64 id)
{
	rq_add(row, Int64GetDatum(id), id != 0);
}

/* NULL for 0, which shared memory has for "not yet", and for RQ_NEVER. */
static inline void
rq_add_time(RqResultRow *row, TimestampTz time)
{
	rq_add(row, TimestampTzGetDatum(time), time != 0 && time != RQ_NEVER);
}

extern Datum rq_result_datum(FunctionCallInfo fcinfo, RqResultRow *row);
extern void rq_result_set_begin(FunctionCallInfo fcinfo);
extern void rq_result_set_add(FunctionCallInfo fcinfo, RqResultRow *row);

#endif /* RQ_ROWS_H */
