/*
 * pool_process.c
 *		The life that workers and keepers have in common.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "handler/interrupt.h"
#include "process/pool_process.h"
#include "shared/crash_record.h"
#include "shared/settings.h"
#include "store/scan.h"

/* Table statistics are flushed after this long at rest, for autovacuum. */
#define STATS_DELAY RQ_SECOND

static int slot_number;
static MemoryContext
	cycle_context; /* lasts from one transaction to the next */
static TimeoutId alarm_clock;
static TimestampTz last_worked;
static bool stats_pending;

/* This runs before the abort that lets go of the job. */
static void
record_death(int code, Datum arg)
{
	if (PostmasterIsAlive())
		rq_crash_note_death(slot_number);
	else
		rq_crash_running_job(slot_number)->job_id = 0;
}

static void
leave_slot(int code, Datum arg)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_my_slot->state = RQ_SLOT_LEFT;
	rq_my_slot->pid = 0;
	SpinLockRelease(&rq_pool->mutex);
	rq_pool_wake_launcher();
}

/* The launcher may have given up on us, or been restarted. */
static bool
take_slot(void)
{
	RqProcessArgs args;
	bool ours;

	memcpy(&args, MyBgworkerEntry->bgw_extra, sizeof(args));
	slot_number = args.slot;
	rq_my_slot = &rq_pool->slots[slot_number];

	SpinLockAcquire(&rq_pool->mutex);
	ours = rq_my_slot->state == RQ_SLOT_STARTING &&
		   rq_my_slot->generation == args.generation;
	if (ours)
	{
		rq_my_slot->pid = MyProcPid;
		rq_my_slot->latch = MyLatch;
	}
	SpinLockRelease(&rq_pool->mutex);
	return ours;
}

static void
set_state(RqSlotState state, TimestampTz since)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_my_slot->state = state;
	rq_my_slot->since = since;
	rq_my_slot->wake_at = RQ_NEVER;
	SpinLockRelease(&rq_pool->mutex);
	pg_memory_barrier();
}

void
rq_process_report(RqReport report)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_my_slot->report = report;
	SpinLockRelease(&rq_pool->mutex);
}

static void
alarm_expired(void)
{
	/* The timer has set our latch, which is all. */
}

/* Take our slot and connect, or else exit. */
void
rq_process_start(void)
{
	RqGroupKey group;

	if (!take_slot())
		proc_exit(0);
	on_shmem_exit(leave_slot, 0);
	group = rq_my_slot->group;

	rq_crash_adopt_slot(slot_number);
	rq_interrupt_adopt_slot(slot_number);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	if (rq_pool_is_blocked(group.database))
	{
		rq_process_report(RQ_REPORT_NONE);
		proc_exit(0);
	}
	BackgroundWorkerInitializeConnectionByOid(group.database, group.role,
											  RQ_BYPASS_LOGIN_CHECK);
	before_shmem_exit(record_death, 0);

	SetConfigOption("application_name", MyBgworkerEntry->bgw_type, PGC_USERSET,
					PGC_S_SESSION);
	alarm_clock = RegisterTimeout(USER_TIMEOUT, alarm_expired);
	cycle_context = AllocSetContextCreate(
		TopMemoryContext, "retry_queue cycle", ALLOCSET_DEFAULT_SIZES);
	last_worked = GetCurrentTimestamp();
	set_state(RQ_SLOT_BUSY, last_worked);
	rq_process_report(RQ_REPORT_NONE);
}

static bool
asked_to_leave(void)
{
	RqSlot *slot = rq_my_slot;
	bool leave;

	SpinLockAcquire(&rq_pool->mutex);
	if (!slot->must_leave && slot->may_leave && rq_pool->vacancies_wanted > 0)
	{
		rq_pool->vacancies_wanted--;
		slot->must_leave = true;
	}
	leave = slot->must_leave;
	slot->preempted = false;
	slot->abort_job = 0;
	SpinLockRelease(&rq_pool->mutex);
	return leave;
}

/* Call this between transactions.  Returns false when it is time to exit. */
bool
rq_process_continues(void)
{
	MemoryContextSwitchTo(cycle_context);
	MemoryContextReset(cycle_context);

	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}

	if (asked_to_leave())
		return false;
	if (!rq_run_workers || DefaultXactReadOnly)
	{
		rq_process_report(RQ_REPORT_WORKERS_OFF);
		return false;
	}
	return true;
}

/* The entries of the queues that we serve. */
List *
rq_process_queues(void)
{
	static List *entries;
	static uint32 listed;
	uint32 version = rq_entries_version();

	if (version != listed)
	{
		MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

		list_free(entries);
		entries = NIL;
		for (int i = 0; i < rq_entries_count(); i++)
			if (rq_group_serves(rq_my_slot->group, rq_entry_at(i)))
				entries = lappend(entries, rq_entry_at(i));
		MemoryContextSwitchTo(old);
		listed = version;
	}
	return entries;
}

/* Returns false if someone has rung since we went idle. */
static bool
announce_wake_time(TimestampTz at)
{
	bool woken;

	SpinLockAcquire(&rq_pool->mutex);
	woken = rq_my_slot->wake_at != RQ_NEVER || rq_my_slot->must_leave;
	if (!woken)
		rq_my_slot->wake_at = at;
	SpinLockRelease(&rq_pool->mutex);
	return !woken;
}

/*
 * Sleep until a queue is due or we are rung.  Returns false instead if there has
 * been nothing to do for "patience", and nothing is about to come due.
 */
bool
rq_process_sleep(TimestampTz (*due_at)(RqQueueEntry *entry), int64 patience)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz until = last_worked + patience;
	TimestampTz due = RQ_NEVER;
	ListCell *cell;

	if (stats_pending && now >= last_worked + STATS_DELAY)
		stats_pending = pgstat_report_stat(true) > 0;
	if (stats_pending)
		until = Min(until, last_worked + STATS_DELAY);

	set_state(RQ_SLOT_IDLE, last_worked);
	foreach (cell, rq_process_queues())
		due = Min(due, due_at(lfirst(cell)));
	if (now >= last_worked + patience)
	{
		if (due > now + RQ_SECOND)
			return false;
		until = due;
	}

	/* WaitLatch would round the time up to a millisecond. */
	if (due > now && announce_wake_time(due))
	{
		enable_timeout_at(alarm_clock, Min(due, until));
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
				  PG_WAIT_EXTENSION);
		disable_timeout(alarm_clock, false);
		ResetLatch(MyLatch);
	}
	set_state(RQ_SLOT_BUSY, last_worked);
	return true;
}

/*
 * Call "work" in a transaction, with a snapshot that is not one the transaction
 * would keep.  Returns the error that aborted it, good until rq_process_continues.
 */
ErrorData *
rq_process_transaction(void (*work)(void *arg), void *arg)
{
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(IsolationUsesXactSnapshot()
							   ? rq_fresh_snapshot()
							   : GetTransactionSnapshot());
		MemoryContextSwitchTo(cycle_context);
		work(arg);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(cycle_context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(cycle_context);

	pgstat_report_activity(STATE_IDLE, NULL);
	stats_pending = pgstat_report_stat(false) > 0;
	last_worked = GetCurrentTimestamp();
	return error;
}

/* Write an error to the server log, and carry on. */
void
rq_process_log_error(ErrorData *error)
{
	error->elevel = WARNING;
	error->message =
		psprintf("%s: %s", MyBgworkerEntry->bgw_type, error->message);
	ThrowErrorData(error);
}
