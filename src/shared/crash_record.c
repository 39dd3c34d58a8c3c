/*
 * crash_record.c
 *		Which job a worker was running when it died.
 *
 * A job that kills its worker must use up its attempts, but the transaction
 * that would say so dies with it, and after a signal the server resets its
 * shared memory too.  So each worker keeps its current attempt in a mapping of
 * our own, which the postmaster makes once and keeps.  That costs a few stores.
 * A worker that is told to quit because another process crashed wipes its
 * record first.  What remains is moved to the table of deaths, by the worker
 * itself on a FATAL error and by the postmaster otherwise, and claimers look
 * each job up there.
 *
 * A job can also take the postmaster with it, as when a container is killed for
 * its memory.  For that the mapping has a copy in a file, read at start.  The
 * file is written, never mapped: a store into a mapped file raises SIGBUS if
 * the disk is full or the file has been truncated, whereas a write just fails.
 * A job that has a transaction to itself is written there as it begins, which
 * is cheap beside its commit.  One that shares a transaction is not; if it lasts
 * long enough to do such harm, it is undone and run alone.
 *
 * A death names the attempt, so it stops matching the instant that a claimer's
 * answer commits, and is then forgotten.  The table is direct-mapped and has
 * no lock, and the file is never synced and its errors are ignored.  A death
 * that is lost in any of those ways costs one more free start.
 *
 * The file is in a directory that base backups leave out, and any requested
 * shutdown removes it, so that the attempts it interrupts are not charged.
 */
#include "postgres.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/atomics.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "shared/crash_record.h"

#define CRASH_RECORD_FILE PG_STAT_TMP_DIR "/retry_queue"
#define DEATHS 1024

/* Workers write these for every job, so each has a cache line to itself. */
typedef union PaddedRunningJob
{
	RqRunningJob running;
	char padding[PG_CACHE_LINE_SIZE];
} PaddedRunningJob;

/* The layout of both the mapping and the file. */
typedef struct CrashRecord
{
	RqRunningJob deaths[DEATHS];
	PaddedRunningJob slots[FLEXIBLE_ARRAY_MEMBER];
} CrashRecord;

static volatile CrashRecord *record;

/* Only a process of the pool has these. */
static volatile RqRunningJob *my_job;
static int my_file = -1;
static volatile sig_atomic_t file_names_job; /* in our slot */

static Size
record_size(void)
{
	return offsetof(CrashRecord, slots) +
		   max_worker_processes * sizeof(PaddedRunningJob);
}

/* Returns -1 on failure.  This never raises an error: a commit action calls it. */
static int
open_file(void)
{
	return open(CRASH_RECORD_FILE, O_RDWR | O_CREAT | O_CLOEXEC,
				pg_file_create_mode);
}

/* Copy a part of the mapping to its place in the file. */
static bool
save(int file, const volatile void *part, Size size)
{
	off_t offset = (const volatile char *) part - (volatile char *) record;

	return file >= 0 && pwrite(file, unvolatize(const void *, part), size,
							   offset) == (ssize_t) size;
}

/* The same for a process that does not keep the file open. */
static bool
open_and_save(const volatile void *part, Size size)
{
	int file = open_file();
	bool saved = save(file, part, size);
	int saved_errno = errno;

	if (file >= 0)
		close(file);
	errno = saved_errno;
	return saved;
}

static void
save_all(void)
{
	/* A short write does not set errno. */
	errno = ENOSPC;
	if (!open_and_save(record, record_size()))
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", CRASH_RECORD_FILE));
}

/* Whatever the file lacks is left zero, which names no job. */
static void
load_all(void *memory)
{
	int file = open_file();

	if (file < 0)
		return;
	if (pread(file, memory, record_size(), 0) < 0)
		memset(memory, 0, record_size());
	close(file);
}

static volatile RqRunningJob *
death_of(int64 job_id)
{
	return &record->deaths[(uint64) job_id % DEATHS];
}

