/*
 * launcher.c
 *		The process that starts all the others.
 *
 * It connects to no database.  It reads the board to see which crews have work
 * that nobody is free to do, and leaves the rest to worker_alloc.c.  Between
 * passes it sleeps until the next queue comes due, or it is rung.  While work
 * is waiting it polls instead, so that producers need not keep ringing.
 *
 * Whatever it knows can be learned again, so it may be ended at any time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "process/databases.h"
#include "process/launcher.h"
#include "process/worker_alloc.h"
#include "process/worker_groups.h"
#include "shared/settings.h"

#define POLL_INTERVAL (10 * RQ_MILLISECOND)
#define PASS_SHARE 20 /* it rests so many times as long as a pass took */
#define RESIGNAL_INTERVAL (200 * RQ_MILLISECOND)

/* A crew with no process gets one this long before it is needed. */
#define LEAD_TIME (100 * RQ_MILLISECOND)

void
rq_launcher_register(void)
{
	BackgroundWorker launcher = rq_groups_describe("launcher");

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

static void
announce(Latch *latch, TimestampTz wake_at)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->launcher = latch;
	rq_pool->launcher_wake_at = wake_at;
	SpinLockRelease(&rq_pool->mutex);
	pg_memory_barrier();
}

static void
resign(int code, Datum arg)
{
	announce(NULL, RQ_ALWAYS);
}

static bool
take_flag(bool *flag)
{
	bool was;

	SpinLockAcquire(&rq_pool->mutex);
	was = *flag;
	*flag = false;
	SpinLockRelease(&rq_pool->mutex);
	return was;
}

/* What kept processes from working may be gone, and owners may be too. */
static void
forget_settings(void)
{
	rq_databases_forget_settings();
	rq_groups_forget_failures();

	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqQueueEntry *entry = rq_entry_at(i);

		rq_entry_lock(entry);
		entry->hindrance = RQ_UNHINDERED;
		entry->throttled_until = RQ_ALWAYS;
		entry->generation++;
		rq_entry_unlock(entry);
	}
}

static void
heed_requests(void)
{
	static TimestampTz listed_at;
	TimestampTz now = GetCurrentTimestamp();
	bool reload = ConfigReloadPending;

	if (reload)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	if (take_flag(&rq_pool->forget_settings) || reload)
		forget_settings();
	if (take_flag(&rq_pool->probe_databases))
		rq_databases_probe_all();
	if (take_flag(&rq_pool->list_databases) ||
		now >= listed_at + rq_sweep_interval_ms * RQ_MILLISECOND)
	{
		rq_databases_list();
		listed_at = now;
	}
}

/* Tell worker_alloc.c what a queue needs.  Returns when to look at it again. */
static TimestampTz
consider(RqQueueEntry *entry, TimestampTz now)
{
	TimestampTz worker_at = rq_entry_worker_at(entry);
	TimestampTz keeper_at = rq_entry_keeper_at(entry);
	RqQueueKey key = entry->key;
	RqProfile profile = entry->profile;
	RqDatabase *database;
	TimestampTz next;

	if (worker_at > now + LEAD_TIME && keeper_at > now)
		return Min(worker_at - LEAD_TIME, keeper_at);
	if (!OidIsValid(key.database) || entry->hindrance == RQ_WORKERS_OFF)
		return RQ_NEVER;

	database = rq_databases_find(key.database);
	if (database == NULL || !rq_database_is_open(database))
	{
		entry->hindrance = RQ_WORKERS_OFF;
		return RQ_NEVER;
	}

	next = keeper_at;
	if (keeper_at <= now)
		next = rq_worker_alloc_need((RqGroupKey){key.database}, 0, keeper_at,
									now);

	if (worker_at > now + LEAD_TIME || !OidIsValid(profile.run_as))
		worker_at -= LEAD_TIME;
	else
	{
		RqGroupKey group = {key.database, profile.run_as, key.queue_id};

		worker_at = rq_worker_alloc_need(group, profile.reserved_workers,
										 worker_at, now);
		entry->hindrance =
			rq_worker_alloc_is_failing(group, profile.reserved_workers)
				? RQ_CANNOT_CONNECT
				: RQ_UNHINDERED;
	}
	return Min(next, worker_at);
}

/* Returns when the next pass is due. */
static TimestampTz
make_pass(TimestampTz now)
{
	TimestampTz next = now + rq_sweep_interval_ms * RQ_MILLISECOND;
	int reserved = 0;
	ListCell *cell;

	rq_groups_count_slots(now);

	foreach (cell, rq_databases_to_probe())
	{
		TimestampTz at =
			rq_worker_alloc_need((RqGroupKey){lfirst_oid(cell)}, 0, now, now);

		next = Min(next, at);
	}
	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqQueueEntry *entry = rq_entry_at(i);
		TimestampTz at = consider(entry, now);

		next = Min(next, at);
		if (OidIsValid(entry->profile.run_as))
			reserved += entry->profile.reserved_workers;
	}

	rq_worker_alloc_finish(reserved, now);
	return rq_pool_resignal() ? Min(next, now + RESIGNAL_INTERVAL) : next;
}

/* Whatever the latch says: among many busy queues every pass is rung. */
static void
rest_after_pass(TimestampTz began)
{
	int64 rest =
		Min((GetCurrentTimestamp() - began) * PASS_SHARE, POLL_INTERVAL);

	if (rest >= RQ_MILLISECOND)
		WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  (long) (rest / RQ_MILLISECOND), PG_WAIT_EXTENSION);
}

void
rq_launcher_main(Datum arg)
{
	MemoryContext pass_context = AllocSetContextCreate(
		TopMemoryContext, "retry_queue launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, SIG_IGN);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("default_transaction_isolation", "read committed",
					PGC_SUSET, PGC_S_OVERRIDE);
	before_shmem_exit(resign, 0);
	forget_settings();

	for (;;)
	{
		TimestampTz now;
		TimestampTz next;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(pass_context);
		MemoryContextReset(pass_context);

		/* Whatever changes during the pass must ring. */
		announce(MyLatch, RQ_NEVER);
		heed_requests();
		now = GetCurrentTimestamp();
		next = make_pass(now);
		announce(MyLatch, next < now + POLL_INTERVAL ? RQ_ALWAYS : next);

		rest_after_pass(now);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(
					  GetCurrentTimestamp(), Max(next, now + POLL_INTERVAL)),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
