/*
 * visibility.c
 *		Who is doing what to a row, and snapshots of the present.
 *
 * The server's visibility routines answer yes or no.  A claimer must also tell a
 * row that is gone for good from one that an open transaction is inserting,
 * locking or deleting, so this file reads the tuple's header itself.  It sets no
 * hint bits.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "internals/visibility.h"

RQ_READ_AGAINST(18, "heapam_visibility.c and snapmgr.c");

/*
 * A snapshot as of now, to be registered or pushed at once.  Unlike
 * GetLatestSnapshot, this never fixes the transaction's own: a worker at
 * REPEATABLE READ must take that after claiming, or the handler might not see
 * what the producer wrote.
 */
Snapshot
rq_fresh_snapshot(void)
{
	if (!IsInParallelMode())
		CommandCounterIncrement();
	InvalidateCatalogSnapshot();
	return GetNonHistoricCatalogSnapshot(RelationRelationId);
}

/*
 * The status of a row whose buffer the caller has locked.  A deletion counts as
 * done only if the snapshot sees it.  *holder is set to the transaction that is
 * at work on the row, and *mine to whether this transaction inserted it.
 *
 * TransactionIdIsInProgress must be asked before TransactionIdDidCommit, because
 * a transaction is recorded as committed shortly before it stops being in progress.
 */
RqTupleStatus
rq_tuple_status(HeapTupleHeader header, Snapshot snapshot,
				TransactionId *holder, bool *mine)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(header);

	*mine = false;
	if (!HeapTupleHeaderXminCommitted(header))
	{
		*holder = xid;
		if (TransactionIdIsCurrentTransactionId(xid))
			*mine = true;
		else if (TransactionIdIsInProgress(xid))
			return RQ_TUPLE_INSERTING;
		else if (!TransactionIdDidCommit(xid))
			return RQ_TUPLE_GONE;
	}

	if (header->t_infomask & HEAP_XMAX_INVALID)
		return RQ_TUPLE_LIVE;

	if (HeapTupleHeaderIsOnlyLocked(header))
	{
		*holder = HeapTupleHeaderGetRawXmax(header);
		if (!(header->t_infomask & HEAP_XMAX_IS_MULTI))
			return TransactionIdIsInProgress(*holder) ? RQ_TUPLE_LOCKED
													  : RQ_TUPLE_LIVE;
		return RQ_TUPLE_LIVE; /* we make no MultiXacts; trying to take it will tell */
	}

	*holder = xid = HeapTupleHeaderGetUpdateXid(header);
	if (!(header->t_infomask & HEAP_XMAX_COMMITTED))
	{
		if (TransactionIdIsCurrentTransactionId(xid))
			return RQ_TUPLE_SELF_DELETED;
		if (TransactionIdIsInProgress(xid))
			return RQ_TUPLE_DELETING;
		if (!TransactionIdDidCommit(xid))
			return RQ_TUPLE_LIVE;
	}
	return XidInMVCCSnapshot(xid, snapshot) ? RQ_TUPLE_DELETING
											: RQ_TUPLE_GONE;
}
