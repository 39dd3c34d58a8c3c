/*
 * queue_entry.h
 *		What shared memory knows of each queue.
 */
#ifndef RQ_QUEUE_ENTRY_H
#define RQ_QUEUE_ENTRY_H

#include "datatype/timestamp.h"

#include "policy/gate.h"
#include "shared/pool.h"

#define RQ_MAX_QUEUES 10000

/* Only src/shared sees the fields, which are in queue_entry_private.h. */
typedef struct RqQueueEntry RqQueueEntry;

typedef struct RqQueueKey
{
	Oid database; /* InvalidOid in a free entry */
	Oid install;  /* the extension's OID: a new one reuses queue ids */
	int32 queue_id;
} RqQueueKey;

/*
 * The part of a queue's configuration that is needed to schedule workers, by
 * processes that cannot read its tables or have no transaction open.
 */
typedef struct RqProfile
{
	Oid run_as; /* InvalidOid if the queue is inactive or has no handler */
	RqLimits limits;
	int reserved_workers;
	bool has_breaker;
	bool to_endpoints;
	TimestampTz paused_until;
	int64 priority_aging;
} RqProfile;

/* What the launcher found when it last wanted a worker for the queue. */
typedef enum RqLaunchStatus
{
	RQ_LAUNCH_OK,
	RQ_LAUNCH_WORKERS_OFF,
	RQ_LAUNCH_CANNOT_CONNECT
} RqLaunchStatus;

/* Each maintenance task (queue/maintenance.c) is run by one of these. */
typedef enum RqTimer
{
	RQ_TIMER_SWEEP, /* periodic */
	RQ_TIMER_JOBS,	/* set by the transactions that leave something to do */
	RQ_TIMER_TIDY	/* waits for the next sweep, and wakes nobody */
} RqTimer;

#define RQ_TIMERS (RQ_TIMER_TIDY + 1)

/* A consistent copy of what an entry says about its queue. */
typedef struct RqEntryInfo
{
	RqQueueKey key;
	RqProfile profile;
	RqLaunchStatus launch_status;
	TimestampTz started_at; /* when a job last started, or 0 */
} RqEntryInfo;

/*
 * Is this still that queue's entry?  The caller holds either RQ_LOCK_QUEUE on
 * the queue or the entry's lock.  An entry begins with its key.
 */
static inline bool
rq_entry_is(const RqQueueEntry *entry, RqQueueKey key)
{
	return memcmp(entry, &key, sizeof(key)) == 0;
}

/* The table of entries. */
extern RqQueueEntry *rq_entry_find(RqQueueKey key);
extern RqQueueEntry *rq_entry_attach(RqQueueKey key);
extern void rq_entry_detach(RqQueueKey key);
extern void rq_entries_detach(Oid database, Oid install);
extern int rq_entries_count(void);
extern RqQueueEntry *rq_entry_at(int number);
extern int rq_entry_number(const RqQueueEntry *entry);
extern RqEntryInfo rq_entry_info(RqQueueEntry *entry);

/* Configuration. */
extern uint32 rq_entry_generation(RqQueueEntry *entry);
extern bool rq_entry_has_profile(RqQueueEntry *entry, uint32 generation);
extern void rq_entry_set_profile(RqQueueEntry *entry, const RqProfile *profile,
								 uint32 generation);
extern uint32 rq_entries_version(void);
extern int rq_entries_reserved_workers(Oid other_than_database);
extern int rq_entries_reserved_in_use(void);

/* Whether the entry is in step with the tables. */
extern void rq_entry_set_empty(RqQueueEntry *entry);
extern int rq_entries_invalidate(Oid database);
extern int64 rq_entries_sweep_interval(void);

/* These two are in timers.c. */
extern void rq_entry_ask_tidy(RqQueueEntry *entry, TimestampTz at);
extern void rq_entries_ask_tidy(int64 unused);

/* The rest is in entry_schedule.c: when the queue needs a process. */
extern TimestampTz rq_entry_worker_at(RqQueueEntry *entry);
extern TimestampTz rq_entry_keeper_at(RqQueueEntry *entry);
extern TimestampTz rq_entry_served_at(RqQueueEntry *entry);
extern uint32 rq_entry_wakeups(RqQueueEntry *entry);
extern bool rq_entry_may_have_leases(RqQueueEntry *entry);
extern bool rq_entry_has_tenants(RqQueueEntry *entry);

extern bool rq_entry_is_served_by(RqQueueEntry *entry, RqGroupKey group);
extern int64 rq_entry_priority(RqQueueEntry *entry, RqGroupKey group,
							   TimestampTz now, RqQueueKey *key);
extern void rq_entry_wake_processes(RqQueueEntry *entry);
extern void rq_entry_set_launch_status(RqQueueEntry *entry, RqQueueKey key,
									   RqLaunchStatus status);
extern void rq_entries_expect_more(bool more);
extern void rq_entries_set_room(int workers);
extern void rq_entry_refresh_hints(RqQueueEntry *entry);
extern void rq_entry_forget_settings(RqQueueEntry *entry);
extern void rq_entry_rewind_clock(RqQueueEntry *entry);

#endif /* RQ_QUEUE_ENTRY_H */
