/*
 * queue_locks.c
 *		Keeping a queue from being dropped while it is in use.
 *
 * A transaction shares RQ_LOCK_QUEUE on each queue that it uses.  But one
 * message can go to a thousand queues, and the lock table is the whole
 * server's.  So after its first few queues a transaction takes one more lock,
 * which stands for all others, in ShareLock mode.  Whoever drops a queue takes
 * that queue's lock exclusively and then the general one in RowExclusiveLock
 * mode, which conflicts with those transactions but not with other drops.
 *
 * A transaction that has the general lock asks for no more of the others, so it
 * cannot deadlock with the drop of one queue.
 */
#include "postgres.h"

#include "access/xact.h"

#include "shared/locks.h"
#include "shared/queue_locks.h"

#define MAX_SINGLE_LOCKS 16
#define ALL_QUEUES 0 /* no queue has this id */

/*
 * How often this transaction has taken a lock.  The abort of a subtransaction
 * can make that too high, which only brings the general lock in sooner.
 */
typedef struct Taken
{
	int32 id;
	int64 count;
} Taken;

static Taken singles[MAX_SINGLE_LOCKS];
static int nsingles;
static Taken general = {ALL_QUEUES};

static void
transaction_ended(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE || event == XACT_EVENT_PARALLEL_COMMIT ||
		event == XACT_EVENT_PARALLEL_ABORT)
	{
		nsingles = 0;
		general.count = 0;
	}
}

/* The lock that covers a queue, or the place for a new one. */
static Taken *
lock_for(int32 id)
{
	for (int i = 0; i < nsingles; i++)
		if (singles[i].id == id)
			return &singles[i];
	if (nsingles == MAX_SINGLE_LOCKS || general.count > 0)
		return &general;

	singles[nsingles] = (Taken){id};
	return &singles[nsingles];
}

/* Returns false, unless told to wait, if the queue may be about to be dropped. */
bool
rq_queue_lock_to_use(int32 id, bool wait)
{
	static bool registered;
	Taken *taken = lock_for(id);

	Assert(id != ALL_QUEUES);

	if (!registered)
		RegisterXactCallback(transaction_ended, NULL);
	registered = true;

	if (rq_lock(RQ_LOCK_QUEUE, taken->id, ShareLock, wait) ==
		LOCKACQUIRE_NOT_AVAIL)
		return false;
	if (taken->count++ == 0 && taken != &general)
		nsingles++;
	return true;
}

/* Undo the last call of rq_queue_lock_to_use, which was for this queue. */
void
rq_queue_unlock_use(int32 id)
{
	Taken *taken = lock_for(id);

	Assert(taken->count > 0);

	rq_unlock(RQ_LOCK_QUEUE, taken->id, ShareLock);
	if (--taken->count == 0 && taken != &general)
		*taken = singles[--nsingles];
}

/* Returns false, unless told to wait, if another transaction may be using it. */
bool
rq_queue_lock_to_drop(int32 id, bool wait)
{
	if (rq_lock(RQ_LOCK_QUEUE, id, ExclusiveLock, wait) ==
		LOCKACQUIRE_NOT_AVAIL)
		return false;
	if (rq_lock(RQ_LOCK_QUEUE, ALL_QUEUES, RowExclusiveLock, wait) !=
		LOCKACQUIRE_NOT_AVAIL)
		return true;

	rq_unlock(RQ_LOCK_QUEUE, id, ExclusiveLock);
	return false;
}
