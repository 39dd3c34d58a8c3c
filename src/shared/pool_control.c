/*
 * pool_control.c
 *		What only the launcher does with the pool.
 *
 * The launcher alone assigns and frees slots, so a slot that it has looked at
 * belongs to the same process, or its remains, when it acts on it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "shared/pool_control.h"
#include "shared/pool_private.h"

/*
 * Say how to wake the launcher (NULL as it exits), and that it needs waking only
 * for work that is due before wake_at.
 */
void
rq_pool_set_launcher(Latch *latch, TimestampTz wake_at)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->launcher = latch;
	pg_atomic_write_u64(&rq_pool->launcher_wake_at, wake_at);
	SpinLockRelease(&rq_pool->mutex);
	pg_memory_barrier();
}

/* The RQ_LAUNCHER_* flags that have been set since the last call. */
uint32
rq_pool_take_launcher_flags(void)
{
	uint32 flags;

	SpinLockAcquire(&rq_pool->mutex);
	flags = rq_pool->launcher_flags;
	rq_pool->launcher_flags = 0;
	SpinLockRelease(&rq_pool->mutex);
	return flags;
}

/* Record, for health(), whether the server has refused us a worker. */
void
rq_pool_set_shortage(bool short_of_slots, TimestampTz now)
{
	SpinLockAcquire(&rq_pool->mutex);
	if (!short_of_slots || rq_pool->no_slot_since == 0)
		rq_pool->no_slot_since = short_of_slots ? now : 0;
	SpinLockRelease(&rq_pool->mutex);
}

/*
 * The clock has been set back.  A process that seemed to have started in the
 * future would not have to give up its slot until the clock had caught up.
 */
void
rq_pool_rewind_clock(TimestampTz now)
{
	for (int i = 0; i < rq_pool_size(); i++)
	{
		RqSlot *slot = &rq_pool->slots[i];

		SpinLockAcquire(&rq_pool->mutex);
		slot->started_at = Min(slot->started_at, now);
		slot->since = Min(slot->since, now);
		SpinLockRelease(&rq_pool->mutex);
	}
}

/*
 * Set a slot aside for a process that is about to be started, and return its
 * number, or -1 if none is free.  The process needs *generation to take it.
 */
int
rq_pool_assign_slot(RqGroupKey group, TimestampTz now, uint32 *generation)
{
	int number = 0;
	RqSlot *slot;

	while (number < rq_pool_size() &&
		   rq_pool_slot(number).state != RQ_SLOT_FREE)
		number++;
	if (number == max_worker_processes)
		return -1;
	slot = &rq_pool->slots[number];

	SpinLockAcquire(&rq_pool->mutex);
	*generation = slot->generation + 1;
	*slot = (RqSlot){.state = RQ_SLOT_STARTING,
					 .generation = *generation,
					 .group = group,
					 .started_at = now,
					 .since = now};
	pg_atomic_write_u32(&rq_pool->nslots, Max(rq_pool_size(), number + 1));
	SpinLockRelease(&rq_pool->mutex);
	return number;
}

/* Free a slot unless a process is in it, and set *last to what it held. */
bool
rq_pool_try_free_slot(int number, RqSlot *last)
{
	RqSlot *slot = &rq_pool->slots[number];

	SpinLockAcquire(&rq_pool->mutex);
	*last = *slot;
	if (last->pid == 0)
		slot->state = RQ_SLOT_FREE;
	SpinLockRelease(&rq_pool->mutex);
	return last->pid == 0;
}

/* Have this slot's process leave as soon as it is between transactions. */
void
rq_pool_dismiss_slot(int number)
{
	Latch *latch;

	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->slots[number].must_leave = true;
	latch = rq_pool->slots[number].latch;
	SpinLockRelease(&rq_pool->mutex);

	Assert(latch != NULL);
	SetLatch(latch);
}

/* Let this slot's process be among those that leave to make vacancies. */
void
rq_pool_offer_slot(int number)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->slots[number].may_leave = true;
	SpinLockRelease(&rq_pool->mutex);
}

/* So many of the offered slots are to be given up.  0 withdraws the offers. */
void
rq_pool_set_vacancies_wanted(int count)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->vacancies_wanted = count;
	for (int i = 0; count == 0 && i < rq_pool_size(); i++)
		rq_pool->slots[i].may_leave = false;
	SpinLockRelease(&rq_pool->mutex);
}
