/*
 * entry_schedule.c
 *		When a queue needs a process, and waking one for it.
 *
 * The launcher and idle processes go through many entries at a time, and must
 * not take each one's lock.  So an entry carries two hints, the times at which
 * a worker and the keeper next have something to do.  They are derived anew
 * whenever the exclusive lock is released, which keeps them in step with the
 * marks, limits and timers, whoever changes those.
 *
 * A change that can make work come due sooner also wakes those who would
 * otherwise sleep too long: an idle process of the pool or the launcher (see
 * pool.c), and the first waiting consumer (see waiters.c).  That happens after
 * the entry's lock is released.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "policy/priority.h"
#include "shared/queue_entry_private.h"
#include "shared/settings.h"
#include "shared/latches.h"

RqPoolDemand *rq_pool_demand;

TimestampTz
rq_entry_worker_at(RqQueueEntry *entry)
{
	return (TimestampTz) pg_atomic_read_u64(&entry->worker_at);
}

TimestampTz
rq_entry_keeper_at(RqQueueEntry *entry)
{
	return (TimestampTz) pg_atomic_read_u64(&entry->keeper_at);
}

TimestampTz
rq_entry_served_at(RqQueueEntry *entry)
{
	return (TimestampTz) pg_atomic_read_u64(&entry->served_at);
}

/*
 * Read this before looking at the queue.  If it is the same afterwards, nothing
 * has happened meanwhile that could give anyone something to do.
 */
uint32
rq_entry_wakeups(RqQueueEntry *entry)
{
	uint32 wakeups = pg_atomic_read_u32(&entry->wakeups);

	pg_read_barrier();
	return wakeups;
}

/* False only if the committed jobs are known to include no leased one. */
bool
rq_entry_may_have_leases(RqQueueEntry *entry)
{
	return !(pg_atomic_read_u32(&entry->flags) & RQ_ENTRY_NO_LEASES);
}

/* False only if claims need know nothing of tenants to find every job. */
bool
rq_entry_has_tenants(RqQueueEntry *entry)
{
	return (pg_atomic_read_u32(&entry->flags) & RQ_ENTRY_HAS_TENANTS) != 0;
}

/* Where each priority's next job may be, with a tenant or without.  May use "buffer". */
static const RqPosition *
next_jobs(const RqQueueEntry *entry, RqPosition *buffer)
{
	if (likely(!entry->has_tenants))
		return entry->marks;

	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
	{
		buffer[priority] = entry->marks[priority];
		buffer[priority].at =
			Max(buffer[priority].at, entry->plain_held_until);
		rq_position_lower(&buffer[priority], entry->tenant_fronts[priority]);
	}
	return buffer;
}

/* The earliest of those times.  The caller holds the entry's lock. */
TimestampTz
rq_entry_first_due(const RqQueueEntry *entry)
{
	RqPosition buffer[RQ_PRIORITIES];
	const RqPosition *fronts = next_jobs(entry, buffer);
	TimestampTz due = RQ_NEVER;

	for (int priority = 0; priority < RQ_PRIORITIES; priority++)
		due = Min(due, fronts[priority].at);
	return due;
}

/* Bring the entry's part of the demand on the pool up to date. */
static void
update_demand(RqQueueEntry *entry)
{
	RqDemand old = entry->demand;
	RqDemand new = {0};
	uint32 queues;

	/* Until its profile has been read, a queue may have a handler. */
	if (OidIsValid(entry->key.database) &&
		(OidIsValid(entry->profile.run_as) || !entry->has_profile))
	{
		new.reserved_workers = entry->profile.reserved_workers;
		new.unreserved_queues = new.reserved_workers == 0 &&
								entry->launch_status != RQ_LAUNCH_WORKERS_OFF;
	}
	if (likely(memcmp(&new, &old, sizeof(RqDemand)) == 0))
		return;

	entry->demand = new;
	queues =
		pg_atomic_add_fetch_u32(&rq_pool_demand->unreserved_queues,
								new.unreserved_queues - old.unreserved_queues);
	pg_atomic_fetch_add_u32(&rq_pool_demand->reserved_workers,
							new.reserved_workers - old.reserved_workers);

	/* Another queue's share may have grown, which its hint does not show. */
	if (new.reserved_workers < old.reserved_workers ||
		(new.unreserved_queues < old.unreserved_queues &&queues <= 1))
		rq_pool_ask_launcher(RQ_LAUNCHER_REFRESH_HINTS);
}

/*
 * The launcher says whether some database may have queues that lack an entry.
 * Otherwise, after a restart, the first queue to be found could take every worker.
 */
void
rq_entries_expect_more(bool more)
{
	if (pg_atomic_exchange_u32(&rq_pool_demand->unprobed, more) && !more)
		rq_pool_ask_launcher(RQ_LAUNCHER_REFRESH_HINTS);
}

