/*
 * slot.c
 *		A worker's or keeper's own slot in the pool.
 *
 * The launcher makes a free slot STARTING and starts a process for it.  The
 * process takes the slot by putting its pid there, goes between BUSY and IDLE,
 * and makes it LEFT on exit.  The launcher then reads the report and frees it.
 *
 * Invariant: a slot that has a pid is neither freed nor given another group,
 * so its process may read the group without the pool's mutex.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "shared/pool_private.h"
#include "shared/slot.h"

static RqSlot *my_slot;

/* Returns false if the launcher has given up on us, or has been restarted. */
bool
rq_slot_take(int number, uint32 generation)
{
	RqSlot *slot = &rq_pool->slots[number];

	Assert(my_slot == NULL);

	SpinLockAcquire(&rq_pool->mutex);
	if (slot->state == RQ_SLOT_STARTING && slot->generation == generation)
	{
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
		my_slot = slot;
	}
	SpinLockRelease(&rq_pool->mutex);
	return my_slot != NULL;
}

void
rq_slot_leave(void)
{
	Assert(my_slot->pid == MyProcPid);

	SpinLockAcquire(&rq_pool->mutex);
	my_slot->state = RQ_SLOT_LEFT;
	my_slot->pid = 0;
	SpinLockRelease(&rq_pool->mutex);
	rq_pool_wake_launcher();
}

RqGroupKey
rq_slot_group(void)
{
	return my_slot->group;
}

/* A process that goes idle must look at its queues only after this. */
void
rq_slot_set_state(RqSlotState state, TimestampTz since)
{
	Assert(state == RQ_SLOT_IDLE || state == RQ_SLOT_BUSY);
	Assert(my_slot->pid == MyProcPid);

	SpinLockAcquire(&rq_pool->mutex);
	my_slot->state = state;
	my_slot->since = since;
	my_slot->wake_at = RQ_NEVER;
	SpinLockRelease(&rq_pool->mutex);
	pg_memory_barrier();
}

/* Returns false instead if we have been woken since we went idle. */
bool
rq_slot_announce_wake_time(TimestampTz at)
{
	bool woken;

	Assert(my_slot->state == RQ_SLOT_IDLE);

	SpinLockAcquire(&rq_pool->mutex);
	woken = my_slot->wake_at != RQ_NEVER || my_slot->must_leave;
	if (!woken)
		my_slot->wake_at = at;
	SpinLockRelease(&rq_pool->mutex);
	return !woken;
}

/* Say what the launcher is to conclude if we exit now. */
void
rq_slot_report(RqReport report)
{
	SpinLockAcquire(&rq_pool->mutex);
	my_slot->report = report;
	SpinLockRelease(&rq_pool->mutex);
}

/* We are a keeper, and every queue of our database has an entry. */
void
rq_slot_report_probed(void)
{
	SpinLockAcquire(&rq_pool->mutex);
	my_slot->probed = true;
	SpinLockRelease(&rq_pool->mutex);
	rq_pool_wake_launcher();
}

/* Let others see which jobs we have, to show them as running or to stop them. */
void
rq_slot_publish_jobs(const RqWorkerJobs *jobs)
{
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&rq_pool->mutex);
	if (my_slot->jobs.njobs > 0 && jobs->njobs == 0)
		my_slot->last_jobs = my_slot->jobs;
	my_slot->jobs = *jobs;
	my_slot->jobs.pid = MyProcPid;
	my_slot->jobs.claimed_at = my_slot->since = now;
	SpinLockRelease(&rq_pool->mutex);
}

/*
 * Call this between transactions, when no job is left to abort or preempt.  Of
 * the processes that may leave to make a vacancy, the first to get here does.
 */
bool
rq_slot_should_leave(void)
{
	RqSlot *slot = my_slot;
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

/* The job that rq_pool_abort_job has named, or 0. */
int64
rq_slot_job_to_abort(void)
{
	return my_slot->abort_job;
}

bool
rq_slot_is_preempted(void)
{
	return my_slot->preempted;
}
