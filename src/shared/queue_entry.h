/*
 * queue_entry.h
 *		What shared memory knows of each queue.
 */
#ifndef RQ_QUEUE_ENTRY_H
#define RQ_QUEUE_ENTRY_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"

#include "policy/meter.h"
#include "policy/pace.h"
#include "policy/rate.h"

#define RQ_MAX_QUEUES 10000

typedef struct RqQueueKey
{
	Oid database; /* InvalidOid in a free entry */
	Oid install;  /* the extension's OID: a new one reuses queue ids */
	int32 queue_id;
} RqQueueKey;

typedef struct RqLimits
{
	int max_concurrency; /* 0 for none */
	int rate_limit;		 /* 0 for none */
	int64 rate_period;
} RqLimits;

/* The part of a queue's configuration that scheduling needs. */
typedef struct RqProfile
{
	Oid run_as; /* InvalidOid if workers have no business with it */
	int max_concurrency;
	RqLimits limits;
	int reserved_workers;
	TimestampTz paused_until;
	int64 priority_aging;
} RqProfile;

/* Why the launcher starts no worker for a queue. */
typedef enum RqHindrance
{
	RQ_UNHINDERED,
	RQ_WORKERS_OFF,
	RQ_CANNOT_CONNECT
} RqHindrance;

typedef struct RqQueueEntry
{
	/* These may be read without the lock, as hints. */
	RqQueueKey key;
	pg_atomic_uint64 worker_at; /* when a worker has something to do */
	pg_atomic_uint64 keeper_at; /* when the keeper has */
	RqProfile profile;
	uint32 generation; /* advances with each change of configuration */
	RqHindrance hindrance;

	ConditionVariable changed; /* consumers wait on this */
	uint32 wakeups;			   /* how often it has been signalled */

	/* The lock guards the rest. */
	LWLock lock;
	uint32 profile_generation;

	/* Marks and counts are good if their epoch is the current one. */
	uint32 epoch;
	uint32 marks_epoch;
	uint32 counts_epoch;
	uint32 recounts;

	RqPosition marks[RQ_MARKED_LANES];
	dlist_head scanners;
	int64 counts[RQ_STATES];

	int admitted; /* jobs that transactions are running or about to lease */
	int sessions; /* transactions that have used dispatch or try_now */
	bool refused; /* someone has been, since places were last given back */
	TimestampTz throttled_until;
	TimestampTz narrow_until; /* one worker at a time until then */
	TimestampTz served_at;	  /* when jobs were last admitted */
	TimestampTz started_at;	  /* when one last started */
	int64 stuck_on; /* the last job, or negated xid, to hold up a claim */
	TimestampTz stuck_since;
	RqPace pace;
	RqRateWindow rate;

	TimestampTz maintenance_at;
	TimestampTz sweep_at;
	TimestampTz pruned_to;
	TimestampTz tidy_at;	  /* from when a sweep is to tidy the database */
	TimestampTz last_tidy_at; /* the latest time that has been asked for */

	TimestampTz death_logged_at;
	int64 deaths_unlogged;
	RqMeter meter;
} RqQueueEntry;

static inline bool
rq_entry_is(const RqQueueEntry *entry, RqQueueKey key)
{
	return memcmp(&entry->key, &key, sizeof(key)) == 0;
}

static inline TimestampTz
rq_entry_worker_at(RqQueueEntry *entry)
{
	return (TimestampTz) pg_atomic_read_u64(&entry->worker_at);
}

static inline TimestampTz
rq_entry_keeper_at(RqQueueEntry *entry)
{
	return (TimestampTz) pg_atomic_read_u64(&entry->keeper_at);
}

extern RqQueueEntry *rq_entry_find(RqQueueKey key);
extern RqQueueEntry *rq_entry_attach(RqQueueKey key);
extern void rq_entry_detach(RqQueueKey key);
extern void rq_entries_detach(Oid database, Oid install);

extern int rq_entries_count(void);
extern RqQueueEntry *rq_entry_at(int number);
extern int rq_entry_number(const RqQueueEntry *entry);
extern uint32 rq_entries_version(void);

extern uint32 rq_entry_generation(RqQueueEntry *entry);
extern bool rq_entry_has_profile(RqQueueEntry *entry, uint32 generation);
extern bool rq_entry_may_have_leases(RqQueueEntry *entry);
extern int rq_entries_reserved_workers(Oid other_than_database);
extern void rq_entry_wake_processes(RqQueueEntry *entry);

extern void rq_entry_lock(RqQueueEntry *entry);
extern void rq_entry_unlock(RqQueueEntry *entry);
extern void rq_entry_unlock_and_wake(RqQueueEntry *entry);

extern void rq_entry_set_profile(RqQueueEntry *entry, const RqProfile *profile,
								 uint32 generation);
extern int64 rq_entries_sweep_interval(int nqueues);
extern void rq_entry_set_empty(RqQueueEntry *entry);

extern void rq_entry_ask_tidy(RqQueueEntry *entry, TimestampTz at);
extern void rq_entries_ask_tidy(int64 unused);
extern int rq_entries_invalidate(Oid database);

#endif /* RQ_QUEUE_ENTRY_H */