/* Move a dead worker's job to the table.  Returns its place there, or NULL. */
static volatile RqRunningJob *
move_to_deaths(volatile RqRunningJob *running)
{
	volatile RqRunningJob *death = NULL;

	if (running->job_id != 0 && running->cause != RQ_DEATH_INNOCENT)
	{
		death = death_of(running->job_id);
		*death = *running;
	}
	pg_memory_barrier();
	running->job_id = 0;
	return death;
}

/* A crash ends the postmaster too if restart_after_crash is off. */
static void
at_postmaster_exit(int code, Datum arg)
{
	if (code == 0)
		unlink(CRASH_RECORD_FILE);
	else
		save_all();
}

/* In the postmaster, at start and after each crash, when no worker is alive. */
void
rq_crash_record_open(void)
{
	if (record == NULL)
	{
		void *memory = mmap(NULL, record_size(), PROT_READ | PROT_WRITE,
							MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY),
					errmsg("could not map anonymous shared memory: %m"));
		load_all(memory);
		record = memory;
		on_proc_exit(at_postmaster_exit, 0);
	}

	for (int slot = 0; slot < max_worker_processes; slot++)
		move_to_deaths(&record->slots[slot].running);
	save_all();
}

/* The job that a slot's worker is running, or 0.  This is only for display. */
int64
rq_crash_job_in_slot(int slot)
{
	return record->slots[slot].running.job_id;
}

void
rq_crash_adopt_slot(int slot)
{
	Assert(slot >= 0 && slot < max_worker_processes);

	my_job = &record->slots[slot].running;
	my_file = open_file();
	if (my_file >= 0)
		ReserveExternalFD();
}

static void
save_my_job(void)
{
	int saved_errno = errno;

	file_names_job = true;
	save(my_file, my_job, sizeof(RqRunningJob));
	file_names_job = my_job->job_id != 0;
	errno = saved_errno;
}

/* The handler is about to be called.  "save_to_file" costs a system call. */
void
rq_crash_begin_job(const RqRunningJob *job, bool save_to_file)
{
	if (unlikely(file_names_job) && !save_to_file)
		rq_crash_acquit_job();
	*my_job = *job;
	if (save_to_file)
		save_my_job();
}

/* The worker is about to end itself, for this reason. */
void
rq_crash_set_cause(RqDeathCause cause)
{
	my_job->cause = cause;
}

/*
 * The handler has returned.  To save a write for each job, the file goes on
 * naming this one until the next begins or rq_crash_acquit_job is called.
 */
void
rq_crash_end_job(void)
{
	my_job->job_id = 0;
}

/* No job of ours is to be blamed if we die now, even with the postmaster. */
void
rq_crash_acquit_job(void)
{
	my_job->job_id = 0;
	if (file_names_job)
		save_my_job();
}

/* We are exiting, so blame the job that we are running, if any. */
void
rq_crash_note_death(void)
{
	volatile RqRunningJob *death = move_to_deaths(my_job);

	if (death != NULL)
		save(my_file, death, sizeof(RqRunningJob));
	rq_crash_acquit_job();
}

/* Did this attempt kill a worker?  If so, fill in the other fields. */
bool
rq_crash_find_death(RqRunningJob *running)
{
	volatile RqRunningJob *death = death_of(running->job_id);

	if (death->job_id != running->job_id ||
		death->database != running->database ||
		death->attempts != running->attempts ||
		death->suspect != running->suspect)
		return false;
	*running = *death;
	return true;
}

/*
 * The commit action of the transaction that has answered for a death.  That goes by
 * the attempt's start, since the job may have killed its next worker by now.
 */
void
rq_crash_forget_death(TimestampTz started_at)
{
	for (int i = 0; i < DEATHS; i++)
	{
		volatile RqRunningJob *death = &record->deaths[i];

		if (death->job_id != 0 && death->started_at == started_at)
		{
			death->job_id = 0;
			open_and_save(death, sizeof(RqRunningJob));
		}
	}
}
