/*
 * yield.c
 *		Leaving the CPUs and the WAL to the application.
 *
 * Workers that drain a backlog would use all of both, and lowering their
 * priority does nothing where the kernel shares CPUs out by session.  So each
 * worker measures what it uses, and between transactions asks policy/load.c
 * whether it competes with the clients.  If so it yields: it leaves alone the
 * backlog that it was working on, and every other job that was due already.  It
 * still starts what comes due afterwards, so a lone job is as prompt as ever.
 * A worker that is reserved for a queue never yields.
 *
 * The workers that go on may serve other owners, or be in one long job.  So
 * nobody yields for ever.  In time a worker takes a turn regardless, and then
 * it is another that finds itself to be one too many.
 *
 * Only Linux says how long a process has waited for a CPU.  Elsewhere workers
 * measure no use of it, and never yield.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "executor/instrument.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "process/yield.h"
#include "shared/loads.h"
#include "shared/settings.h"
#include "shared/slot.h"

/* A worker measures its load over this long, or over one longer transaction. */
#define TURN (20 * RQ_MILLISECOND)

/* It yields for at most so many times as long as its last turn. */
#define TURNS_YIELDED 10
#define LONGEST_YIELD (5 * RQ_SECOND)

#define RECHECK_INTERVAL (10 * RQ_MILLISECOND)

/* In bytes a microsecond, which is MB a second. */
#define BULK_WAL_RATE 8.0

/* What this process has used since it started. */
typedef struct Usage
{
	TimestampTz at;
	int64 running; /* microseconds */
	int64 runnable;
	uint64 wal_bytes;
} Usage;

static int statistics_file = -1;
static int ncpus = 1;

static Usage turn_began;
static int64 last_turn;	  /* its length */
static RqLoad load;		  /* in that turn */
static bool turn_is_owed; /* this one is to be had whoever else is running */

static bool yielding;
static RqQueueEntry *backlog; /* that we were working on, until it is gone */
static TimestampTz yielding_since;
static TimestampTz recheck_at;

static Usage
read_usage(void)
{
	Usage usage = {.at = GetCurrentTimestamp(),
				   .wal_bytes = pgWalUsage.wal_bytes};
	char line[100] = {0};

	/* It begins with the nanoseconds spent on a CPU, and waiting for one. */
	if (pread(statistics_file, line, sizeof(line) - 1, 0) > 0)
	{
		char *rest;

		usage.running = strtoi64(line, &rest, 10) / 1000;
		usage.runnable = usage.running + strtoi64(rest, NULL, 10) / 1000;
	}
	return usage;
}

static void
remove_at_exit(int code, Datum arg)
{
	rq_loads_remove_worker();
}

void
rq_yield_start(void)
{
#ifdef __linux__
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
	{
		ncpus = CPU_COUNT(&cpus);
		ReserveExternalFD();
		statistics_file =
			BasicOpenFile("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
	}
#endif
	before_shmem_exit(remove_at_exit, 0);
	turn_began = read_usage();
}

static void
end_turn(void)
{
	Usage now = read_usage();
	double length = (double) (now.at - turn_began.at);

	/* The clock may have been set back. */
	if (length > 0)
	{
		double bulk = (double) (now.wal_bytes - turn_began.wal_bytes) /
					  length / BULK_WAL_RATE;

		last_turn = now.at - turn_began.at;
		load.running =
			Min((double) (now.running - turn_began.running) / length, 1);
		load.runnable =
			Min((double) (now.runnable - turn_began.runnable) / length, 1);
		load.wal = Min(bulk, 1);
		if (rq_slot_group().queue_id == 0)
			rq_loads_rest_after(last_turn, bulk);
	}
	turn_began = now;
	turn_is_owed = false;
}

/* Count our load, unless we are to yield.  Returns whether we go on. */
static bool
go_on(void)
{
	rq_loads_sample_clients();
	return rq_loads_add_worker(&load,
							   rq_yield_to_clients && !turn_is_owed &&
								   rq_slot_group().queue_id == 0,
							   ncpus);
}

/* A transaction is about to begin, perhaps after a sleep. */
void
rq_yield_before_work(void)
{
	if (!yielding && rq_load_is_heavy(&load))
		rq_loads_add_worker(&load, false, ncpus);
}

/* A transaction on this queue has ended. */
void
rq_yield_after_work(RqQueueEntry *entry)
{
	TimestampTz now = GetCurrentTimestamp();

	if (yielding)
		return;
	if (now >= turn_began.at + TURN || now < turn_began.at)
		end_turn();

	if (!rq_load_is_heavy(&load))
		rq_loads_remove_worker();
	else if (!go_on())
	{
		yielding = true;
		backlog = rq_entry_worker_at(entry) <= now ? entry : NULL;
		yielding_since = now;
		recheck_at = now + RECHECK_INTERVAL;
	}
}

void
rq_yield_before_sleep(void)
{
	rq_loads_remove_worker();
}

/* Call this before choosing a queue.  It stops yielding when it is time to. */
void
rq_yield_reconsider(void)
{
	TimestampTz now;

	if (!yielding)
		return;
	now = GetCurrentTimestamp();
	if (now < recheck_at && now >= recheck_at - RECHECK_INTERVAL)
		return;

	turn_is_owed =
		now < yielding_since ||
		now >= yielding_since + Min(TURNS_YIELDED * last_turn, LONGEST_YIELD);
	if (backlog != NULL && rq_entry_worker_at(backlog) > now)
		backlog = NULL;
	recheck_at = now + RECHECK_INTERVAL;
	if (go_on())
	{
		yielding = false;
		turn_began = read_usage();
	}
}

/* When this worker should next turn to a queue that is due at this time. */
TimestampTz
rq_yield_postpone(const RqQueueEntry *entry, TimestampTz due)
{
	return yielding && (entry == backlog || due < yielding_since)
			   ? Max(due, recheck_at)
			   : due;
}
