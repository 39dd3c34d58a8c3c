/*
 * transaction.c
 *		What we do to the current transaction that the server has no call for.
 *
 * Each function relies on something that the server does not promise to
 * extensions, and names the source file that it was read against.  A later
 * major version stops the build until someone has read that file again.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "storage/predicate.h"
#include "storage/predicate_internals.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "compat.h"
#include "internals/transaction.h"

/*
 * Set what now() and statement_timestamp() return from here on.
 *
 * The server's only setter is meant for parallel workers.  It assigns the two
 * times and nothing else, but asserts that its caller is such a worker, so we
 * pass for one during the call.
 */
void
rq_transaction_set_clock(TimestampTz now)
{
	RQ_READ_AGAINST(18, "xact.c");

	Assert(!IsParallelWorker());
	ParallelWorkerNumber = 0;
	SetParallelStartTimestamps(now, now);
	ParallelWorkerNumber = -1;
}

/*
 * Take the snapshot of a SERIALIZABLE transaction that has already written.
 *
 * A worker claims its job before it takes the snapshot, so that the handler
 * sees all that the job's producer wrote.  The server expects the snapshot to
 * come before the transaction id: given an id, it copies it but does not index
 * it, and would then miss conflicts with our writes.  So we clear the copy and
 * have the id registered anew.
 */
void
rq_transaction_begin_isolation(void)
{
	RQ_READ_AGAINST(18, "predicate.c");

	if (IsolationIsSerializable() && !FirstSnapshotSet)
	{
		GetTransactionSnapshot();
		((SERIALIZABLEXACT *) ShareSerializableXact())->topXid =
			InvalidTransactionId;
		RegisterPredicateLockingXid(GetTopTransactionId());
	}
}

/*
 * Fire the deferred triggers from inside a subtransaction.
 *
 * The server recycles the storage of the events that it fires here, which in
 * general a subtransaction must not, because its abort would bring back the
 * events of outer levels.  The caller must see to it that no outer level has
 * any; a worker does, by calling this after every job.
 */
void
rq_transaction_fire_deferred_triggers(void)
{
	RQ_READ_AGAINST(18, "trigger.c");

	AfterTriggerFireDeferred();
}

/*
 * How many more subtransactions may write before this transaction overflows
 * its cache of their ids, which would slow every snapshot in the cluster.
 */
int
rq_transaction_free_subxids(void)
{
	RQ_READ_AGAINST(18, "varsup.c");

	return PGPROC_MAX_CACHED_SUBXIDS - MyProc->subxidStatus.count;
}

/*
 * Has this transaction made or read a MultiXact?  The first time that it does,
 * the server makes a cache for them, whose memory context we know by name.
 */
bool
rq_transaction_used_multixacts(void)
{
	RQ_READ_AGAINST(18, "multixact.c");

	for (MemoryContext child = TopTransactionContext->firstchild;
		 child != NULL; child = child->nextchild)
		if (strcmp(child->name, "MultiXact cache context") == 0)
			return true;
	return false;
}

/*
 * Is this process asleep on a heavyweight lock?  A wait to extend a relation
 * does not count, since it says nothing about who else wants our rows.  This
 * is safe in a signal handler.
 */
bool
rq_transaction_waits_for_lock(void)
{
	LOCK *lock = MyProc->waitLock;

	RQ_READ_AGAINST(18, "proc.c");

	return lock != NULL && lock->tag.locktag_type != LOCKTAG_RELATION_EXTEND;
}

/* Every sleep on a heavyweight lock starts the timer of the deadlock check. */
bool
rq_transaction_waited_for_lock_since(TimestampTz time)
{
	RQ_READ_AGAINST(18, "proc.c");

	return get_timeout_start_time(DEADLOCK_TIMEOUT) >= time;
}
