/*
 * counts.c
 *		How many committed jobs a queue has in each state.
 *
 * Each transaction adds its changes to the counts just after its commit has
 * become visible.  After a restart, or if they are in doubt, the counts are
 * corrected, not replaced: a recount takes a snapshot, notes what the counts
 * say of that snapshot, counts its rows at leisure, and adds the difference.
 *
 * The snapshot is taken under the entry's lock, so every transaction that is in
 * the counts by then is visible to it.  The reverse does not hold: a commit may
 * be visible and yet to be applied.  To find those, each backend publishes its
 * transaction id from before the commit until its changes are applied.  The
 * recount flags the ones that its snapshot sees, they add their changes to
 * late_counts as well, and it waits for them to finish.
 *
 * That wait is short, since a visible commit has nothing left to wait for.  One
 * that waits for a synchronous standby, which can take for ever, is not visible
 * yet and so holds up nobody.  And a commit never waits for a recount.
 *
 * A backend has one flag, so only one recount in a database may be waiting at a
 * time.  RQ_LOCK_RECOUNT_START sees to that.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "shared/counts.h"
#include "shared/locks.h"
#include "shared/queue_entry_private.h"
#include "shared/shmem.h"

#define LATE_COMMIT_POLL_US 200

typedef struct Committer
{
	pg_atomic_uint32 xid; /* being committed, or InvalidTransactionId */

	/*
	 * The flag: a transaction id, and the number of the entry whose recount
	 * sees it.  It is set under the lock of that entry.
	 */
	pg_atomic_uint64 seen_by;
} Committer;

/* Each backend writes its own at every commit. */
typedef union PaddedCommitter
{
	Committer committer;
	char padding[PG_CACHE_LINE_SIZE];
} PaddedCommitter;

static PaddedCommitter *committers; /* one for each backend */
static TransactionId committing;	/* what we have published in ours */

static Size
counts_size(void)
{
	return mul_size(MaxBackends, sizeof(PaddedCommitter));
}

static void
counts_init(void *memory)
{
	committers = memory;
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u32(&committers[i].committer.xid, InvalidTransactionId);
		pg_atomic_init_u64(&committers[i].committer.seen_by, 0);
	}
}

const RqShmemPart rq_counts_shmem = {"retry_queue committers", counts_size,
									 counts_init};

static uint64
flag_for(TransactionId xid, const RqQueueEntry *entry)
{
	return (uint64) xid << 32 | (uint64) rq_entry_number(entry);
}

bool
rq_counts_are_known(RqQueueEntry *entry)
{
	return (pg_atomic_read_u32(&entry->flags) & RQ_ENTRY_COUNTS_KNOWN) != 0;
}

void
rq_counts_read(RqQueueEntry *entry, int64 *counts)
{
	LWLockAcquire(&entry->lock, LW_SHARED);
	memcpy(counts, entry->counts, sizeof(entry->counts));
	LWLockRelease(&entry->lock);
}

/*
 * This backend is about to commit a transaction that has changes to apply.  The
 * commit takes locks, which make this store visible before it is itself.
 */
void
rq_counts_begin_commit(TransactionId xid)
{
	Committer *me = &committers[RQ_MY_PROC_NUMBER].committer;

	committing = xid;
	pg_atomic_write_u32(&me->xid, xid);
}

/* Does a recount of this entry, which is locked, already see our commit? */
bool
rq_counts_commit_is_late(RqQueueEntry *entry)
{
	Committer *me = &committers[RQ_MY_PROC_NUMBER].committer;

	return TransactionIdIsValid(committing) &&
		   pg_atomic_read_u64(&me->seen_by) == flag_for(committing, entry);
}

void
rq_counts_apply(RqQueueEntry *entry, const int64 *changes)
{
	bool late = rq_counts_commit_is_late(entry);

	Assert(rq_entry_is_locked(entry));

	for (int state = 0; state < RQ_STATES; state++)
	{
		entry->counts[state] += changes[state];
		if (late)
			entry->late_counts[state] += changes[state];
	}
}

/* All the changes are applied, or the commit has failed. */
void
rq_counts_end_commit(void)
{
	if (TransactionIdIsValid(committing))
		rq_counts_begin_commit(InvalidTransactionId);
}

/*
 * Had this top-level transaction ended when the snapshot was taken?  Unlike
 * XidInMVCCSnapshot, this never reads pg_subtrans, so it can run under a lock.
 */
static bool
has_ended(TransactionId xid, Snapshot snapshot)
{
	if (TransactionIdFollowsOrEquals(xid, snapshot->xmax))
		return false;
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		if (snapshot->xip[i] == xid)
			return false;
	return true;
}

/* Sets late[i] to backend i's transaction if the snapshot sees it as ended. */
static void
flag_late_commits(RqQueueEntry *entry, Snapshot snapshot, TransactionId *late)
{
	Assert(rq_entry_is_locked(entry));

	memset(entry->late_counts, 0, sizeof(entry->late_counts));
	for (int i = 0; i < MaxBackends; i++)
	{
		Committer *committer = &committers[i].committer;
		TransactionId xid = pg_atomic_read_u32(&committer->xid);

		/* One in another database may be flagged by a recount there. */
		if (TransactionIdIsValid(xid) && has_ended(xid, snapshot) &&
			GetPGProcByNumber(i)->databaseId == MyDatabaseId)
		{
			late[i] = xid;
			pg_atomic_write_u64(&committer->seen_by, flag_for(xid, entry));
		}
	}
}

static void
await_late_commits(const TransactionId *late)
{
	for (int i = 0; i < MaxBackends; i++)
		while (TransactionIdIsValid(late[i]) &&
			   pg_atomic_read_u32(&committers[i].committer.xid) == late[i])
		{
			CHECK_FOR_INTERRUPTS();
			pg_usleep(LATE_COMMIT_POLL_US);
		}
}

/*
 * The caller holds RQ_LOCK_RECOUNT on the queue until it has called
 * rq_counts_end_recount, or the same correction could be made twice.
 * take_snapshot is called under the entry's lock, and must do nothing else.
 */
RqRecount
rq_counts_begin_recount(RqQueueEntry *entry, Snapshot (*take_snapshot)(void))
{
	TransactionId *late = palloc0(MaxBackends * sizeof(TransactionId));
	RqRecount recount = {entry};

	rq_lock(RQ_LOCK_RECOUNT_START, 0, ExclusiveLock, true);

	rq_entry_lock(entry);
	recount.epoch = entry->epoch;
	recount.snapshot = take_snapshot();
	memcpy(recount.believed, entry->counts, sizeof(entry->counts));
	flag_late_commits(entry, recount.snapshot, late);
	rq_entry_unlock(entry);

	recount.snapshot = RegisterSnapshot(recount.snapshot);
	await_late_commits(late);

	LWLockAcquire(&entry->lock, LW_SHARED);
	for (int state = 0; state < RQ_STATES; state++)
		recount.believed[state] += entry->late_counts[state];
	LWLockRelease(&entry->lock);

	rq_unlock(RQ_LOCK_RECOUNT_START, 0, ExclusiveLock);
	pfree(late);
	return recount;
}

/* The snapshot has so many jobs in each state. */
void
rq_counts_end_recount(const RqRecount *recount, const int64 *counted)
{
	RqQueueEntry *entry = recount->entry;

	rq_entry_lock(entry);
	for (int state = 0; state < RQ_STATES; state++)
		entry->counts[state] += counted[state] - recount->believed[state];
	entry->counts_epoch = recount->epoch;
	rq_entry_unlock_and_wake(entry);

	UnregisterSnapshot(recount->snapshot);
}
