/*
 * pack.h
 *		The encoding of finished jobs' rows: the SQL type job_pack.
 */
#ifndef RQ_PACK_H
#define RQ_PACK_H

#include "access/htup.h"

extern Datum rq_pack_encode(HeapTuple *rows, int nrows);
extern HeapTupleData *rq_pack_decode(Datum pack, int *nrows);

extern char *rq_pack_to_text(Datum pack);
extern Datum rq_pack_from_text(char *string);

#endif /* RQ_PACK_H */
