/*
 * sharing_state.c
 *		What workers have learned about running a queue's jobs together.
 *
 * This only keeps it, in the queue's entry and under the entry's lock.  What it
 * means is for queue/sharing.c to say.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/queue_entry_private.h"
#include "shared/sharing_state.h"

RqPace
rq_sharing_state_read(RqQueueEntry *entry)
{
	RqPace pace;

	LWLockAcquire(&entry->lock, LW_SHARED);
	pace = entry->pace;
	LWLockRelease(&entry->lock);
	return pace;
}

/* The result may be changed until rq_sharing_state_unlock. */
RqPace *
rq_sharing_state_lock(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	return &entry->pace;
}

/*
 * Admit one worker at a time to the queue until then, or only if another one is
 * at work on it now.  Returns whether that was done.
 */
bool
rq_sharing_state_take_turns(RqQueueEntry *entry, TimestampTz until,
							bool only_if_contended)
{
	Assert(LWLockHeldByMeInMode(&entry->lock, LW_EXCLUSIVE));

	if (only_if_contended && entry->admitted <= 1)
		return false;
	entry->narrow_until = until;
	return true;
}

void
rq_sharing_state_unlock(RqQueueEntry *entry)
{
	rq_entry_unlock(entry);
}

/* For how long have the queue's claims been stopping at this same obstacle? */
int64
rq_sharing_state_time_stuck(RqQueueEntry *entry, int64 obstacle)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 duration;

	rq_entry_lock(entry);
	if (entry->stuck_on != obstacle || entry->stuck_since > now)
		entry->stuck_since = now;
	entry->stuck_on = obstacle;
	duration = now - entry->stuck_since;
	rq_entry_unlock(entry);
	return duration;
}
