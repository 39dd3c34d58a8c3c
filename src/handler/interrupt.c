/*
 * interrupt.c
 *		Stopping a handler from outside.
 *
 * To stop a run is to note the reason in it and cancel the query.  A handler
 * may swallow the cancel, so it is repeated, and a worker that has been
 * ignored for a second ends itself.  A long gap between two cancels means that
 * the process was off the CPU, and counts for little.
 *
 * A run that shares a transaction has no deadline.  A quick tick watches it
 * instead, and evicts a call that lasts through several ticks.  Ticks that
 * fall while the process is off the CPU count as one, so a busy machine does
 * not make a job look slow.
 *
 * Most of this runs in signal handlers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "handler/interrupt.h"
#include "internals/transaction.h"
#include "policy/pace.h"
#include "shared/crash_record.h"
#include "shared/slot.h"

#define TICKS_WHEN_SLOW 2
#define TICK_MS ((int) (RQ_PACE_SLOW / RQ_MILLISECOND / TICKS_WHEN_SLOW))
#define TICKS_WHEN_OVERDUE 5
#define REPEAT_MS 100
#define GRACE RQ_SECOND
#define LONGEST_GAP (GRACE / 4) /* the launcher too repeats more often */

static TimeoutId timer = MAX_TIMEOUTS;
static RqRun *volatile innermost; /* try_now and dispatch can nest */

static volatile sig_atomic_t sharing;
static volatile sig_atomic_t ticks;			/* in this transaction */
static volatile sig_atomic_t ticks_in_call; /* in the outermost run's call */

RqRun *
rq_interrupt_innermost(void)
{
	return innermost;
}

/* A FATAL error leaves runs unended, and the timer going. */
static bool
is_exiting(void)
{
	return proc_exit_inprogress;
}

static RqDeathCause
cause_of_death(RqStop why)
{
	switch (why)
	{
		case RQ_STOP_TIMEOUT:
			return RQ_DEATH_TIMEOUT;
		case RQ_STOP_ABORT:
			return RQ_DEATH_ABORT;
		case RQ_STOP_PREEMPTED:
			return RQ_DEATH_INNOCENT;
		default:
			return RQ_DEATH_UNKNOWN;
	}
}

/* The first reason given is the one that counts. */
static void
send_cancel(RqRun *run, RqStop why)
{
	TimestampTz now = GetCurrentTimestamp();

	if (!run->stop)
	{
		run->cancelled_at = now;
		run->ignored_for = 0;
		run->stop = why;
	}
	run->ignored_for += Max(Min(now - run->cancelled_at, LONGEST_GAP), 0);
	run->cancelled_at = now;

	if (rq_exec(run->mode)->in_worker && run->ignored_for >= GRACE)
	{
		rq_crash_set_cause(cause_of_death(run->stop));
		ProcDiePending = true;
	}
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static void
handle_timer(void)
{
	TimestampTz now = GetCurrentTimestamp();

	if (is_exiting())
		return;

	ticks++;
	ticks_in_call++;
	for (RqRun *run = innermost; run != NULL; run = run->outer)
	{
		if (run->stop)
			send_cancel(run, run->stop);
		else if (run->mode != RQ_EXEC_SHARED)
		{
			if (now >= run->deadline)
				send_cancel(run, RQ_STOP_TIMEOUT);
		}
		else if (ticks_in_call > 1 && rq_transaction_waits_for_lock())
			send_cancel(run, RQ_STOP_LOCK_WAIT);
		else if (ticks_in_call > TICKS_WHEN_SLOW)
			send_cancel(run, RQ_STOP_SLOW);
	}
}

/* Act on what others have asked through our slot. */
static void
heed_slot(RqRun *run)
{
	int64 job_id = rq_slot_job_to_abort();

	if (job_id != 0 && rq_jobs_search(run->jobs, run->njobs, job_id) >= 0)
	{
		run->aborted_job = job_id;
		send_cancel(run, RQ_STOP_ABORT);
	}
	else if (rq_slot_is_preempted())
		send_cancel(run, RQ_STOP_PREEMPTED);
}

static RqRun *
outermost(void)
{
	RqRun *run = is_exiting() ? NULL : innermost;

	while (run != NULL && run->outer != NULL)
		run = run->outer;
	return run;
}

/* The signal may come late, when the slot no longer asks for anything. */
static void
handle_sigusr2(SIGNAL_ARGS)
{
	int saved_errno = errno;

	if (outermost() != NULL)
		heed_slot(outermost());
	SetLatch(MyLatch);
	errno = saved_errno;
}

/*
 * A cancel is for the handler alone: our bookkeeping is never interrupted,
 * unless by the keeper's own lock_timeout, which comes as this signal too.
 */
static void
handle_sigint(SIGNAL_ARGS)
{
	if (outermost() != NULL || (rq_group_is_keeper(rq_slot_group()) &&
								get_timeout_indicator(LOCK_TIMEOUT, false)))
		StatementCancelHandler(postgres_signal_arg);
}

/* Another process has crashed, so our job is not to blame for our exit. */
static void
handle_sigquit(SIGNAL_ARGS)
{
	if (!is_exiting())
		rq_crash_acquit_job();
	SignalHandlerForCrashExit(postgres_signal_arg);
}

/* Called once by each process of the pool. */
void
rq_interrupt_install_handlers(void)
{
	pqsignal(SIGINT, handle_sigint);
	pqsignal(SIGUSR2, handle_sigusr2);
	pqsignal(SIGQUIT, handle_sigquit);
}

static void
set_timer(TimestampTz first, int interval_ms)
{
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, handle_timer);
	if (first == RQ_NEVER)
		disable_timeout(timer, false);
	else
		enable_timeout_every(timer, first, interval_ms);
}

