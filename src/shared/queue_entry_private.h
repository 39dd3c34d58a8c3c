/*
 * queue_entry_private.h
 *		The fields of a queue's entry.  Only src/shared may include this.
 */
#ifndef RQ_QUEUE_ENTRY_PRIVATE_H
#define RQ_QUEUE_ENTRY_PRIVATE_H

#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/lwlock.h"

#include "policy/meter.h"
#include "policy/pace.h"
#include "shared/queue_entry.h"
#include "shared/tenant_private.h"

/* The bits of an entry's "flags". */
#define RQ_ENTRY_MARKS_KNOWN 0x01
#define RQ_ENTRY_COUNTS_KNOWN 0x02
#define RQ_ENTRY_NO_LEASES 0x04
#define RQ_ENTRY_HAS_TENANTS 0x08

/* What a queue asks of the pool.  Both are 0 if it is known to have no handler. */
typedef struct RqDemand
{
	int unreserved_queues; /* 1 if it depends on the shared workers */
	int reserved_workers;
} RqDemand;

struct RqQueueEntry
{
	/*
	 * The key changes only under both the table's lock and the entry's, and not
	 * at all while anyone holds RQ_LOCK_QUEUE on the queue that it names.
	 */
	RqQueueKey key;

	/*
	 * These are written under the lock, and are atomics so that they can be
	 * read without it.  rq_entry_unlock derives the first three from the rest.
	 */
	pg_atomic_uint64 worker_at; /* when a worker has something to do */
	pg_atomic_uint64 keeper_at; /* when the keeper has */
	pg_atomic_uint32 flags;
	pg_atomic_uint32 wakeups;	 /* advances with each wake-up */
	pg_atomic_uint64 served_at;	 /* when a claimer last asked for admission */
	pg_atomic_uint32 generation; /* of the configuration */
	pg_atomic_uint32 profile_generation; /* that "profile" is of */

	/* The lock guards all that follows. */
	LWLock lock;

	/* This outlasts the queue: waiters hold no lock that would keep it. */
	Latch *first_waiter; /* or NULL; see waiters.c */

	/* Marks and counts are known if their own epoch is the current one. */
	uint32 epoch;
	uint32 marks_epoch;
	uint32 counts_epoch;

	/* All from here on is zeroed when the entry passes to another queue. */
	RqProfile profile;
	bool has_profile; /* of any generation */
	RqLaunchStatus launch_status;
	RqDemand demand; /* its part of the pool's, as last counted */

	/* marks.c */
	RqPosition marks[RQ_MARKED_LANES];
	RqPosition frontiers[RQ_MARKED_LANES];
	dlist_head scanners;

	/* counts.c */
	int64 counts[RQ_STATES];
	int64 late_counts[RQ_STATES];

	/* limits.c */
	int admitted; /* jobs that transactions are running or about to lease */
	int occupied_workers; /* that run its jobs and may be at it for long */
	int sessions;		  /* transactions that have used dispatch or try_now */
	bool
		refused; /* a claimer got nothing, since places were last given back */
	TimestampTz throttled_until;
	TimestampTz started_at; /* when a job last started */
	RqRateWindow rate;

	/* sharing_state.c */
	TimestampTz narrow_until; /* one worker at a time until then */
	int64 stuck_on; /* the last job, or negated xid, to hold up a claim */
	TimestampTz stuck_since;
	RqPace pace;

	/* timers.c */
	TimestampTz timers[RQ_TIMERS];
	TimestampTz last_tidy_at; /* the latest time that has been asked for */
	TimestampTz pruned_to;

	/* figures.c */
	TimestampTz death_logged_at;
	int64 deaths_unlogged;
	RqMeter meter;
	TimestampTz minute;	 /* the one that is open, or 0 */
	RqActivity activity; /* since the last one was taken */

	/* tenant_table.c copies these out of the rotation. */
	bool has_tenants; /* if not, the next two say nothing */
	TimestampTz plain_held_until;
	RqPosition tenant_fronts[RQ_PRIORITIES];

	/* The tenants' lock guards this, in place of the entry's. */
	RqRotation rotation;
};

StaticAssertDecl(offsetof(RqQueueEntry, key) == 0,
				 "rq_entry_is relies on this");

/*
 * The sum of all entries' demands, in all databases.  The databases that are yet
 * to be probed count, together, as one more unreserved queue.
 */
typedef struct RqPoolDemand
{
	pg_atomic_uint32 unreserved_queues;
	pg_atomic_uint32 reserved_workers;

	/* Only the launcher writes these. */
	pg_atomic_uint32 unprobed; /* 0 or 1 */
	pg_atomic_uint32 room;	   /* that max_worker_processes leaves the pool */
} RqPoolDemand;

extern RqPoolDemand *rq_pool_demand;

static inline bool
rq_entry_is_locked(RqQueueEntry *entry)
{
	return LWLockHeldByMeInMode(&entry->lock, LW_EXCLUSIVE);
}

static inline void
rq_entry_lock(RqQueueEntry *entry)
{
	LWLockAcquire(&entry->lock, LW_EXCLUSIVE);
}

/* Whoever took the lock exclusively releases it with one of these. */
extern void rq_entry_unlock(RqQueueEntry *entry);
extern void rq_entry_unlock_and_wake(RqQueueEntry *entry);

extern void rq_entry_change_config(RqQueueEntry *entry);
extern void rq_entry_note_time(RqQueueEntry *entry, TimestampTz now);
extern TimestampTz rq_entry_first_due(const RqQueueEntry *entry);
extern RqGateWorkers rq_entry_workers(RqQueueEntry *entry);

#endif /* RQ_QUEUE_ENTRY_PRIVATE_H */
