/*
 * worker.c
 *		The process that runs the jobs of one owner in one database.
 *
 * It gives one transaction at a time to the queue whose next job has the
 * highest priority, and of equals to the one that was served longest ago.
 * Ranking thousands of due queues takes longer than a transaction, so a ranking
 * is kept, within its top priority, for a time in proportion to what it cost.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "handler/effects.h"
#include "process/pool_process.h"
#include "process/worker_xact.h"
#include "process/yield.h"
#include "shared/settings.h"

/* How long to leave a queue whose next job is behind another worker's. */
#define NAP RQ_MILLISECOND

#define RANKING_SHARE 10
#define MAX_RANKING_AGE (10 * RQ_MILLISECOND)

/*
 * The queues that this worker, unlike the others, is leaving alone for a moment,
 * by entry number.  A wake-up of the queue ends the nap early.
 */
static struct
{
	TimestampTz until;
	uint32 wakeups;
} naps[RQ_MAX_QUEUES];

static TimestampTz
due_for_us(RqQueueEntry *entry)
{
	TimestampTz due = rq_yield_postpone(entry, rq_entry_worker_at(entry));
	int number = rq_entry_number(entry);

	return due < naps[number].until &&
				   rq_entry_wakeups(entry) == naps[number].wakeups
			   ? naps[number].until
			   : due;
}

typedef struct Candidate
{
	RqQueueEntry *entry;
	RqQueueKey key;
	int64 priority;
	TimestampTz served_at;
} Candidate;

static Candidate candidates[RQ_MAX_QUEUES];
static binaryheap *ranking; /* of pointers to those */
static TimestampTz ranked_until;
static int64 ranked_priority; /* the highest */

static Candidate
candidate(RqQueueEntry *entry, TimestampTz now)
{
	Candidate result = {entry};

	result.served_at = rq_entry_served_at(entry);
	result.priority =
		rq_entry_priority(entry, rq_slot_group(), now, &result.key);
	return result;
}

static int
compare_candidates(Datum first, Datum second, void *arg)
{
	const Candidate *a = (const Candidate *) DatumGetPointer(first);
	const Candidate *b = (const Candidate *) DatumGetPointer(second);

	if (a->priority != b->priority)
		return a->priority > b->priority ? 1 : -1;
	return timestamp_cmp_internal(b->served_at, a->served_at);
}

static const Candidate *
first_ranked(void)
{
	return binaryheap_empty(ranking) ? NULL
									 : (const Candidate *) DatumGetPointer(
										   binaryheap_first(ranking));
}

/* Rank the due queues afresh, and return the first, or NULL. */
static const Candidate *
rank_queues(TimestampTz now)
{
	Candidate *next = candidates;
	ListCell *cell;

	binaryheap_reset(ranking);
	ranked_priority = 0;
	foreach (cell, rq_process_queues())
	{
		if (due_for_us(lfirst(cell)) > now)
			continue;
		*next = candidate(lfirst(cell), now);
		ranked_priority = Max(ranked_priority, next->priority);
		if (next->priority >= 0)
			binaryheap_add_unordered(ranking, PointerGetDatum(next++));
	}
	binaryheap_build(ranking);
	ranked_until = now + Min((GetCurrentTimestamp() - now) * RANKING_SHARE,
							 MAX_RANKING_AGE);
	return first_ranked();
}

/* The next queue of the last ranking, or NULL if that is no longer good. */
static const Candidate *
reuse_ranking(TimestampTz now)
{
	const Candidate *best;

	while (now < ranked_until && (best = first_ranked()) != NULL &&
		   best->priority == ranked_priority)
	{
		/* Other workers have much the same ranking, and may have been first. */
		if (rq_entry_served_at(best->entry) == best->served_at &&
			due_for_us(best->entry) <= now)
			return best;
		binaryheap_remove_first(ranking);
	}
	return NULL;
}

/* Returns false if no queue is due. */
static bool
choose_queue(RqWorkerXact *xact)
{
	TimestampTz now = GetCurrentTimestamp();
	const Candidate *best = reuse_ranking(now);
	const Candidate *second;

	if (best == NULL && (best = rank_queues(now)) == NULL)
		return false;
	binaryheap_remove_first(ranking);
	second = first_ranked();
	*xact = (RqWorkerXact){.entry = best->entry,
						   .key = best->key,
						   .runner_up = second ? second->entry : NULL,
						   .min_priority = second ? second->priority : -1};
	return true;
}

/*
 * A reserved worker exits when its queue's reservation shrinks.  The launcher
 * then starts as many as are still wanted.
 */
static bool
reservation_holds(void)
{
	static int first_seen;
	List *entries = rq_process_queues();
	int reserved;

	if (rq_slot_group().queue_id == 0)
		return true;
	reserved = entries
				   ? rq_entry_info(linitial(entries)).profile.reserved_workers
				   : 0;
	if (first_seen == 0)
		first_seen = reserved;
	return reserved > 0 && reserved >= first_seen;
}

void
rq_worker_main(Datum arg)
{
	RqQueueEntry *last_served = NULL;

	rq_process_start();
	rq_effects_install_hooks();
	rq_yield_start();
	MemoryContextSwitchTo(TopMemoryContext);
	ranking = binaryheap_allocate(RQ_MAX_QUEUES, compare_candidates, NULL);

	while (rq_process_continues() && reservation_holds())
	{
		RqWorkerXact xact;

		rq_yield_reconsider();
		if (choose_queue(&xact))
		{
			int number = rq_entry_number(xact.entry);

			/* Our being there may have kept other workers from that queue. */
			if (last_served != NULL && last_served != xact.entry)
				rq_entry_wake_processes(last_served);
			last_served = xact.entry;

			naps[number].wakeups = rq_entry_wakeups(xact.entry);
			rq_yield_before_work();
			rq_worker_xact_run(&xact);
			rq_yield_after_work(xact.entry);
			naps[number].until =
				xact.blocked ? GetCurrentTimestamp() + NAP : RQ_ALWAYS;
		}
		else
		{
			rq_yield_before_sleep();
			if (!rq_process_sleep(due_for_us,
								  rq_idle_timeout_ms * RQ_MILLISECOND))
				break;
		}
	}
	proc_exit(0);
}
