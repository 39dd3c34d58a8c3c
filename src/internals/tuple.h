/*
 * tuple.h
 *		Forming and reading a heap tuple by hand.
 */
#ifndef RQ_TUPLE_H
#define RQ_TUPLE_H

#include "access/htup_details.h"

#include "compat.h"

RQ_READ_AGAINST(18, "access/common/heaptuple.c");

/* Like heap_attisnull, but inline, for a table whose added columns have no defaults. */
static inline bool
rq_tuple_is_null(const HeapTupleData *tuple, int attnum)
{
	return attnum > HeapTupleHeaderGetNatts(tuple->t_data) ||
		   (HeapTupleHasNulls(tuple) &&
			att_isnull(attnum - 1, tuple->t_data->t_bits));
}

/*
 * A tuple of natts columns, none of them NULL: fixed_size bytes of zeroes for the
 * caller to fill in, and then one plain, int-aligned varlena.  The table may have
 * more columns, which read as NULL as if they had been added later.  That saves
 * heap_form_tuple's passes over all of them, and the null bitmap.
 */
static inline HeapTuple
rq_tuple_form_short(int natts, Size fixed_size, const void *last)
{
	Size header = MAXALIGN(SizeofHeapTupleHeader);
	Size start = header + INTALIGN(fixed_size);
	HeapTuple tuple = palloc0(HEAPTUPLESIZE + start + VARSIZE(last));

	Assert(!VARATT_IS_EXTENDED(last));

	tuple->t_len = start + VARSIZE(last);
	tuple->t_data = (HeapTupleHeader) ((char *) tuple + HEAPTUPLESIZE);
	tuple->t_data->t_hoff = header;
	tuple->t_data->t_infomask = HEAP_HASVARWIDTH;
	HeapTupleHeaderSetNatts(tuple->t_data, natts);
	memcpy((char *) tuple->t_data + start, last, VARSIZE(last));
	return tuple;
}

/*
 * The same with one more column, an OID at oid_attnum, and NULLs between.  Nothing
 * comes after that column.
 */
static inline HeapTuple
rq_tuple_form_with_oid(int natts, Size fixed_size, const void *last,
					   int oid_attnum, Oid oid)
{
	Size header = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(oid_attnum));
	Size start = header + INTALIGN(fixed_size);
	Size end = start + INTALIGN(VARSIZE(last));
	HeapTuple tuple = palloc0(HEAPTUPLESIZE + end + sizeof(Oid));
	HeapTupleHeader data = (HeapTupleHeader) ((char *) tuple + HEAPTUPLESIZE);

	Assert(!VARATT_IS_EXTENDED(last) && oid_attnum > natts);

	tuple->t_len = end + sizeof(Oid);
	tuple->t_data = data;
	data->t_hoff = header;
	data->t_infomask = HEAP_HASVARWIDTH | HEAP_HASNULL;
	HeapTupleHeaderSetNatts(data, oid_attnum);
	memset(data->t_bits, 0xff, natts / 8);
	data->t_bits[natts / 8] = (1 << natts % 8) - 1;
	data->t_bits[(oid_attnum - 1) / 8] |= 1 << (oid_attnum - 1) % 8;
	memcpy((char *) data + start, last, VARSIZE(last));
	memcpy((char *) data + end, &oid, sizeof(Oid));
	return tuple;
}

#endif /* RQ_TUPLE_H */
