/*
 * waiters.c
 *		Consumers that sleep until a queue has a job for them.
 *
 * Waking every waiter for each job would cost as many looks at the queue as
 * there are waiters.  So they stand in a list, and only the first one watches
 * the queue: it alone gets the wake-ups, and it alone wakes when a job comes
 * due.  It keeps its place until it has jobs or gives up.  Then it wakes the
 * next, which looks if anything has happened since its own last look.  A burst
 * of jobs thus passes down the list until a waiter finds none left.
 *
 * Invariant: whoever leaves the head of the list, for any reason, wakes the
 * next waiter.  An error or the end of the session does so by way of the abort.
 *
 * The entry's lock guards its list.  A sleeping waiter holds no heavyweight
 * lock, so its queue can be dropped and the entry reused.  The list is left as
 * it is then, and each waiter finds in its turn that the key has changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "shared/queue_entry_private.h"
#include "shared/shmem.h"
#include "shared/steady_clock.h"
#include "shared/waiters.h"

static RqWaiter *waiters; /* one for each backend */

/* The entry whose list we are in, and the transaction level we joined at. */
static RqQueueEntry *joined;
static int joined_level;

static Size
waiters_size(void)
{
	return mul_size(MaxBackends, sizeof(RqWaiter));
}

static void
waiters_init(void *memory)
{
	waiters = memory;
}

const RqShmemPart rq_waiters_shmem = {"retry_queue waiters", waiters_size,
									  waiters_init};

static void
join(RqQueueEntry *entry)
{
	RqWaiter *me = &waiters[RQ_MY_PROC_NUMBER];

	Assert(joined == NULL);

	rq_entry_lock(entry);
	me->latch = MyLatch;
	dlist_push_tail(&entry->waiters, &me->link);
	joined = entry;
	joined_level = GetCurrentTransactionNestLevel();
	rq_entry_unlock(entry);
}

/* Give up our place, if we have one. */
void
rq_waiters_leave(void)
{
	RqQueueEntry *entry = joined;
	bool was_first;
	Latch *next;

	if (entry == NULL)
		return;

	rq_entry_lock(entry);
	was_first = rq_entry_first_waiter(entry) == MyLatch;
	dlist_delete(&waiters[RQ_MY_PROC_NUMBER].link);
	joined = NULL;
	next = rq_entry_first_waiter(entry);
	rq_entry_unlock(entry);

	if (was_first && next != NULL)
		SetLatch(next);
}

/* The transaction, or its subtransaction at this level, is aborting. */
void
rq_waiters_abort(int level)
{
	if (level <= joined_level)
		rq_waiters_leave();
}

/* When we have to look at the queue, as things stand. */
static TimestampTz
time_to_look(const RqWait *wait)
{
	RqQueueEntry *entry = wait->entry;
	TimestampTz at;

	LWLockAcquire(&entry->lock, LW_SHARED);
	if (!rq_entry_is(entry, wait->key))
		at = RQ_ALWAYS;
	else if (rq_entry_first_waiter(entry) != MyLatch)
		at = RQ_NEVER;
	else
		at = rq_entry_wakeups(entry) == wait->wakeups ? wait->next : RQ_ALWAYS;
	LWLockRelease(&entry->lock);
	return at;
}

/*
 * Sleep until the queue is worth another look, or rq_steady_clock reaches the
 * deadline.  The caller keeps its place until it calls rq_waiters_leave.
 */
void
rq_waiters_sleep(const RqWait *wait, int64 deadline)
{
	if (joined != wait->entry)
	{
		rq_waiters_leave();
		join(wait->entry);
	}

	for (;;)
	{
		TimestampTz look_at = time_to_look(wait);
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz give_up_at = now + (deadline - rq_steady_clock());
		TimestampTz until = Min(look_at, give_up_at);

		if (until <= now)
			return;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(now, until),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
