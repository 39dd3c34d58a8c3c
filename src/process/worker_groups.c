/*
 * worker_groups.c
 *		The launcher's record of each group and its processes.
 *
 * A group whose processes fail to start is tried again less and less often.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/backoff.h"
#include "process/databases.h"
#include "process/pool_process.h"
#include "process/worker_groups.h"
#include "shared/pool_control.h"

#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK RQ_MINUTE

RqSlotCounts rq_slot_counts;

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

static HTAB *
group_table(void)
{
	static HTAB *groups;
	HASHCTL info = {.keysize = sizeof(RqGroupKey),
					.entrysize = sizeof(RqWorkerGroup)};

	if (groups == NULL)
		groups = hash_create("retry_queue worker groups", 16, &info,
							 HASH_ELEM | HASH_BLOBS);
	return groups;
}

/* A group's record, made on first use. */
RqWorkerGroup *
rq_groups_find(RqGroupKey id)
{
	bool found;
	RqWorkerGroup *group = hash_search(group_table(), &id, HASH_ENTER, &found);

	if (!found)
		*group = (RqWorkerGroup){id};
	return group;
}

/* Learn what we can from the way a process left. */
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
		group->setback =
			rq_backoff_double(group->failures > 0 ? group->setback : 0,
							  MIN_SETBACK, MAX_SETBACK);
		group->retry_at = now + group->setback;
		group->failures++;
	}
}

/* Free a slot if its process is gone, or is never coming. */
static bool
try_to_free(int number, TimestampTz now)
{
	BackgroundWorkerHandle *handle = handles[number];
	RqSlot last;
	pid_t pid;

	if (handle != NULL && GetBackgroundWorkerPid(handle, &pid) != BGWH_STOPPED)
		return false;

	if (!rq_pool_try_free_slot(number, &last))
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

	hash_seq_init(&status, group_table());
	while ((group = hash_seq_search(&status)) != NULL)
	{
		group->processes = 0;
		group->has_free = group->wanting = group->urgent = false;
		if (Max(group->started_at, group->retry_at) < now - MAX_SETBACK)
			hash_search(group_table(), &group->id, HASH_REMOVE, NULL);
	}
	memset(&rq_slot_counts, 0, sizeof(rq_slot_counts));

	for (int i = 0; i < rq_pool_size(); i++)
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

/* Let every group try again at once: settings have changed, or the clock has. */
void
rq_groups_forget_failures(void)
{
	TimestampTz now = GetCurrentTimestamp();
	HASH_SEQ_STATUS status;
	RqWorkerGroup *group;

	hash_seq_init(&status, group_table());
	while ((group = hash_seq_search(&status)) != NULL)
	{
		group->retry_at = group->failures = 0;
		group->started_at = Min(group->started_at, now);
	}
	settings_changed_at = now;
}

/* Returns false if the server has no slot for it. */
bool
rq_groups_start_process(RqWorkerGroup *group, TimestampTz now)
{
	BackgroundWorker worker = rq_groups_describe(
		rq_group_is_keeper(group->id) ? "keeper" : "worker");
	RqProcessArgs args;
	MemoryContext old;
	RqSlot unused;
	bool started;

	args.slot = rq_pool_assign_slot(group->id, now, &args.generation);
	if (args.slot < 0)
		return false;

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
		rq_pool_try_free_slot(args.slot, &unused);
	return started;
}
