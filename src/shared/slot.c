/*
 * slot.c
 *		A worker's or keeper's own slot in the pool.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/slot.h"

RqSlot *rq_my_slot;

RqGroupKey
rq_slot_group(void)
{
	return rq_my_slot->group;
}

void
rq_slot_publish_jobs(const RqWorkerJobs *jobs)
{
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&rq_pool->mutex);
	rq_my_slot->holding = *jobs;
	rq_my_slot->since = now;
	SpinLockRelease(&rq_pool->mutex);
}

int64
rq_slot_job_to_abort(void)
{
	return rq_my_slot->abort_job;
}

bool
rq_slot_is_preempted(void)
{
	return rq_my_slot->preempted;
}
