/*
 * key_locks.c
 *		Locks on the ordering keys whose jobs are running.
 *
 * A batch can have a thousand keys, and as heavyweight locks a few such batches
 * would fill the table that every statement in the server depends on.  These
 * locks are only ever tried, so they need no wait queue and no deadlock check,
 * and a small table of our own will do.  If a key's part of that is full, the
 * lock is just not available for the moment.
 *
 * Like a heavyweight lock, one can be taken repeatedly by its holder, and lasts
 * until it is released, its subtransaction aborts or its transaction ends.  The
 * locks of a prepared transaction stay behind under its id, and whoever finds
 * them in the way clears them once that transaction has ended.
 *
 * Keys are told apart by a 64-bit hash.  Each set is guarded by its spinlock,
 * and no process holds two of those at once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "storage/spin.h"
#include "utils/memutils.h"

#include "shared/key_locks.h"

#define SETS 8192
#define WAYS 8
#define FIRST_ALLOCATION 64

/* Free if it has neither a pid nor a prepared transaction. */
typedef struct KeyLock
{
	uint64 tag;
	int pid;
	TransactionId prepared;
} KeyLock;

typedef struct KeyLockSet
{
	slock_t mutex;
	KeyLock ways[WAYS];
} KeyLockSet;

/* One successful call of rq_key_try_lock, in this transaction. */
typedef struct Held
{
	uint64 tag;
	KeyLock *lock; /* NULL if an earlier call holds it already */
	SubTransactionId subtransaction;
} Held;

static KeyLockSet *sets;

static Held *held; /* in the order of the calls */
static int nheld;
static int allocated;

static Size
key_locks_size(void)
{
	return SETS * sizeof(KeyLockSet);
}

static void
key_locks_init(void *memory)
{
	sets = memset(memory, 0, key_locks_size());
	for (int i = 0; i < SETS; i++)
		SpinLockInit(&sets[i].mutex);
}

const RqShmemPart rq_key_locks_shmem = {"retry_queue key locks",
										key_locks_size, key_locks_init};

/* Free a lock, or with a valid id pass it on to that prepared transaction. */
static void
let_go(const Held *call, TransactionId prepared)
{
	KeyLockSet *set = &sets[call->tag % SETS];

	if (call->lock == NULL)
		return;

	Assert(call->lock->pid == MyProcPid && call->lock->tag == call->tag);

	SpinLockAcquire(&set->mutex);
	call->lock->pid = 0;
	call->lock->prepared = prepared;
	SpinLockRelease(&set->mutex);
}

static void
transaction_ended(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT &&
		event != XACT_EVENT_PREPARE)
		return;

	while (nheld > 0)
		let_go(&held[--nheld], event == XACT_EVENT_PREPARE
								   ? GetTopTransactionIdIfAny()
								   : InvalidTransactionId);
}

/* Subtransaction ids only grow, so what one has taken is at the end. */
static void
subtransaction_ended(SubXactEvent event, SubTransactionId id,
					 SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && nheld > 0 &&
		   held[nheld - 1].subtransaction >= id)
		let_go(&held[--nheld], InvalidTransactionId);
}

/* Once a lock is taken, remembering that must not fail. */
static void
make_space(void)
{
	if (held == NULL)
	{
		held = MemoryContextAlloc(TopMemoryContext,
								  FIRST_ALLOCATION * sizeof(Held));
		allocated = FIRST_ALLOCATION;
		RegisterXactCallback(transaction_ended, NULL);
		RegisterSubXactCallback(subtransaction_ended, NULL);
	}
	else if (nheld == allocated)
	{
		held = repalloc(held, sizeof(Held) * 2 * allocated);
		allocated *= 2;
	}
}

/* Sets *taken if the result is LOCKACQUIRE_OK. */
static LockAcquireResult
try_set(KeyLockSet *set, uint64 tag, KeyLock **taken)
{
	LockAcquireResult result = LOCKACQUIRE_NOT_AVAIL;
	KeyLock *found = NULL;
	KeyLock *vacant = NULL;

	SpinLockAcquire(&set->mutex);
	for (KeyLock *lock = set->ways; lock < set->ways + WAYS; lock++)
	{
		if (lock->pid == 0 && !TransactionIdIsValid(lock->prepared))
			vacant = lock;
		else if (lock->tag == tag)
			found = lock;
	}
	if (found != NULL && found->pid == MyProcPid)
		result = LOCKACQUIRE_ALREADY_HELD;
	else if (found == NULL && vacant != NULL)
	{
		*vacant = (KeyLock){tag, MyProcPid};
		*taken = vacant;
		result = LOCKACQUIRE_OK;
	}
	SpinLockRelease(&set->mutex);
	return result;
}

/* Free the locks of prepared transactions that have ended; false if none. */
static bool
clear_prepared(KeyLockSet *set)
{
	bool cleared = false;

	for (KeyLock *lock = set->ways; lock < set->ways + WAYS; lock++)
	{
		TransactionId prepared;

		SpinLockAcquire(&set->mutex);
		prepared = lock->prepared;
		SpinLockRelease(&set->mutex);
		if (!TransactionIdIsValid(prepared) ||
			TransactionIdIsInProgress(prepared))
			continue;

		SpinLockAcquire(&set->mutex);
		if (lock->prepared == prepared)
			lock->prepared = InvalidTransactionId;
		SpinLockRelease(&set->mutex);
		cleared = true;
	}
	return cleared;
}

/* Lock the key of this database that has this hash, if that needs no wait. */
LockAcquireResult
rq_key_try_lock(uint64 hash)
{
	Held call = {hash_combine64(hash, MyDatabaseId), NULL,
				 GetCurrentSubTransactionId()};
	KeyLockSet *set = &sets[call.tag % SETS];
	LockAcquireResult result;

	make_space();
	do
		result = try_set(set, call.tag, &call.lock);
	while (result == LOCKACQUIRE_NOT_AVAIL && clear_prepared(set));

	if (result != LOCKACQUIRE_NOT_AVAIL)
		held[nheld++] = call;
	return result;
}

/* Undo the last successful call of rq_key_try_lock for this key. */
void
rq_key_unlock(uint64 hash)
{
	uint64 tag = hash_combine64(hash, MyDatabaseId);
	int i = nheld - 1;

	while (i >= 0 && held[i].tag != tag)
		i--;
	if (i < 0)
		elog(ERROR, "the lock on an ordering key is not held");

	let_go(&held[i], InvalidTransactionId);
	nheld--;
	memmove(&held[i], &held[i + 1], (nheld - i) * sizeof(Held));
}

/* How many times this transaction holds a lock. */
int
rq_key_locks_held(void)
{
	return nheld;
}
