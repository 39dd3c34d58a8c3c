/*
 * worker.c
 *		The process that runs the jobs of one owner in one database.
 *
 * It gives one transaction at a time to the queue whose next job has the
 * highest priority, and of equals to the one that was served longest ago.
 */
#include "postgres.h"

#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "handler/session.h"
#include "policy/priority.h"
#include "process/member.h"
#include "process/shift.h"
#include "shared/settings.h"

/* How long to leave a queue whose next job is behind another worker's. */
#define NAP RQ_MILLISECOND

/* A nap ends early if the queue rings.  This concerns us alone. */
static struct
{
	TimestampTz until;
	uint32 rings;
} naps[RQ_MAX_QUEUES];

static TimestampTz
due_for_us(RqEntry *entry)
{
	TimestampTz due = rq_entry_worker_at(entry);
	int number = rq_board_number(entry);

	return due < naps[number].until && entry->rings == naps[number].rings
			   ? naps[number].until
			   : due;
}

typedef struct Candidate
{
	RqEntry *entry;
	RqEntryKey key;
	int64 priority;
	TimestampTz served_at;
} Candidate;

static Candidate
candidate(RqEntry *entry, TimestampTz now)
{
	Candidate result = {entry};

	LWLockAcquire(&entry->lock, LW_SHARED);
	result.key = entry->key;
	result.served_at = entry->served_at;
	result.priority =
		rq_priority_choose(entry->marks, entry->profile.priority_aging, now)
			.priority;
	if (!rq_crew_serves(rq_member_slot->crew, entry))
		result.priority = -1;
	LWLockRelease(&entry->lock);
	return result;
}

static bool
goes_before(const Candidate *a, const Candidate *b)
{
	return a->priority > b->priority ||
		   (a->priority == b->priority && a->served_at < b->served_at);
}

/* Returns false if no queue is due. */
static bool
choose_queue(RqShift *shift)
{
	TimestampTz now = GetCurrentTimestamp();
	Candidate best = {.priority = -1, .served_at = RQ_ALWAYS};
	Candidate second = best;
	ListCell *cell;

	foreach (cell, rq_member_entries())
	{
		Candidate next;

		if (due_for_us(lfirst(cell)) > now)
			continue;
		next = candidate(lfirst(cell), now);
		if (goes_before(&next, &best))
		{
			second = best;
			best = next;
		}
		else if (goes_before(&next, &second))
			second = next;
	}

	*shift = (RqShift){.entry = best.entry,
					   .key = best.key,
					   .runner_up = second.entry,
					   .min_priority = second.priority};
	return best.entry != NULL;
}

/* A reserved worker goes when the reservation changes, to be counted anew. */
static bool
reservation_holds(void)
{
	static int first_seen;
	List *entries = rq_member_entries();
	int reserved;

	if (rq_member_slot->crew.queue_id == 0)
		return true;
	reserved = entries
				   ? ((RqEntry *) linitial(entries))->profile.reserved_workers
				   : 0;
	if (first_seen == 0)
		first_seen = reserved;
	return reserved > 0 && reserved >= first_seen;
}

void
rq_worker_main(Datum arg)
{
	rq_member_join();
	rq_session_install_hooks();

	while (rq_member_stays() && reservation_holds())
	{
		RqShift shift;

		if (choose_queue(&shift))
		{
			int number = rq_board_number(shift.entry);

			naps[number].rings = shift.entry->rings;
			rq_shift_work(&shift);
			naps[number].until =
				shift.blocked ? GetCurrentTimestamp() + NAP : RQ_ALWAYS;
		}
		else if (!rq_member_rest(due_for_us,
								 rq_idle_timeout_ms * RQ_MILLISECOND))
			break;
	}
	proc_exit(0);
}
