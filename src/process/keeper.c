/*
 * keeper.c
 *		The process that looks after the queues of one database.
 *
 * It makes their entries in shared memory, and then visits each queue whose
 * timers have expired, to run its maintenance tasks in a transaction.  It is a
 * superuser's session, and never runs users' code.
 *
 * Invariant: a timer that the keeper has cleared is set again before the keeper
 * goes on or exits, whether or not the visit succeeded.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "process/pool_process.h"
#include "queue/maintenance.h"
#include "shared/locks.h"
#include "shared/queue_locks.h"
#include "shared/settings.h"
#include "store/catalog.h"

/* The pool has one keeper, so an idle one soon frees its slot for another. */
#define PATIENCE (10 * RQ_SECOND)

/* How long a queue is left after a visit that failed, or found it missing. */
#define RETRY_AFTER_ERROR (5 * RQ_SECOND)
#define RETRY_WHEN_MISSING RQ_SECOND

typedef struct Visit
{
	RqQueueEntry *entry; /* NULL between visits */
	RqTimers timers;
} Visit;

static Visit visit;

static void
attach_queues(void *arg)
{
	ListCell *cell;

	if (!rq_catalog_try_enter())
		return;
	foreach (cell, rq_queue_ids())
		if (rq_entry_attach(rq_queue_key(lfirst_int(cell))) == NULL)
		{
			ereport(
				WARNING, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg(
					"retry_queue: the cluster has more than %d queues, so some do not run",
					RQ_MAX_QUEUES));
			break;
		}
}

static void
maintain_database(void *arg)
{
	rq_maintain_database();
}

static void
report_inactive(const RqQueue *queue)
{
	static bool reported;

	if (!reported)
		ereport(
			LOG,
			errmsg(
				"retry_queue: queue \"%s\" came by a dump or replication and is inactive",
				queue->name),
			errhint(
				"Once the restore is complete, run SELECT retry_queue.activate() in that database."));
	reported = true;
}

/*
 * Free the entry of a queue that we cannot see, if it is really gone.  The locks
 * tell that from a queue whose creation has yet to commit.
 */
static void
forget_queue(RqQueueKey key)
{
	if (rq_lock(RQ_LOCK_NEW_QUEUES, 0, ExclusiveLock, false) &&
		rq_queue_try_lock_to_drop(key.queue_id) &&
		!(rq_catalog_try_reenter(key.install) &&
		  rq_queue_by_id(key.queue_id) != NULL))
		rq_entry_detach(key);
}

static void
maintain_queue(void *arg)
{
	RqQueueKey key = visit.timers.key;
	RqQueue *queue = NULL;
	bool busy;

	if (rq_catalog_try_reenter(key.install))
		queue = rq_queue_try_use(key.queue_id, &busy);

	if (queue == NULL)
	{
		forget_queue(key);
		visit.timers.next[RQ_TIMER_SWEEP] =
			GetCurrentTimestamp() + RETRY_WHEN_MISSING;
	}
	else if (!queue->active)
		report_inactive(queue);
	else
	{
		pgstat_report_activity(STATE_RUNNING, queue->name);
		rq_maintain_for_keeper(queue, &visit.timers);
	}
}

static void
end_visit(void)
{
	RqQueueEntry *entry = visit.entry;

	visit.entry = NULL;
	rq_timers_restart(entry, &visit.timers);
}

/* What the visit did is undone, so leave everything to a sweep at that time. */
static void
fail_visit(TimestampTz retry_at)
{
	for (int timer = 0; timer < RQ_TIMERS; timer++)
		visit.timers.next[timer] =
			timer == RQ_TIMER_SWEEP ? retry_at : RQ_NEVER;
	end_visit();
}

/* We are exiting, and another keeper will start over. */
static void
abandon_visit(int code, Datum arg)
{
	if (visit.entry != NULL)
		fail_visit(RQ_ALWAYS);
}

/* Returns false if the transaction failed. */
static bool
transact_or_log(void (*work)(void *arg))
{
	ErrorData *error = rq_process_transaction(work, NULL);

	if (error != NULL)
		rq_process_log_error(error);
	return error == NULL;
}

static void
visit_queue(RqQueueEntry *entry, TimestampTz now)
{
	if (!rq_timers_take(entry, now, &visit.timers))
		return;

	visit.entry = entry;
	if (transact_or_log(maintain_queue))
		end_visit();
	else
		fail_visit(GetCurrentTimestamp() + RETRY_AFTER_ERROR);
}

/* The next queue that is due, in turn, or NULL. */
static RqQueueEntry *
next_entry(TimestampTz now)
{
	static int position;
	List *entries = rq_process_queues();

	for (int i = 0; i < list_length(entries); i++)
	{
		position = (position + 1) % list_length(entries);
		if (rq_entry_keeper_at(list_nth(entries, position)) <= now)
			return list_nth(entries, position);
	}
	return NULL;
}

void
rq_keeper_main(Datum arg)
{
	/* The database's owner may have set any of these. */
	static const char *const settings[][2] = {
		{"search_path", ""},
		{"default_transaction_isolation", "read committed"},
		{"lock_timeout", "2s"},
	};

	rq_process_start();
	before_shmem_exit(abandon_visit, 0);
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET,
						PGC_S_OVERRIDE);

	if (!rq_process_continues())
		proc_exit(0);
	if (!transact_or_log(attach_queues))
	{
		rq_slot_report(RQ_REPORT_FAILED);
		proc_exit(0);
	}
	rq_slot_report_probed();

	while (rq_process_continues() && rq_process_queues() != NIL)
	{
		TimestampTz now = GetCurrentTimestamp();
		RqQueueEntry *entry = next_entry(now);

		if (entry != NULL)
			visit_queue(entry, now);
		else if (rq_maintain_database_is_due())
			transact_or_log(maintain_database);
		else if (!rq_process_sleep(
					 rq_entry_keeper_at,
					 Min(PATIENCE, rq_idle_timeout_ms * RQ_MILLISECOND)))
			break;
	}
	proc_exit(0);
}
