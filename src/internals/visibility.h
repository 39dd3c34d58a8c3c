/*
 * visibility.h
 *		Who is doing what to a row, and snapshots of the present.
 */
#ifndef RQ_VISIBILITY_H
#define RQ_VISIBILITY_H

#include "access/htup.h"
#include "utils/snapshot.h"

typedef enum RqTupleStatus
{
	RQ_TUPLE_GONE, /* rolled back, or deleted before the scan's snapshot */
	RQ_TUPLE_SELF_DELETED, /* deleted by this transaction */
	RQ_TUPLE_INSERTING,	   /* inserted by another that is still open */
	RQ_TUPLE_LIVE,		   /* there for the taking */
	RQ_TUPLE_LOCKED, /* locked by an open transaction, perhaps this one */
	RQ_TUPLE_DELETING /* deleted by another that is open, or was until just now */
} RqTupleStatus;

extern Snapshot rq_fresh_snapshot(void);
extern RqTupleStatus rq_tuple_status(HeapTupleHeader header, Snapshot snapshot,
									 TransactionId *holder, bool *mine);

#endif /* RQ_VISIBILITY_H */
