/*
 * worker_groups.c
 *		The launcher's record of each crew and its processes.
 *
 * A crew whose processes fail to start is tried again less and less often.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "process/databases.h"
#include "process/pool_process.h"
#include "process/worker_groups.h"

#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK RQ_MINUTE

RqSlotCounts rq_slot_counts;

static HTAB *groups;
static BackgroundWorkerHandle **handles; /* by slot, if we started it */
static TimestampTz settings_changed_at;

BackgroundWorker
rq_groups_describe(const char *kind)
{
	BackgroundWorker worker = {
		.bgw_flags =
			BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "retry_queue"};

	snprintf(worker.bgw_function_name, BGW_MAXLEN, "rq_%s_main", kind);
	snprintf(worker.bgw_type, BGW_MAXLEN, "retry_queue %s", kind);
	strlcpy(worker.bgw_name, worker.bgw_type, BGW_MAXLEN);
	return worker;
}

RqPartition
rq_groups_partition(RqGroupKey id)
{
	if (rq_group_is_keeper(id))
		return RQ_PARTITION_KEEPER;
	return id.queue_id != 0 ? RQ_PARTITION_RESERVED : RQ_PARTITION_SHARED;
}

RqWorkerGroup *
rq_groups_find(RqGroupKey id)
{
	HASHCTL info = {.keysize = sizeof(RqGroupKey),
					.entrysize = sizeof(RqWorkerGroup)};
	RqWorkerGroup *group;
	bool found;

	if (groups == NULL)
		groups = hash_create("retry_queue worker groups", 16, &info,
							 HASH_ELEM | HASH_BLOBS);
	group = hash_search(groups, &id, HASH_ENTER, &found);
	if (!found)
		*group = (RqWorkerGroup){id};
	return group;
}

static void
read_report(const RqSlot *slot, TimestampTz now)
{
	RqWorkerGroup *group = rq_groups_find(slot->group);
	RqDatabase *database = rq_databases_find(slot->group.database);

	if (slot->report == RQ_REPORT_NONE)
		group->failures = 0;
	if (slot->report == RQ_REPORT_NONE || database == NULL ||
		slot->started_at < settings_changed_at)
		return;

	/* A worker's setting may be just its role's, so a keeper must confirm it. */
	if (slot->report == RQ_REPORT_WORKERS_OFF &&
		rq_group_is_keeper(slot->group))
		database->workers_off = true;
	else
	{
		if (slot->report == RQ_REPORT_WORKERS_OFF)
			database->probed = false;
		group->retry_at =
			now + Min(MIN_SETBACK << Min(group->failures, 20), MAX_SETBACK);
		group->failures++;
	}
}

/* Free a slot if its process is gone, or is never coming. */
static bool
try_to_free(int number, TimestampTz now)
{
	RqSlot *slot = &rq_pool->slots[number];
	BackgroundWorkerHandle *handle = handles[number];
	RqSlot last;
	pid_t pid;

	if (handle != NULL && GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		return false;

	SpinLockAcquire(&rq_pool->mutex);
	last = *slot;
	if (last.pid == 0)
		slot->state = RQ_SLOT_FREE;
	SpinLockRelease(&rq_pool->mutex);
	if (last.pid != 0)
		return false;

	if (handle != NULL)
		pfree(handle);
	handles[number] = NULL;
	read_report(&last, now);
	return true;
}

static void
count_slot(const RqSlot *slot)
{
	RqWorkerGroup *group = rq_groups_find(slot->group);

	rq_slot_counts.occupied[rq_groups_partition(slot->group)]++;
	if (slot->must_leave || slot->state == RQ_SLOT_LEFT)
	{
		rq_slot_counts.leaving[rq_groups_partition(slot->group)]++;
		return;
	}
	group->processes++;
	group->has_free |= slot->state != RQ_SLOT_BUSY;
	if (slot->report == RQ_REPORT_NONE && slot->state == RQ_SLOT_IDLE)
		group->failures = 0;
}

/* Free the slots of processes that are gone, and count the rest. */
void
rq_groups_count_slots(TimestampTz now)
{
	HASH_SEQ_STATUS status;
	RqWorkerGroup *group;

	if (handles == NULL)
		handles = MemoryContextAllocZero(TopMemoryContext,
										 max_worker_processes *
											 sizeof(BackgroundWorkerHandle *));

	rq_groups_find((RqGroupKey){0});
	hash_seq_init(&status, groups);
	while ((group = hash_seq_search(&status)) != NULL)
	{
		group->processes = 0;
		group->has_free = group->wanting = group->urgent = false;
		if (Max(group->started_at, group->retry_at) < now - MAX_SETBACK)
			hash_search(groups, &group->id, HASH_REMOVE, NULL);
	}
	memset(&rq_slot_counts, 0, sizeof(rq_slot_counts));

	for (int i = 0; i < rq_pool->nslots; i++)
	{
		RqSlot slot = rq_pool_slot(i);
		RqDatabase *database;

		if (slot.state == RQ_SLOT_FREE)
			continue;
		if (slot.probed && (database = rq_databases_find(slot.group.database)))
			database->probed = true;
		if (!try_to_free(i, now))
			count_slot(&slot);
	}
}

void
rq_groups_forget_failures(void)
{
	HASH_SEQ_STATUS status;
	RqWorkerGroup *group;

	rq_groups_find((RqGroupKey){0});
	hash_seq_init(&status, groups);
	while ((group = hash_seq_search(&status)) != NULL)
		group->retry_at = group->failures = 0;
	settings_changed_at = GetCurrentTimestamp();
}

/* Returns false if the server has no slot for it. */
bool
rq_groups_start_process(RqWorkerGroup *group, TimestampTz now)
{
	BackgroundWorker worker = rq_groups_describe(
		rq_group_is_keeper(group->id) ? "keeper" : "worker");
	RqProcessArgs args = {0};
	MemoryContext old;
	RqSlot *slot;
	bool started;

	while (args.slot < rq_pool->nslots &&
		   rq_pool->slots[args.slot].state != RQ_SLOT_FREE)
		args.slot++;
	if (args.slot == max_worker_processes)
		return false;
	slot = &rq_pool->slots[args.slot];
	args.generation = slot->generation + 1;

	SpinLockAcquire(&rq_pool->mutex);
	*slot = (RqSlot){.state = RQ_SLOT_STARTING,
					 .generation = args.generation,
					 .group = group->id,
					 .started_at = now,
					 .since = now};
	rq_pool->nslots = Max(rq_pool->nslots, args.slot + 1);
	SpinLockRelease(&rq_pool->mutex);

	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &args, sizeof(args));
	old = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&worker, &handles[args.slot]);
	MemoryContextSwitchTo(old);

	if (started)
	{
		group->started_at = now;
		rq_slot_counts.occupied[rq_groups_partition(group->id)]++;
	}
	else
	{
		SpinLockAcquire(&rq_pool->mutex);
		slot->state = RQ_SLOT_FREE;
		SpinLockRelease(&rq_pool->mutex);
	}
	return started;
}
