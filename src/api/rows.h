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

typedef struct RqColumns
{
	int count;
	Datum values[RQ_MAX_COLUMNS];
	bool nulls[RQ_MAX_COLUMNS];
} RqColumns;

static inline void
rq_add(RqColumns *row, Datum value, bool present)
{
	Assert(row->count < RQ_MAX_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = !present;
}

static inline void
rq_add_pointer(RqColumns *row, const void *value)
{
	rq_add(row, PointerGetDatum(value), value != NULL);
}

static inline void
rq_add_string(RqColumns *row, const char *string)
{
	rq_add_pointer(row, string ? cstring_to_text(string) : NULL);
}

static inline void
rq_add_int(RqColumns *row, int32 value)
{
	rq_add(row, Int32GetDatum(value), true);
}

static inline void
rq_add_bigint(RqColumns *row, int64 value)
{
	rq_add(row, Int64GetDatum(value), true);
}

/* NULL for 0. */
static inline void
rq_add_id(RqColumns *row, int64 id)
{
	rq_add(row, Int64GetDatum(id), id != 0);
}

/* NULL for 0, which shared memory has for "not yet", and for RQ_NEVER. */
static inline void
rq_add_time(RqColumns *row, TimestampTz time)
{
	rq_add(row, TimestampTzGetDatum(time), time != 0 && time != RQ_NEVER);
}

extern Datum rq_row_result(FunctionCallInfo fcinfo, RqColumns *row);
extern void rq_rows_begin(FunctionCallInfo fcinfo);
extern void rq_rows_add(FunctionCallInfo fcinfo, RqColumns *row);

#endif /* RQ_ROWS_H */
