/*
 * worker_alloc.c
 *		Sharing the pool out among groups of processes.
 *
 * A group that has work and no process free for it gets one more, the group
 * with the fewest first.  If the pool is full, another group gives a process
 * up: an idle one, or one of more than its share, or, for a group that has none
 * at all, any that has had its turn.  Nobody is interrupted for this.
 *
 * Workers reserved for a queue, shared workers and the keeper each have their
 * own partition of the pool.  They compete only when the server itself runs out
 * of slots.  All of this runs in the launcher.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "process/worker_alloc.h"
#include "process/worker_groups.h"
#include "shared/pool_control.h"
#include "shared/settings.h"
#include "shared/steady_clock.h"

/* How long a process keeps its slot while another group has none. */
#define TURN (250 * RQ_MILLISECOND)
#define FAILURES_TO_REPORT 3

/* The groups that want another process, in this pass. */
static List *wanting;

static RqWorkerGroup *
shared_group_of(RqGroupKey id)
{
	return rq_groups_find((RqGroupKey){id.database, id.role});
}

/*
 * This group, or the shared one of its owner, has work at this time, which is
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

	/* One keeper is enough, and only a group with none starts ahead of time. */
	if (group->processes > 0 && (rq_group_is_keeper(id) || at > now))
		return at;

	if (!group->wanting && !rq_pool_is_blocked(id.database))
		wanting = lappend(wanting, group);
	group->wanting = true;
	group->urgent |= at <= now;
	return at;
}

/* Have the group's last few processes all failed to start? */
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
 * Have a process leave this partition, or with RQ_PARTITIONS any partition, so
 * that "group" can have its slot.  With no group, the partition has shrunk and
 * any process will do.
 *
 * An idle process goes at once.  Busy ones are all offered, and the first to
 * finish its transaction goes; the result says whether that is to happen.
 */
static bool
ask_for_vacancy(RqPartition partition, const RqWorkerGroup *group,
				TimestampTz now)
{
	bool offered = false;

	/* One that is leaving anyway makes the vacancy. */
	for (RqPartition p = 0; p < RQ_PARTITIONS; p++)
		if ((p == partition || partition == RQ_PARTITIONS) &&
			rq_slot_counts.leaving[p] > 0)
		{
			rq_slot_counts.leaving[p]--;
			return false;
		}

	for (int i = 0; i < rq_pool_size(); i++)
	{
		RqSlot slot = rq_pool_slot(i);

		if ((slot.state != RQ_SLOT_IDLE && slot.state != RQ_SLOT_BUSY) ||
			slot.must_leave ||
			(partition != RQ_PARTITIONS &&
			 rq_groups_partition(slot.group) != partition) ||
			(group != NULL && !should_yield(&slot, group, now)))
			continue;

		if (slot.state == RQ_SLOT_IDLE || rq_group_is_keeper(slot.group))
		{
			rq_pool_dismiss_slot(i);
			rq_groups_find(slot.group)->processes--;
			return false;
		}
		rq_pool_offer_slot(i);
		offered = true;
	}
	return offered;
}

static void
report_shortage(bool short_of_slots, TimestampTz now)
{
	static int64 quiet_until;

	rq_pool_set_shortage(short_of_slots, now);
	if (short_of_slots && rq_steady_clock() >= quiet_until)
	{
		quiet_until = rq_steady_clock() + RQ_MINUTE;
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

/* Start processes for the groups that want them, or have others leave. */
void
rq_worker_alloc_finish(int reserved_workers, TimestampTz now)
{
	int reserved = Min(reserved_workers, rq_max_workers - 1);
	int capacity[RQ_PARTITIONS] = {[RQ_PARTITION_SHARED] =
									   rq_max_workers - reserved,
								   [RQ_PARTITION_RESERVED] = reserved,
								   [RQ_PARTITION_KEEPER] = 1};
	bool short_of_slots = false;
	int vacancies = 0;
	ListCell *cell;

	rq_pool_set_vacancies_wanted(0);
	for (RqPartition p = 0; p < RQ_PARTITIONS; p++)
		for (int excess = rq_slot_counts.occupied[p] - capacity[p]; excess > 0;
			 excess--)
			vacancies += ask_for_vacancy(p, NULL, now);

	list_sort(wanting, neediest_first);
	foreach (cell, wanting)
	{
		RqWorkerGroup *group = lfirst(cell);
		RqPartition full = rq_groups_partition(group->id);

		if (rq_slot_counts.occupied[full] < capacity[full])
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
	rq_pool_set_vacancies_wanted(vacancies);
	report_shortage(short_of_slots, now);
}