/* The launcher says how many workers the server has slots for. */
void
rq_entries_set_room(int workers)
{
	if ((int) pg_atomic_exchange_u32(&rq_pool_demand->room, workers) < workers)
		rq_pool_ask_launcher(RQ_LAUNCHER_REFRESH_HINTS);
}

/*
 * How many workers one queue's jobs may keep for long.  If another queue depends
 * on the shared workers, one of those is kept from this queue.
 */
static int
worker_share(const RqQueueEntry *entry)
{
	int others = (int) pg_atomic_read_u32(&rq_pool_demand->unreserved_queues) +
				 (int) pg_atomic_read_u32(&rq_pool_demand->unprobed) -
				 entry->demand.unreserved_queues;
	int reserved = (int) pg_atomic_read_u32(&rq_pool_demand->reserved_workers);
	int room = (int) pg_atomic_read_u32(&rq_pool_demand->room);
	int shared = Max(Min(rq_max_workers, room) - reserved, 1);

	return others > 0 ? Max(shared - 1 + entry->demand.reserved_workers, 1)
					  : PG_INT32_MAX;
}

RqGateWorkers
rq_entry_workers(RqQueueEntry *entry)
{
	Assert(LWLockHeldByMe(&entry->lock));

	return (RqGateWorkers){
		.throttled_until = entry->throttled_until,
		.turns_until = entry->admitted > 0 ? entry->narrow_until : RQ_ALWAYS,
		.occupied = entry->occupied_workers,
		.share = worker_share(entry)};
}

static TimestampTz
next_for_worker(RqQueueEntry *entry)
{
	const RqProfile *profile = &entry->profile;
	RqGateRules rules = {.active = true, .paused_until = RQ_ALWAYS};
	RqGateLoad load = {entry->admitted + entry->counts[RQ_LEASED],
					   &entry->rate};
	RqGateWorkers workers;
	RqGate gate;
	TimestampTz due;

	if (!OidIsValid(profile->run_as))
		return RQ_NEVER;

	due = Max(rq_entry_first_due(entry), entry->pace.gather_until);

	/* An outdated profile holds nobody back: a worker should come and renew it. */
	if (pg_atomic_read_u32(&entry->profile_generation) ==
		pg_atomic_read_u32(&entry->generation))
		rules = (RqGateRules){true, profile->paused_until, profile->limits};

	/*
	 * To save reading the clock, ask as of the last admission.  No start has
	 * been counted since, so the time in the answer still holds.
	 */
	workers = rq_entry_workers(entry);
	gate = rq_gate_decide(&rules, &load, &workers, rq_entry_served_at(entry));
	return Max(due, gate.until);
}

static TimestampTz
next_for_keeper(const RqQueueEntry *entry)
{
	TimestampTz at = RQ_NEVER;

	if (!OidIsValid(entry->key.database))
		return RQ_NEVER;
	for (int timer = 0; timer < RQ_TIMERS; timer++)
		if (timer != RQ_TIMER_TIDY)
			at = Min(at, entry->timers[timer]);
	return at;
}

static uint32
current_flags(const RqQueueEntry *entry)
{
	uint32 flags =
		entry->marks_epoch == entry->epoch ? RQ_ENTRY_MARKS_KNOWN : 0;

	if (entry->counts_epoch == entry->epoch)
		flags |= RQ_ENTRY_COUNTS_KNOWN |
				 (entry->counts[RQ_LEASED] == 0 ? RQ_ENTRY_NO_LEASES : 0);
	return flags | (entry->has_tenants ? RQ_ENTRY_HAS_TENANTS : 0);
}

/* Release the exclusive lock, bringing the hints up to date. */
void
rq_entry_unlock(RqQueueEntry *entry)
{
	Assert(rq_entry_is_locked(entry));
	Assert(entry->admitted >= 0 && entry->occupied_workers >= 0 &&
		   entry->sessions >= 0);

	update_demand(entry);
	pg_atomic_write_u64(&entry->worker_at, next_for_worker(entry));
	pg_atomic_write_u64(&entry->keeper_at, next_for_keeper(entry));
	pg_atomic_write_u32(&entry->flags, current_flags(entry));
	LWLockRelease(&entry->lock);
}

/* Derive the hints again, after a change outside the entry that they depend on. */
void
rq_entry_refresh_hints(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	rq_entry_unlock(entry);
}

/* The narrowest group whose workers can run the queue's jobs. */
static RqGroupKey
workers_of(const RqQueueEntry *entry)
{
	return (RqGroupKey){entry->key.database, entry->profile.run_as,
						entry->key.queue_id};
}

static void
wake_processes(RqQueueEntry *entry, RqGroupKey workers, RqLaunchStatus status)
{
	if (status == RQ_LAUNCH_WORKERS_OFF)
		return;
	rq_pool_announce_work(workers, rq_entry_worker_at(entry));
	rq_pool_announce_work((RqGroupKey){workers.database},
						  rq_entry_keeper_at(entry));
}

