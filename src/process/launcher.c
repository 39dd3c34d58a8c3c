/*
 * launcher.c
 *		The process that starts all the others.
 *
 * It connects to no database.  In each pass it reads the queues' entries to see
 * which groups have work that no process is free to do, and leaves the rest to
 * worker_alloc.c.  Between passes it sleeps until the next queue comes due, or
 * it is woken.  While work is waiting it polls instead, so that producers need
 * not keep waking it.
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

#include "internals/backends.h"
#include "process/databases.h"
#include "process/launcher.h"
#include "process/worker_alloc.h"
#include "process/worker_groups.h"
#include "shared/pool_control.h"
#include "shared/queue_entry.h"
#include "shared/settings.h"
#include "shared/steady_clock.h"

#define POLL_INTERVAL (10 * RQ_MILLISECOND)
#define PASS_SHARE 20 /* it rests so many times as long as a pass took */
#define RESIGNAL_INTERVAL (200 * RQ_MILLISECOND)

/* The clock counts as set back if it has lost this much between passes. */
#define CLOCK_STEP (100 * RQ_MILLISECOND)

/* A group with no process gets one this long before it is needed. */
#define LEAD_TIME (100 * RQ_MILLISECOND)

void
rq_launcher_register(void)
{
	BackgroundWorker launcher = rq_groups_describe("launcher");

	launcher.bgw_restart_time = 1;
	RegisterBackgroundWorker(&launcher);
}

static void
resign(int code, Datum arg)
{
	rq_pool_set_launcher(NULL, RQ_ALWAYS);
}

/*
 * A setting, role or database has changed.  Whatever kept processes from
 * working may be gone, and so may a queue's owner.
 */
static void
forget_settings(void)
{
	rq_databases_forget_settings();
	rq_groups_forget_failures();
	for (int i = 0; i < rq_entries_count(); i++)
		rq_entry_forget_settings(rq_entry_at(i));
}

/*
 * Has the clock been set back since the last call?  The steady clock is read
 * inside the interval that the other one measures, so being descheduled between
 * two readings cannot look like a step.
 */
static bool
clock_went_back(void)
{
	static TimestampTz last_time;
	static int64 last_steady;
	int64 elapsed = rq_steady_clock() - last_steady;
	TimestampTz now = GetCurrentTimestamp();
	bool went_back =
		last_time != 0 && now < last_time + Max(elapsed, 0) - CLOCK_STEP;

	last_time = now;
	last_steady = rq_steady_clock();
	return went_back;
}

/*
 * Our sleeps are for a duration, and end on time whatever the clock does.  So
 * it falls to us to mend the times that everyone else goes by.
 */
static void
rewind_clock(void)
{
	rq_groups_forget_failures();
	rq_pool_rewind_clock(GetCurrentTimestamp());
	for (int i = 0; i < rq_entries_count(); i++)
		rq_entry_rewind_clock(rq_entry_at(i));
}

/* Take in what has happened since the last pass. */
static void
prepare_pass(void)
{
	static int64 listed_at;
	uint32 flags = rq_pool_take_launcher_flags();

	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		flags |= RQ_LAUNCHER_FORGET_SETTINGS;
	}
	if (clock_went_back())
		rewind_clock();

	if (flags & RQ_LAUNCHER_FORGET_SETTINGS)
		forget_settings();
	if (flags & RQ_LAUNCHER_REFRESH_HINTS)
		for (int i = 0; i < rq_entries_count(); i++)
			rq_entry_refresh_hints(rq_entry_at(i));
	if (flags & RQ_LAUNCHER_PROBE_DATABASES)
		rq_databases_probe_all();
	if ((flags & RQ_LAUNCHER_LIST_DATABASES) ||
		rq_steady_clock() >= listed_at + rq_sweep_interval_ms * RQ_MILLISECOND)
	{
		rq_databases_list();
		listed_at = rq_steady_clock();
	}
}

/* Tell worker_alloc.c what a queue needs.  Returns when to look at it again. */
static TimestampTz
consider(RqQueueEntry *entry, TimestampTz now)
{
	TimestampTz worker_at = rq_entry_worker_at(entry);
	TimestampTz keeper_at = rq_entry_keeper_at(entry);
	RqEntryInfo info;
	RqDatabase *database;
	TimestampTz next;

	if (worker_at > now + LEAD_TIME && keeper_at > now)
		return Min(worker_at - LEAD_TIME, keeper_at);

	info = rq_entry_info(entry);
	if (!OidIsValid(info.key.database) ||
		info.launch_status == RQ_LAUNCH_WORKERS_OFF)
		return RQ_NEVER;

	database = rq_databases_find(info.key.database);
	if (database == NULL || !rq_database_is_open(database))
	{
		rq_entry_set_launch_status(entry, info.key, RQ_LAUNCH_WORKERS_OFF);
		return RQ_NEVER;
	}

	next = keeper_at;
	if (keeper_at <= now)
		next = rq_worker_alloc_need((RqGroupKey){info.key.database}, 0,
									keeper_at, now);

	if (worker_at > now + LEAD_TIME || !OidIsValid(info.profile.run_as))
		worker_at -= LEAD_TIME;
	else
	{
		RqGroupKey group = {info.key.database, info.profile.run_as,
							info.key.queue_id};
		int reserved = info.profile.reserved_workers;
		RqLaunchStatus status = rq_worker_alloc_is_failing(group, reserved)
									? RQ_LAUNCH_CANNOT_CONNECT
									: RQ_LAUNCH_OK;

		worker_at = rq_worker_alloc_need(group, reserved, worker_at, now);
		if (status != info.launch_status)
			rq_entry_set_launch_status(entry, info.key, status);
	}
	return Min(next, worker_at);
}

/* Returns when the next pass is due. */
static TimestampTz
make_pass(TimestampTz now)
{
	TimestampTz next = now + rq_sweep_interval_ms * RQ_MILLISECOND;
	List *to_probe;
	ListCell *cell;

	rq_groups_count_slots(now);

	to_probe = rq_databases_to_probe();
	rq_entries_expect_more(to_probe != NIL);
	rq_entries_set_room(max_worker_processes -
						rq_backends_count_resident_workers());
	foreach (cell, to_probe)
	{
		TimestampTz at =
			rq_worker_alloc_need((RqGroupKey){lfirst_oid(cell)}, 0, now, now);

		next = Min(next, at);
	}
	for (int i = 0; i < rq_entries_count(); i++)
	{
		TimestampTz at = consider(rq_entry_at(i), now);

		next = Min(next, at);
	}

	rq_worker_alloc_finish(rq_entries_reserved_in_use(), now);
	return rq_pool_resignal() ? Min(next, now + RESIGNAL_INTERVAL) : next;
}

/*
 * Among many busy queues we are woken again during every pass.  So rest in
 * proportion to its length whatever the latch says, to leave the CPU to others.
 */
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

		/* Whatever changes during the pass must wake us for another. */
		rq_pool_set_launcher(MyLatch, RQ_NEVER);
		prepare_pass();
		now = GetCurrentTimestamp();
		next = make_pass(now);
		rq_pool_set_launcher(MyLatch,
							 next < now + POLL_INTERVAL ? RQ_ALWAYS : next);

		rest_after_pass(now);
		next = Max(next, now + POLL_INTERVAL);
		now = Max(now, GetCurrentTimestamp());
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(now, next),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
