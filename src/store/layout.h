/*
 * layout.h
 *		The attribute numbers of the tables, and a row's values.
 *
 * Only the files of src/store include this.
 */
#ifndef RQ_LAYOUT_H
#define RQ_LAYOUT_H

#include "store/columns.h"

/* Anum_queue_name and so on, and Natts_queue and so on. */
#define RQ_ANUM(table, name, ...) Anum_##table##_##name,
#define RQ_NUMBER_COLUMNS(table, id, ...)                                     \
	enum                                                                      \
	{                                                                         \
		Anum_##table##_none_,                                                 \
		__VA_ARGS__ Anum_##table##_end_,                                      \
		Natts_##table = Anum_##table##_end_ - 1                               \
	};

RQ_EACH_TABLE(RQ_NUMBER_COLUMNS, RQ_NUMBER_COLUMNS, RQ_ANUM)

/* The size of this union is the number of columns of the widest table. */
#define RQ_BYTE_PER_COLUMN(table, ...) char table[Natts_##table];

union RqWidestTable
{
	RQ_EACH_TABLE(RQ_BYTE_PER_COLUMN, RQ_BYTE_PER_COLUMN, RQ_SKIP)
};

/* Column n of a row's values and nulls. */
#define RQ_COLUMN(row, attnum) ((row).values[(attnum) -1])
#define RQ_IS_NULL(row, attnum) ((row).nulls[(attnum) -1])

#define RQ_ROW_SLOTS sizeof(union RqWidestTable)

typedef struct RqRow
{
	Datum values[RQ_ROW_SLOTS];
	bool nulls[RQ_ROW_SLOTS];
} RqRow;

static inline void
rq_row_set(RqRow *row, int attnum, Datum value, bool present)
{
	Assert(attnum >= 1 && attnum <= RQ_ROW_SLOTS);
	row->values[attnum - 1] = value;
	row->nulls[attnum - 1] = !present;
}

static inline void
rq_row_set_pointer(RqRow *row, int attnum, const void *value)
{
	rq_row_set(row, attnum, PointerGetDatum(value), value != NULL);
}

#endif /* RQ_LAYOUT_H */
