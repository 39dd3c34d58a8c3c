/*
 * crash_record.c
 *		Which job a worker was running when it died.
 *
 * A job that kills its worker must use up its attempts, but the transaction
 * that would say so dies with it, and a signal takes shared memory too.  So
 * each worker keeps its current attempt in a small memory-mapped file, which
 * costs a few stores and outlives any process.  A worker that is told to quit
 * because another process crashed wipes its record first.  What remains is
 * moved to the table of deaths, by the worker itself on a FATAL error and by
 * the postmaster otherwise, and claimers look each job up there.
 *
 * A death names the attempt, so it stops matching the instant that a claimer's
 * answer commits, and is then forgotten.  The table is direct-mapped and has
 * no lock, and the file is never synced.  A death that is lost those ways
 * costs one more free start.
 *
 * The file is in a directory that base backups leave out, and any requested
 * shutdown removes it, so that the attempts it interrupts are not charged.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

typedef struct CrashRecord
{
	RqRunningJob deaths[DEATHS];
	PaddedRunningJob
		running[FLEXIBLE_ARRAY_MEMBER]; /* one for each slot of the pool */
} CrashRecord;

static volatile CrashRecord *record;

static Size
record_size(void)
{
	return offsetof(CrashRecord, running) +
		   max_worker_processes * sizeof(PaddedRunningJob);
}

/*
 * Map the file, keeping what it holds.  Every byte is written first: a store
 * into a hole would raise SIGBUS on a full disk.
 */
static void *
map_file(void)
{
	Size size = record_size();
	char *contents = palloc0(size);
	void *memory = MAP_FAILED;
	int fd = BasicOpenFile(CRASH_RECORD_FILE, O_RDWR | O_CREAT);

	if (fd >= 0 && pread(fd, contents, size, 0) >= 0 &&
		pwrite(fd, contents, size, 0) == (ssize_t) size)
		memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not map file \"%s\": %m", CRASH_RECORD_FILE));

	if (fd >= 0)
		close(fd);
	pfree(contents);
	return memory;
}

static void
remove_file(int code, Datum arg)
{
	if (code == 0)
		unlink(CRASH_RECORD_FILE);
}

/* In the postmaster, at start and after each crash. */
void
rq_crash_record_open(void)
{
	if (record == NULL)
	{
		void *memory = map_file();

		/* The server must start.  This still outlives all but the postmaster. */
		if (memory == MAP_FAILED)
			memory = mmap(NULL, record_size(), PROT_READ | PROT_WRITE,
						  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		if (memory == MAP_FAILED)
			ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY),
					errmsg("could not map anonymous shared memory: %m"));
		record = memory;
		on_proc_exit(remove_file, 0);
	}

	for (int slot = 0; slot < max_worker_processes; slot++)
		rq_crash_note_death(slot);
}

volatile RqRunningJob *
rq_crash_running_job(int slot)
{
	return &record->running[slot].running;
}

static volatile RqRunningJob *
death_of(int64 job_id)
{
	return &record->deaths[(uint64) job_id % DEATHS];
}

void
rq_crash_note_death(int slot)
{
	RqRunningJob running = record->running[slot].running;

	if (running.job_id != 0 && running.cause != RQ_DEATH_INNOCENT)
		*death_of(running.job_id) = running;
	pg_memory_barrier();
	record->running[slot].running.job_id = 0;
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

void
rq_crash_forget_death(int64 job_id)
{
	if (death_of(job_id)->job_id == job_id)
		death_of(job_id)->job_id = 0;
}

static volatile RqRunningJob *mine;

void
rq_crash_adopt_slot(int slot)
{
	mine = rq_crash_running_job(slot);
}

void
rq_crash_begin_job(const RqRunningJob *job, bool save)
{
	*mine = *job;
}

void
rq_crash_set_cause(RqDeathCause cause)
{
	mine->cause = cause;
}

void
rq_crash_end_job(void)
{
	mine->job_id = 0;
}

void
rq_crash_acquit_job(void)
{
	mine->job_id = 0;
}