/* Release it after a change that may have given someone something to do. */
void
rq_entry_unlock_and_wake(RqQueueEntry *entry)
{
	RqGroupKey workers = workers_of(entry);
	RqLaunchStatus status = entry->launch_status;
	Latch *waiter = entry->first_waiter;

	pg_atomic_write_u32(&entry->wakeups,
						pg_atomic_read_u32(&entry->wakeups) + 1);
	rq_entry_unlock(entry);

	wake_processes(entry, workers, status);
	rq_latch_set(waiter);
}

/*
 * See to it that some process attends to the queue when it is due.  A worker
 * calls this before it gets busy, since it may have been the one counted on.
 */
void
rq_entry_wake_processes(RqQueueEntry *entry)
{
	RqGroupKey workers;
	RqLaunchStatus status;

	LWLockAcquire(&entry->lock, LW_SHARED);
	workers = workers_of(entry);
	status = entry->launch_status;
	LWLockRelease(&entry->lock);

	wake_processes(entry, workers, status);
}

/* Is the queue one that this group's workers run, or its keeper maintains? */
bool
rq_entry_is_served_by(RqQueueEntry *entry, RqGroupKey group)
{
	bool served;

	LWLockAcquire(&entry->lock, LW_SHARED);
	served = rq_group_is_keeper(group)
				 ? group.database == entry->key.database
				 : rq_group_covers(group, workers_of(entry));
	LWLockRelease(&entry->lock);
	return served;
}

/*
 * The priority of the queue's next due job, and in *key which queue that is.
 * Returns -1 if there is no such job for the workers of this group.
 */
int64
rq_entry_priority(RqQueueEntry *entry, RqGroupKey group, TimestampTz now,
				  RqQueueKey *key)
{
	RqPosition buffer[RQ_PRIORITIES];
	int64 priority = -1;

	LWLockAcquire(&entry->lock, LW_SHARED);
	*key = entry->key;
	if (rq_group_covers(group, workers_of(entry)))
		priority = rq_priority_choose(next_jobs(entry, buffer),
									  entry->profile.priority_aging, now)
					   .priority;
	LWLockRelease(&entry->lock);
	return priority;
}

void
rq_entry_set_launch_status(RqQueueEntry *entry, RqQueueKey key,
						   RqLaunchStatus status)
{
	rq_entry_lock(entry);
	if (rq_entry_is(entry, key))
		entry->launch_status = status;
	rq_entry_unlock(entry);
}

/*
 * The queue's configuration has changed.  Its profile is out of date, and
 * whatever made workers put it aside may have been mended.
 */
void
rq_entry_change_config(RqQueueEntry *entry)
{
	Assert(rq_entry_is_locked(entry));

	pg_atomic_fetch_add_u32(&entry->generation, 1);
	entry->throttled_until = RQ_ALWAYS;
	rq_tenants_reconsider(entry);
}

/* Settings or roles have changed, so workers should try the queue afresh. */
void
rq_entry_forget_settings(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	entry->launch_status = RQ_LAUNCH_OK;
	rq_entry_change_config(entry);
	rq_entry_unlock(entry);
}

/*
 * The entry's own times, unlike those of jobs, stand for "a moment ago" and "in
 * a little while".  When the clock is set back they come to lie far in the
 * future, where they would stall the queue or cost it its turn.
 */
static void
rewind_times(RqQueueEntry *entry, TimestampTz now)
{
	pg_atomic_write_u64(&entry->served_at,
						Min(rq_entry_served_at(entry), now));
	entry->started_at = Min(entry->started_at, now);
	entry->stuck_since = Min(entry->stuck_since, now);
	entry->throttled_until = entry->narrow_until = RQ_ALWAYS;
	entry->pace.gather_until = RQ_ALWAYS;
	entry->timers[RQ_TIMER_SWEEP] = RQ_ALWAYS;
	rq_rate_rewind(&entry->rate, now);
	rq_meter_rewind(&entry->meter, now);
	rq_tenants_reconsider(entry);
}

/* The launcher has seen the clock go back. */
void
rq_entry_rewind_clock(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	rewind_times(entry, GetCurrentTimestamp());
	rq_entry_unlock_and_wake(entry);
}

/*
 * A claimer asks for admission at this time, read under the lock.  It may be the
 * first to find that the clock has gone back: pull consumers need no launcher.
 */
void
rq_entry_note_time(RqQueueEntry *entry, TimestampTz now)
{
	Assert(rq_entry_is_locked(entry));

	if (unlikely(now < rq_entry_served_at(entry)))
		rewind_times(entry, now);
	pg_atomic_write_u64(&entry->served_at, now);
}