/* Start or stop the tick, around a shared transaction. */
void
rq_interrupt_sharing(bool on)
{
	if (on == sharing)
		return;
	sharing = on;
	ticks = 0;
	set_timer(on ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS)
				 : RQ_NEVER,
			  TICK_MS);
}

/* Have the jobs of this shared transaction been slower than expected? */
bool
rq_interrupt_overdue(void)
{
	return sharing && ticks >= TICKS_WHEN_OVERDUE;
}

static void
set_timer_for_deadlines(void)
{
	TimestampTz first = RQ_NEVER;

	if (sharing)
		return;
	for (RqRun *run = innermost; run != NULL; run = run->outer)
	{
		TimestampTz repeat_at = run->cancelled_at + REPEAT_MS * RQ_MILLISECOND;

		first = Min(first, run->stop ? repeat_at : run->deadline);
	}
	set_timer(first, REPEAT_MS);
}

/* Stop a run from within its handler. */
void
rq_interrupt_stop(RqRun *run, RqStop why)
{
	send_cancel(run, why);
	set_timer_for_deadlines();
}

/* A batch that runs past this is split, so that each job gets its own in the end. */
static int64
shortest_timeout(const RqRun *run)
{
	int64 shortest = RQ_NEVER;

	for (int i = 0; i < run->njobs; i++)
	{
		int64 timeout = rq_job_timeout(run->jobs[i], run->queue->timeout);

		shortest = Min(shortest, timeout);
	}
	return shortest;
}

void
rq_interrupt_begin(RqRun *run)
{
	if (run->mode == RQ_EXEC_SHARED)
		ticks_in_call = 0;
	else
		run->deadline = GetCurrentTimestamp() + shortest_timeout(run);
	run->outer = innermost;
	pg_compiler_barrier();
	innermost = run;

	set_timer_for_deadlines();
	if (rq_exec(run->mode)->in_worker)
		heed_slot(run);
}

/* The handler is about to be called. */
void
rq_interrupt_note_call(RqRun *run)
{
	const RqJobForm *job = run->jobs[run->first]->form;

	if (!rq_exec(run->mode)->in_worker)
		return;
	ticks_in_call = 0;
	rq_crash_begin_job(
		&(RqRunningJob){.job_id = job->id,
						.started_at = GetCurrentTransactionStartTimestamp(),
						.pid = MyProcPid,
						.database = MyDatabaseId,
						.attempts = job->attempts,
						.suspect = (job->flags & RQ_JOB_SUSPECT) != 0,
						.in_batch = run->count > 1},
		run->mode != RQ_EXEC_SHARED);
}

void
rq_interrupt_end(RqRun *run)
{
	innermost = run->outer;
	set_timer_for_deadlines();

	/* A cancel that came too late for the handler must not hit what follows. */
	if (rq_exec(run->mode)->in_worker)
	{
		if (!ProcDiePending)
			rq_crash_end_job();
		QueryCancelPending = false;
	}
	else if (run->stop)
		QueryCancelPending = false;
}
