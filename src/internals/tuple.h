/*
 * tuple.h
 *		Forming a heap tuple by hand.
 */
#ifndef RQ_TUPLE_H
#define RQ_TUPLE_H

#include "access/htup_details.h"

#include "compat.h"

RQ_READ_AGAINST(18, "access/common/heaptuple.c");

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

#endif /* RQ_TUPLE_H */
