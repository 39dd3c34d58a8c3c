/*
 * timing.c
 *		How long a process holds the locks that a queue's workers share.
 *
 * bench/locks/run has the linker send the extension's calls of the server's lock
 * functions here.  Each process logs its totals, in nanoseconds, when it exits.
 */
#include "postgres.h"

#include <time.h>

#include "miscadmin.h"
#include "storage/ipc.h"

#include "shared/locks.h"
#include "shared/tenant_private.h"

/* The linker gives these names their meaning. */
extern __typeof__(LWLockAcquire) __real_LWLockAcquire, __wrap_LWLockAcquire;
extern __typeof__(LWLockRelease) __real_LWLockRelease, __wrap_LWLockRelease;
extern __typeof__(rq_lock) __real_rq_lock, __wrap_rq_lock;
extern __typeof__(rq_unlock) __real_rq_unlock, __wrap_rq_unlock;

static int64 under_claim;
static int64 under_entry; /* and the rare others of our LWLocks */
static int64 under_tenants;

static void
report(int code, Datum arg)
{
	elog(LOG, "locks of %s: " INT64_FORMAT " " INT64_FORMAT " " INT64_FORMAT,
		 GetBackendTypeDesc(MyBackendType), under_claim, under_entry,
		 under_tenants);
}

/* Subtract this from a total on taking a lock, and add it on releasing it. */
static int64
now(void)
{
	static int reporting_pid;
	struct timespec time;

	if (reporting_pid != MyProcPid)
		before_shmem_exit(report, 0);
	reporting_pid = MyProcPid;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * INT64CONST(1000000000) + time.tv_nsec;
}

static int64 *
total_of(const LWLock *lock)
{
	return lock == rq_tenants_lock ? &under_tenants : &under_entry;
}

bool
__wrap_LWLockAcquire(LWLock *lock, LWLockMode mode)
{
	bool at_once = __real_LWLockAcquire(lock, mode);

	*total_of(lock) -= now();
	return at_once;
}

void
__wrap_LWLockRelease(LWLock *lock)
{
	*total_of(lock) += now();
	__real_LWLockRelease(lock);
}

LockAcquireResult
__wrap_rq_lock(RqLockKind kind, uint64 id, LOCKMODE mode, bool wait)
{
	LockAcquireResult result = __real_rq_lock(kind, id, mode, wait);

	if (kind == RQ_LOCK_CLAIM)
		under_claim -= now();
	return result;
}

void
__wrap_rq_unlock(RqLockKind kind, uint64 id, LOCKMODE mode)
{
	if (kind == RQ_LOCK_CLAIM)
		under_claim += now();
	__real_rq_unlock(kind, id, mode);
}
