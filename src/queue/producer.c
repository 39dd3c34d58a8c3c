/*
 * producer.c
 *		The state of one call that adds jobs.
 *
 * A producer buffers new rows, to write many at a time, in bounded memory.
 *
 * A producer of a unique key waits for any open transaction that has added it.
 * Two batches with the same keys in different orders would thus deadlock, and
 * sorting is no cure, since ids, replacements and ordering keys all depend on
 * the payloads' order.  So a batch runs in a subtransaction, and keeps what it
 * has written only while it waits for a younger transaction.  For an older one
 * it gives way: it undoes its work, waits, and starts again.  Waits between
 * batches then all point the same way, and the oldest never starts again.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "handler/run.h"
#include "handler/subxact.h"
#include "queue/producer.h"
#include "queue/transition.h"

/* A producer of many jobs frees its memory each time it has used this much. */
#define STEP_BYTES (1024 * 1024)

void
rq_producer_begin(RqProducer *producer)
{
	producer->if_exists = RQ_IF_EXISTS_KEEP;
	producer->ignore_backlog = false;
	producer->keeps_run_at = false;
	producer->never_waits = false;
	producer->enqueued_by = InvalidOid;
	producer->now = rq_now();
	producer->njobs = 0;
	producer->context = NULL;
	producer->may_give_way = false;
}

/* Write the jobs that have been buffered. */
void
rq_producer_flush(RqProducer *producer)
{
	if (producer->njobs > 0)
		rq_jobs_insert(producer->jobs, producer->njobs);
	producer->njobs = 0;
}

/*
 * Call this before each of many jobs.  It switches to a memory context whose
 * contents last until the next call, so that memory stays bounded.
 */
void
rq_producer_step(RqProducer *producer)
{
	if (producer->context == NULL)
	{
		producer->context =
			AllocSetContextCreate(CurrentMemoryContext, "retry_queue producer",
								  ALLOCSET_DEFAULT_SIZES);
		producer->caller = MemoryContextSwitchTo(producer->context);
	}
	else if (MemoryContextMemAllocated(producer->context, false) > STEP_BYTES)
	{
		rq_producer_flush(producer);
		MemoryContextReset(producer->context);
	}
}

/* Write what is left, and go back to the caller's memory context. */
void
rq_producer_end(RqProducer *producer)
{
	rq_producer_flush(producer);
	if (producer->context != NULL)
	{
		MemoryContextSwitchTo(producer->caller);
		MemoryContextDelete(producer->context);
		producer->context = NULL;
	}
}

/* Wait for the transaction that a unique key depends on, or give way to it. */
void
rq_producer_wait_for(RqProducer *producer, TransactionId other)
{
	if (producer->never_waits)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("an open transaction is using the same unique_key"));

	/* A subtransaction without an id has written nothing to wait for. */
	if (producer->may_give_way &&
		TransactionIdIsValid(GetCurrentTransactionIdIfAny()) &&
		TransactionIdPrecedes(SubTransGetTopmostTransaction(other),
							  GetTopTransactionId()))
	{
		producer->gave_way = other;
		ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg_internal("giving way to transaction %u", other));
	}
	XactLockTableWait(other, NULL, NULL, XLTW_None);
}

/*
 * Call a function that adds many jobs and then ends the producer.  It may be
 * undone and called again, so it must have no other effect than to write rows
 * and fill in its results.
 *
 * Each batch takes up a subtransaction id, and a transaction that has many slows
 * every snapshot in the cluster.  So from some point on later batches just wait.
 * Giving way would help them little, since earlier calls' keys are held anyway.
 */
void
rq_producer_add_many(RqProducer *producer, bool has_unique_keys,
					 void (*add_all)(void *arg), void *arg)
{
	static TransactionId added_a_batch;
	ErrorData *error;

	Assert(producer->njobs == 0 && producer->context == NULL);

	if (!has_unique_keys ||
		(rq_run_spare_subxids() < PGPROC_MAX_CACHED_SUBXIDS / 2 &&
		 added_a_batch == GetTopTransactionId()))
	{
		add_all(arg);
		return;
	}

	producer->may_give_way = true;
	producer->gave_way = InvalidTransactionId;
	while ((error = rq_subxact_try_all(add_all, arg)) != NULL)
	{
		if (!TransactionIdIsValid(producer->gave_way))
			ReThrowError(error);

		FreeErrorData(error);
		producer->njobs = 0;
		rq_producer_end(producer);
		XactLockTableWait(producer->gave_way, NULL, NULL, XLTW_None);
		producer->gave_way = InvalidTransactionId;
	}
	added_a_batch = GetTopTransactionIdIfAny();
}
