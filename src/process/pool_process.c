/*
 * pool_process.c
 *		The life that workers and keepers have in common.
 *
 * A process takes the slot that the launcher set aside for it, connects, and
 * then alternates between transactions and sleep until it is dismissed or has
 * been idle for long enough.  An error aborts its transaction and is handed to
 * the caller; it does not end the process.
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

/* This lasts from one call of rq_process_continues to the next. */
static MemoryContext cycle_context;

static TimeoutId alarm_clock;
static TimestampTz last_worked;
static bool stats_pending;

/*
 * We are exiting, perhaps because of the job that we were running.  This runs
 * before the abort that lets go of it, so the next claimer is sure to know.
 */
static void
record_death(int code, Datum arg)
{
	if (PostmasterIsAlive())
		rq_crash_note_death();
	else
		rq_crash_acquit_job();
}

static void
leave_slot(int code, Datum arg)
{
	rq_slot_leave();
}

static void
alarm_expired(void)
{
	/* The server sets our latch after any timeout, and nothing more is needed. */
}

/* Take our slot and connect, or else exit. */
void
rq_process_start(void)
{
	RqProcessArgs args;
	RqGroupKey group;

	memcpy(&args, MyBgworkerEntry->bgw_extra, sizeof(args));
	if (!rq_slot_take(args.slot, args.generation))
		proc_exit(0);
	on_shmem_exit(leave_slot, 0);
	group = rq_slot_group();

	rq_crash_adopt_slot(args.slot);
	rq_interrupt_install_handlers();
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	if (rq_pool_is_blocked(group.database))
	{
		rq_slot_report(RQ_REPORT_NONE);
		proc_exit(0);
	}
	BackgroundWorkerInitializeConnectionByOid(group.database, group.role,
											  RQ_BYPASS_LOGIN_CHECK);
	before_shmem_exit(record_death, 0);

	SetConfigOption("application_name", MyBgworkerEntry->bgw_type, PGC_USERSET,
					PGC_S_SESSION);

	/*
	 * From PostgreSQL 17 this setting ends a session whose transaction runs
	 * long, which would count as a crash.  The queue's timeout governs instead.
	 */
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);

	alarm_clock = RegisterTimeout(USER_TIMEOUT, alarm_expired);
	cycle_context = AllocSetContextCreate(
		TopMemoryContext, "retry_queue cycle", ALLOCSET_DEFAULT_SIZES);
	last_worked = GetCurrentTimestamp();
	rq_slot_set_state(RQ_SLOT_BUSY, last_worked);
	rq_slot_report(RQ_REPORT_NONE);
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

	if (rq_slot_should_leave())
		return false;
	if (!rq_run_workers || DefaultXactReadOnly)
	{
		rq_slot_report(RQ_REPORT_WORKERS_OFF);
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
			if (rq_entry_is_served_by(rq_entry_at(i), rq_slot_group()))
				entries = lappend(entries, rq_entry_at(i));
		MemoryContextSwitchTo(old);
		listed = version;
	}
	return entries;
}

/*
 * Sleep until one of our queues is due or we are woken.  Returns false instead
 * if there has been nothing to do for "patience", and nothing is about to come
 * due.
 */
bool
rq_process_sleep(TimestampTz (*due_at)(RqQueueEntry *entry), int64 patience)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz until;
	TimestampTz due = RQ_NEVER;
	ListCell *cell;

	rq_crash_acquit_job();

	/* The clock may have been set back. */
	last_worked = Min(last_worked, now);
	until = last_worked + patience;

	if (stats_pending && now >= last_worked + STATS_DELAY)
		stats_pending = pgstat_report_stat(true) > 0;
	if (stats_pending)
		until = Min(until, last_worked + STATS_DELAY);

	rq_slot_set_state(RQ_SLOT_IDLE, last_worked);
	foreach (cell, rq_process_queues())
		due = Min(due, due_at(lfirst(cell)));
	if (now >= last_worked + patience)
	{
		if (due > now + RQ_SECOND)
			return false;
		until = due;
	}

	/* WaitLatch would round the time up to a millisecond. */
	if (due > now && rq_slot_announce_wake_time(due))
	{
		enable_timeout_at(alarm_clock, Min(due, until));
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1,
				  PG_WAIT_EXTENSION);
		disable_timeout(alarm_clock, false);
		ResetLatch(MyLatch);
	}
	rq_slot_set_state(RQ_SLOT_BUSY, last_worked);
	return true;
}

/*
 * Call "work" in a transaction.  Returns NULL if that committed, or else the
 * error, which is good until rq_process_continues.
 *
 * At REPEATABLE READ the transaction's own snapshot is not taken here.  It must
 * be taken after the claim, or the handler might not see what the producer wrote.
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
