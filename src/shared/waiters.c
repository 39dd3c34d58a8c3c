/*
 * waiters.c
 *		Consumers that sleep until a queue has a job for them.
 *
 * Waking every waiter for each job would cost as many looks at the queue as
 * there are waiters.  So they stand in line, and only the first one watches
 * the queue: it alone gets the wake-ups, and it alone wakes when a job comes
 * due.  It keeps its place until it has jobs or gives up.  Then it wakes the
 * next, which looks if anything has happened since its own last look.  A burst
 * of jobs thus passes down the line until a waiter finds none left.
 *
 * Invariant: whoever leaves the head of a line, for any reason, wakes the
 * next waiter.  An error or the end of the session does so by way of the abort.
 *
 * A consumer may stand in the lines of any number of queues.  So a line is not a
 * list, whose nodes would have to be rationed, but a bit for each backend.  Its
 * order is that of the tickets that the waiters draw, one for all their lines.
 *
 * The entry's lock guards its line.  A sleeping waiter holds no heavyweight
 * lock, so its queue can be dropped and the entry reused.  The line is left as
 * it is then, and each waiter finds in its turn that the key has changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "shared/queue_entry_private.h"
#include "shared/shmem.h"
#include "shared/steady_clock.h"
#include "shared/waiters.h"

#define LINE_WORDS ((MaxBackends + 63) / 64)
#define MY_WORD (RQ_MY_PROC_NUMBER / 64)
#define MY_BIT (UINT64CONST(1) << (RQ_MY_PROC_NUMBER % 64))

/* This does not change while its backend stands in any line. */
typedef struct Waiter
{
	uint64 ticket;
	Latch *latch;
} Waiter;

typedef struct Waiters
{
	pg_atomic_uint64 next_ticket;
	Waiter backends[FLEXIBLE_ARRAY_MEMBER];
	/* Then come the lines, LINE_WORDS for each entry. */
} Waiters;

static Waiters *waiters;

/* The entries whose lines we are in, and the transaction level we joined at. */
static RqQueueEntry *joined[RQ_MAX_QUEUES];
static int njoined;
static int joined_level;

static Size
waiters_size(void)
{
	return offsetof(Waiters, backends) +
		   mul_size(MaxBackends, sizeof(Waiter)) +
		   mul_size(RQ_MAX_QUEUES, LINE_WORDS * sizeof(uint64));
}

static void
waiters_init(void *memory)
{
	waiters = memset(memory, 0, waiters_size());
	pg_atomic_init_u64(&waiters->next_ticket, 0);
}

const RqShmemPart rq_waiters_shmem = {"retry_queue waiters", waiters_size,
									  waiters_init};

static uint64 *
line_of(const RqQueueEntry *entry)
{
	uint64 *lines = (uint64 *) &waiters->backends[MaxBackends];

	return lines + (Size) rq_entry_number(entry) * LINE_WORDS;
}

/* The latch of the waiter with the earliest ticket, or NULL. */
static Latch *
longest_waiting(RqQueueEntry *entry)
{
	const uint64 *line = line_of(entry);
	const Waiter *first = NULL;

	Assert(rq_entry_is_locked(entry));

	for (int word = 0; word < LINE_WORDS; word++)
		for (uint64 bits = line[word]; bits != 0; bits &= bits - 1)
		{
			const Waiter *waiter =
				&waiters->backends[word * 64 + pg_rightmost_one_pos64(bits)];

			if (first == NULL || waiter->ticket < first->ticket)
				first = waiter;
		}
	return first ? first->latch : NULL;
}

static void
join(const RqWait *waits, int nwaits)
{
	Assert(njoined == 0 && nwaits <= RQ_MAX_QUEUES);

	waiters->backends[RQ_MY_PROC_NUMBER] =
		(Waiter){pg_atomic_fetch_add_u64(&waiters->next_ticket, 1), MyLatch};
	joined_level = GetCurrentTransactionNestLevel();

	for (int i = 0; i < nwaits; i++)
	{
		RqQueueEntry *entry = waits[i].entry;

		rq_entry_lock(entry);
		line_of(entry)[MY_WORD] |= MY_BIT;
		if (entry->first_waiter == NULL)
			entry->first_waiter = MyLatch;
		joined[njoined++] = entry;
		rq_entry_unlock(entry);
	}
}

/* Do we stand in just these lines?  Only we change our bit, so it needs no lock. */
static bool
have_joined(const RqWait *waits, int nwaits)
{
	for (int i = 0; i < nwaits; i++)
		if (!(line_of(waits[i].entry)[MY_WORD] & MY_BIT))
			return false;
	return nwaits == njoined;
}

/* Give up our places, if we have any. */
void
rq_waiters_leave(void)
{
	while (njoined > 0)
	{
		RqQueueEntry *entry = joined[njoined - 1];
		Latch *next = NULL;

		rq_entry_lock(entry);
		line_of(entry)[MY_WORD] &= ~MY_BIT;
		if (entry->first_waiter == MyLatch)
			next = entry->first_waiter = longest_waiting(entry);
		njoined--;
		rq_entry_unlock(entry);

		if (next != NULL)
			SetLatch(next);
	}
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
	else if (entry->first_waiter != MyLatch)
		at = RQ_NEVER;
	else
		at = rq_entry_wakeups(entry) == wait->wakeups ? wait->next : RQ_ALWAYS;
	LWLockRelease(&entry->lock);
	return at;
}

/*
 * Sleep until one of these queues, which are distinct, is worth another look, or
 * rq_steady_clock reaches the deadline.  The caller keeps its places until it
 * calls rq_waiters_leave, or sleeps on other queues.
 */
void
rq_waiters_sleep(const RqWait *waits, int nwaits, int64 deadline)
{
	if (!have_joined(waits, nwaits))
	{
		rq_waiters_leave();
		join(waits, nwaits);
	}

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz until = now + (deadline - rq_steady_clock());

		for (int i = 0; i < nwaits && until > now; i++)
		{
			TimestampTz look_at = time_to_look(&waits[i]);

			until = Min(until, look_at);
		}
		if (until <= now)
			return;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(now, until),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
