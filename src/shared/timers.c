/*
 * timers.c
 *		When the keeper next has to maintain a queue.
 *
 * Anyone may set a timer earlier, under the entry's lock.  Only the keeper sets
 * one later: it clears the timer before it looks at the tables, and afterwards
 * sets it no later than the next work that it saw there.  A time that someone
 * sets in between is therefore kept.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shared/queue_entry_private.h"
#include "shared/timers.h"

/*
 * Clear the timers that the keeper is about to act on, and say which those are.
 * Returns false if the entry has passed to another database.
 */
bool
rq_timers_take(RqQueueEntry *entry, TimestampTz now, RqTimers *timers)
{
	bool *expired = timers->expired;

	rq_entry_lock(entry);
	timers->key = entry->key;
	if (entry->key.database != MyDatabaseId)
	{
		rq_entry_unlock(entry);
		return false;
	}

	/* A sweep runs every task, in case a timer should have been set and was not. */
	for (int timer = 0; timer < RQ_TIMERS; timer++)
		expired[timer] = entry->timers[timer] <= now;
	expired[RQ_TIMER_JOBS] |= expired[RQ_TIMER_SWEEP];
	expired[RQ_TIMER_TIDY] &= expired[RQ_TIMER_SWEEP];

	for (int timer = 0; timer < RQ_TIMERS; timer++)
	{
		timers->next[timer] = RQ_NEVER;
		if (expired[timer])
			entry->timers[timer] = RQ_NEVER;
	}
	if (expired[RQ_TIMER_SWEEP])
		entry->pruned_to = RQ_ALWAYS;
	if (expired[RQ_TIMER_TIDY] && entry->last_tidy_at > now)
		entry->timers[RQ_TIMER_TIDY] = entry->last_tidy_at;
	rq_entry_unlock(entry);
	return true;
}

/* Set each timer no later than timers->next. */
void
rq_timers_restart(RqQueueEntry *entry, const RqTimers *timers)
{
	rq_entry_lock(entry);
	if (rq_entry_is(entry, timers->key))
		for (int timer = 0; timer < RQ_TIMERS; timer++)
			entry->timers[timer] =
				Min(entry->timers[timer], timers->next[timer]);
	rq_entry_unlock(entry);
}

/*
 * Have the database tidied once this time has come.  Tidying runs SQL, so the
 * keeper of an idle database does none unless asked.  Of all the times asked
 * for, the earliest and the latest are remembered.
 */
void
rq_entry_ask_tidy(RqQueueEntry *entry, TimestampTz at)
{
	rq_entry_lock(entry);
	entry->timers[RQ_TIMER_TIDY] = Min(entry->timers[RQ_TIMER_TIDY], at);
	entry->last_tidy_at = Max(entry->last_tidy_at, at);
	rq_entry_unlock(entry);
}

/* A role has been dropped, and any database may hold privileges of its. */
void
rq_entries_ask_tidy(int64 unused)
{
	for (int i = 0; i < rq_entries_count(); i++)
		rq_entry_ask_tidy(rq_entry_at(i), RQ_ALWAYS);
}

/*
 * History older than this is known to be gone, so pruning need not walk over
 * its dead index entries again.  Each sweep forgets the time, for the sake of
 * jobs whose transactions committed very late.
 */
TimestampTz
rq_timers_pruned_to(RqQueueEntry *entry)
{
	TimestampTz to;

	LWLockAcquire(&entry->lock, LW_SHARED);
	to = entry->pruned_to;
	LWLockRelease(&entry->lock);
	return to;
}

void
rq_timers_set_pruned_to(RqQueueEntry *entry, TimestampTz to)
{
	rq_entry_lock(entry);
	entry->pruned_to = to;
	rq_entry_unlock(entry);
}
