/*
 * keeper.c
 *		The process that looks after the queues of one database.
 *
 * It puts them on the board, does their chores when those come due, and sweeps
 * each now and then.  It is a superuser's session, and never runs users' code.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "process/pool_process.h"
#include "queue/maintenance.h"
#include "queue/resync.h"
#include "shared/locks.h"
#include "shared/settings.h"
#include "store/catalog.h"
#include "store/define.h"

#define PATIENCE (10 * RQ_SECOND)
#define SETBACK (5 * RQ_SECOND)

/* Sweeping a queue takes no more than this fraction of the time. */
#define SWEEP_SHARE 200

typedef struct Visit
{
	RqQueueEntry *entry;
	RqQueueKey key;
	bool sweep;
	TimestampTz maintenance_at; /* the next ones */
	TimestampTz sweep_at;
} Visit;

static Visit *visiting;
static bool tidy_wanted;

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
tidy(void *arg)
{
	if (rq_catalog_try_enter())
		rq_define_tidy();
}

static void
report_inactive(const RqQueue *queue)
{
	static bool reported;

	if (!reported)
		ereport(
			LOG,
			errmsg(
				"retry_queue: queue \"%s\" was restored from a dump and is inactive",
				queue->name),
			errhint(
				"Once the restore is complete, run SELECT retry_queue.activate() in that database."));
	reported = true;
}

static void
sweep(Visit *visit, const RqQueue *queue)
{
	TimestampTz began = GetCurrentTimestamp();
	TimestampTz now;

	/* After a restart, get every queue running before counting any. */
	if (visit->entry->marks_epoch != visit->entry->epoch)
	{
		rq_resync_marks(queue);
		visit->sweep_at = RQ_ALWAYS;
		return;
	}

	rq_resync_sweep(queue);
	now = GetCurrentTimestamp();
	visit->sweep_at =
		now + Max(rq_entries_sweep_interval(list_length(rq_process_queues())),
				  (now - began) * SWEEP_SHARE);
}

/* Free the entry of a queue that is gone, and not just yet to be committed. */
static void
forget_queue(RqQueueKey key)
{
	if (rq_lock(RQ_LOCK_NEW_QUEUES, 0, ExclusiveLock, false) &&
		rq_lock(RQ_LOCK_QUEUE, key.queue_id, ExclusiveLock, false) &&
		!(rq_catalog_try_reenter(key.install) &&
		  rq_queue_by_id(key.queue_id) != NULL))
		rq_entry_detach(key);
}

static void
look_after(void *arg)
{
	Visit *visit = arg;
	RqQueue *queue = NULL;
	bool busy;

	if (rq_catalog_try_reenter(visit->key.install))
		queue = rq_queue_try_use(visit->key.queue_id, &busy);

	if (queue == NULL)
	{
		forget_queue(visit->key);
		visit->sweep_at = GetCurrentTimestamp() + RQ_SECOND;
	}
	else if (!queue->active)
		report_inactive(queue);
	else
	{
		TimestampTz pruning;

		pgstat_report_activity(STATE_RUNNING, queue->name);
		if (visit->sweep)
			sweep(visit, queue);
		visit->maintenance_at = rq_maintain_jobs(queue);
		pruning = rq_maintain_history(queue);
		visit->maintenance_at = Min(visit->maintenance_at, pruning);
	}
}

static void
end_visit(void)
{
	const Visit *visit = visiting;
	RqQueueEntry *entry = visit->entry;

	visiting = NULL;
	rq_entry_lock(entry);
	if (rq_entry_is(entry, visit->key))
	{
		entry->maintenance_at =
			Min(entry->maintenance_at, visit->maintenance_at);
		entry->sweep_at = Min(entry->sweep_at, visit->sweep_at);
	}
	rq_entry_unlock(entry);
}

/* On exit.  Another keeper will start over. */
static void
abandon_visit(int code, Datum arg)
{
	if (visiting != NULL)
	{
		visiting->sweep_at = RQ_ALWAYS;
		end_visit();
	}
}

/* The entry's times are cleared first, so that one set meanwhile is kept. */
static void
visit_queue(RqQueueEntry *entry, TimestampTz now)
{
	Visit visit = {entry, .maintenance_at = RQ_NEVER, .sweep_at = RQ_NEVER};
	ErrorData *error;

	rq_entry_lock(entry);
	visit.key = entry->key;
	visit.sweep = entry->sweep_at <= now;
	if (visit.key.database == MyDatabaseId)
	{
		entry->maintenance_at = RQ_NEVER;
		if (visit.sweep)
		{
			entry->sweep_at = RQ_NEVER;
			entry->pruned_to = RQ_ALWAYS;
		}
		if (visit.sweep && entry->tidy_at <= now)
		{
			entry->tidy_at =
				entry->last_tidy_at > now ? entry->last_tidy_at : RQ_NEVER;
			tidy_wanted = true;
		}
	}
	rq_entry_unlock(entry);
	if (visit.key.database != MyDatabaseId)
		return;

	visiting = &visit;
	error = rq_process_transaction(look_after, &visit);
	if (error != NULL)
	{
		rq_process_log_error(error);
		visit.maintenance_at = RQ_NEVER;
		visit.sweep_at = GetCurrentTimestamp() + SETBACK;
	}
	end_visit();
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

static bool
transact_or_log(void (*work)(void *arg))
{
	ErrorData *error = rq_process_transaction(work, NULL);

	if (error != NULL)
		rq_process_log_error(error);
	return error == NULL;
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
		rq_process_report(RQ_REPORT_FAILED);
		proc_exit(0);
	}
	rq_my_slot->probed = true;

	while (rq_process_continues() && rq_process_queues() != NIL)
	{
		TimestampTz now = GetCurrentTimestamp();
		RqQueueEntry *entry = next_entry(now);

		if (entry != NULL)
			visit_queue(entry, now);
		else if (tidy_wanted)
		{
			transact_or_log(tidy);
			tidy_wanted = false;
		}
		else if (!rq_process_sleep(
					 rq_entry_keeper_at,
					 Min(PATIENCE, rq_idle_timeout_ms * RQ_MILLISECOND)))
			break;
	}
	proc_exit(0);
}
