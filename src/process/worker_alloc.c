/*
 * worker_alloc.c
 *		Sharing the pool out among crews.
 *
 * A crew that has work and no process free for it gets one more, the crew with
 * the fewest first.  If there is no room, another crew gives a process up: an
 * idle one, or one of more than its share, or, for a crew that has none at
 * all, any that has had its turn.  Nobody is interrupted for this.
 *
 * Workers reserved for a queue, shared workers and the keeper each have their
 * own room.  They compete only when the server itself runs out of slots.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "process/worker_alloc.h"
#include "process/worker_groups.h"
#include "shared/settings.h"

#define TURN (250 * RQ_MILLISECOND)
#define FAILURES_TO_REPORT 3

static List *wanting; /* in this pass */

static RqWorkerGroup *
shared_group_of(RqGroupKey id)
{
	return rq_groups_find((RqGroupKey){id.database, id.role});
}

/*
 * This crew, or the shared one of its owner, has work at this time, which is
 * now or soon.  Returns when to look again.
 */
TimestampTz
rq_worker_alloc_need(RqGroupKey id, int reserved_workers, TimestampTz at,
					 TimestampTz now)
{
	RqWorkerGroup *group = shared_group_of(id);
	RqWorkerGroup *reserved = reserved_workers > 0 ? rq_groups_find(id) : NULL;

	if (group->has_free || (reserved != NULL && reserved->has_free))
	{
		if (at <= now)
			rq_pool_wake_group(id, at);
		return at;
	}

	if (reserved != NULL && reserved->processes < reserved_workers &&
		rq_slot_counts.occupied[RQ_PARTITION_RESERVED] < rq_max_workers - 1)
		group = reserved;
	if (group->retry_at > now)
		return group->retry_at;

	/* One keeper is enough, and only a crew with none starts ahead of time. */
	if (group->processes > 0 && (rq_group_is_keeper(id) || at > now))
		return at;

	if (!group->wanting && !rq_pool_is_blocked(id.database))
		wanting = lappend(wanting, group);
	group->wanting = true;
	group->urgent |= at <= now;
	return at;
}

bool
rq_worker_alloc_is_failing(RqGroupKey id, int reserved_workers)
{
	return shared_group_of(id)->failures >= FAILURES_TO_REPORT ||
		   (reserved_workers > 0 &&
			rq_groups_find(id)->failures >= FAILURES_TO_REPORT);
}

static bool
should_yield(const RqSlot *slot, const RqWorkerGroup *to, TimestampTz now)
{
	const RqWorkerGroup *from = rq_groups_find(slot->group);

	if (from == to)
		return false;
	if (from->processes > to->processes + 1)
		return true;
	if (slot->state == RQ_SLOT_IDLE)
		return to->processes == 0 || now - slot->since > TURN;
	return to->processes == 0 && now - slot->started_at > TURN;
}

/*
 * Have a process in this room, or with RQ_PARTITIONS any, leave for a crew's sake, or
 * with NULL regardless.  An idle one goes at once.  Of busy ones, the first to
 * finish goes, and the result says whether that is to be waited for.
 */
static bool
ask_for_vacancy(RqPartition room, const RqWorkerGroup *group, TimestampTz now)
{
	bool asked = false;

	for (RqPartition r = 0; r < RQ_PARTITIONS; r++)
		if ((r == room || room == RQ_PARTITIONS) &&
			rq_slot_counts.leaving[r] > 0)
		{
			rq_slot_counts.leaving[r]--;
			return false;
		}

	for (int i = 0; i < rq_pool->nslots; i++)
	{
		RqSlot slot = rq_pool_slot(i);

		if ((slot.state != RQ_SLOT_IDLE && slot.state != RQ_SLOT_BUSY) ||
			slot.must_leave ||
			(room != RQ_PARTITIONS &&
			 rq_groups_partition(slot.group) != room) ||
			(group != NULL && !should_yield(&slot, group, now)))
			continue;

		SpinLockAcquire(&rq_pool->mutex);
		if (slot.state == RQ_SLOT_IDLE || rq_group_is_keeper(slot.group))
			rq_pool->slots[i].must_leave = slot.must_leave = true;
		else
			rq_pool->slots[i].may_leave = asked = true;
		SpinLockRelease(&rq_pool->mutex);

		if (slot.must_leave)
		{
			SetLatch(slot.latch);
			rq_groups_find(slot.group)->processes--;
			return false;
		}
	}
	return asked;
}

static void
set_vacancies_wanted(int count)
{
	SpinLockAcquire(&rq_pool->mutex);
	rq_pool->vacancies_wanted = count;
	for (int i = 0; count == 0 && i < rq_pool->nslots; i++)
		rq_pool->slots[i].may_leave = false;
	SpinLockRelease(&rq_pool->mutex);
}

static void
report_shortage(bool short_of_slots, TimestampTz now)
{
	static TimestampTz warned_at;

	SpinLockAcquire(&rq_pool->mutex);
	if (!short_of_slots || rq_pool->no_slot_since == 0)
		rq_pool->no_slot_since = short_of_slots ? now : 0;
	SpinLockRelease(&rq_pool->mutex);

	if (short_of_slots && now - warned_at >= RQ_MINUTE)
	{
		warned_at = now;
		ereport(
			WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("retry_queue: out of background worker slots"),
			errhint(
				"Raise max_worker_processes, or lower retry_queue.max_workers."));
	}
}

static int
neediest_first(const ListCell *a, const ListCell *b)
{
	const RqWorkerGroup *x = lfirst(a);
	const RqWorkerGroup *y = lfirst(b);

	if (x->processes != y->processes)
		return x->processes - y->processes;
	return timestamp_cmp_internal(x->started_at, y->started_at);
}

/* Start processes for the crews that want them, or make room to. */
void
rq_worker_alloc_finish(int reserved_workers, TimestampTz now)
{
	int reserved = Min(reserved_workers, rq_max_workers - 1);
	int room[RQ_PARTITIONS] = {[RQ_PARTITION_SHARED] =
								   rq_max_workers - reserved,
							   [RQ_PARTITION_RESERVED] = reserved,
							   [RQ_PARTITION_KEEPER] = 1};
	bool short_of_slots = false;
	int vacancies = 0;
	ListCell *cell;

	set_vacancies_wanted(0);
	for (RqPartition r = 0; r < RQ_PARTITIONS; r++)
		for (int excess = rq_slot_counts.occupied[r] - room[r]; excess > 0;
			 excess--)
			vacancies += ask_for_vacancy(r, NULL, now);

	list_sort(wanting, neediest_first);
	foreach (cell, wanting)
	{
		RqWorkerGroup *group = lfirst(cell);
		RqPartition full = rq_groups_partition(group->id);

		if (rq_slot_counts.occupied[full] < room[full])
		{
			if (!short_of_slots && rq_groups_start_process(group, now))
				continue;
			short_of_slots = true;
			full = RQ_PARTITIONS;
		}
		if (group->urgent)
			vacancies += ask_for_vacancy(full, group, now);
	}
	wanting = NIL;
	set_vacancies_wanted(vacancies);
	report_shortage(short_of_slots, now);
}
