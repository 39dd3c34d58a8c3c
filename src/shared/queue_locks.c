/*
 * queue_locks.c
 *		Keeping a queue from being dropped while it is in use.
 *
 * A transaction shares RQ_LOCK_QUEUE on each queue that it uses, and whoever
 * drops the queue takes that lock exclusively.  But one message can go to a
 * thousand queues, and the lock table is the whole server's.  So after its first
 * few queues a transaction takes RQ_LOCK_MANY_QUEUES in place of the rest.
 *
 * A drop must not hold up such transactions unless they want its queue.  So it
 * first announces itself, with a lock on the queue that stops no user, and then
 * waits for those that hold RQ_LOCK_MANY_QUEUES at that moment.  Those that come
 * later see the announcement, and lock that one queue in the usual way.
 */
#include "postgres.h"

#include "access/xact.h"

#include "shared/locks.h"
#include "shared/queue_locks.h"

#define MAX_SINGLE_LOCKS 16

#define USING RowShareLock
#define DROPPING ExclusiveLock
#define ANNOUNCING ShareUpdateExclusiveLock /* on the queue */
#define ANNOUNCING_ANY RowExclusiveLock		/* on RQ_LOCK_DROPS */
#define LISTENING ShareLock					/* conflicts with the last three */

/*
 * How often this transaction has locked one of its first queues.  The abort of a
 * subtransaction can make that too high, which only ends the first few sooner.
 */
typedef struct Single
{
	int32 id;
	int64 count;
} Single;

static Single singles[MAX_SINGLE_LOCKS];
static int nsingles;

/* Was a drop under way when we took RQ_LOCK_MANY_QUEUES? */
static bool met_drop;

static void
transaction_ended(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE || event == XACT_EVENT_PARALLEL_COMMIT ||
		event == XACT_EVENT_PARALLEL_ABORT)
		nsingles = 0;
}

static Single *
find_single(int32 id)
{
	for (int i = 0; i < nsingles; i++)
		if (singles[i].id == id)
			return &singles[i];
	return NULL;
}

static bool
lock_as_one_of_many(int32 id, bool wait)
{
	if (rq_lock(RQ_LOCK_MANY_QUEUES, 0, USING, true) == LOCKACQUIRE_OK)
		met_drop = !rq_lock_is_free(RQ_LOCK_DROPS, 0, LISTENING);

	/* Any later drop will wait for us. */
	if (!met_drop || (!rq_lock_is_mine(RQ_LOCK_QUEUE, id, USING) &&
					  rq_lock_is_free(RQ_LOCK_QUEUE, id, LISTENING)))
		return true;
	if (rq_lock(RQ_LOCK_QUEUE, id, USING, wait) != LOCKACQUIRE_NOT_AVAIL)
		return true;

	rq_unlock(RQ_LOCK_MANY_QUEUES, 0, USING);
	return false;
}

/* Returns false, unless told to wait, if the queue may be about to be dropped. */
bool
rq_queue_lock_to_use(int32 id, bool wait)
{
	static bool registered;
	Single *single = find_single(id);

	if (!registered)
		RegisterXactCallback(transaction_ended, NULL);
	registered = true;

	if (single == NULL && nsingles == MAX_SINGLE_LOCKS)
		return lock_as_one_of_many(id, wait);
	if (rq_lock(RQ_LOCK_QUEUE, id, USING, wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;

	if (single != NULL)
		single->count++;
	else
		singles[nsingles++] = (Single){id, 1};
	return true;
}

/* Undo the last call of rq_queue_lock_to_use, which was for this queue. */
void
rq_queue_unlock_use(int32 id)
{
	Single *single = find_single(id);

	if (single != NULL ||
		(met_drop && rq_lock_is_mine(RQ_LOCK_QUEUE, id, USING)))
		rq_unlock(RQ_LOCK_QUEUE, id, USING);

	if (single == NULL)
		rq_unlock(RQ_LOCK_MANY_QUEUES, 0, USING);
	else if (--single->count == 0)
		*single = singles[--nsingles];
}

void
rq_queue_lock_to_drop(int32 id)
{
	rq_lock(RQ_LOCK_QUEUE, id, ANNOUNCING, true);
	rq_lock(RQ_LOCK_DROPS, 0, ANNOUNCING_ANY, true);
	rq_lock_wait_for_holders(RQ_LOCK_MANY_QUEUES, 0);
	rq_lock(RQ_LOCK_QUEUE, id, DROPPING, true);
}

/* Returns false if another transaction may be using the queue. */
bool
rq_queue_try_lock_to_drop(int32 id)
{
	if (rq_lock(RQ_LOCK_QUEUE, id, DROPPING, false) == LOCKACQUIRE_NOT_AVAIL)
		return false;

	rq_lock(RQ_LOCK_DROPS, 0, ANNOUNCING_ANY, true);
	if (rq_lock_is_free(RQ_LOCK_MANY_QUEUES, 0, DROPPING))
		return true;

	rq_unlock(RQ_LOCK_QUEUE, id, DROPPING);
	return false;
}
