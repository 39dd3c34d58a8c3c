/*
 * crews.c
 *		The launcher's record of each crew and its processes.
 *
 * A crew whose processes fail to start is tried again less and less often.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "process/crews.h"
#include "process/databases.h"
#include "process/member.h"

#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK RQ_MINUTE

RqCensus rq_census;

static HTAB *crews;
static BackgroundWorkerHandle **handles; /* by slot, if we started it */
static TimestampTz settings_changed_at;

BackgroundWorker
rq_crews_describe(const char *kind)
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

RqRoom
rq_crews_room(RqCrew id)
{
	if (rq_crew_is_keeper(id))
		return RQ_ROOM_KEEPER;
	return id.queue_id != 0 ? RQ_ROOM_RESERVED : RQ_ROOM_SHARED;
}

RqStaff *
rq_crews_find(RqCrew id)
{
	HASHCTL info = {.keysize = sizeof(RqCrew), .entrysize = sizeof(RqStaff)};
	RqStaff *crew;
	bool found;

	if (crews == NULL)
		crews = hash_create("retry_queue crews", 16, &info,
							HASH_ELEM | HASH_BLOBS);
	crew = hash_search(crews, &id, HASH_ENTER, &found);
	if (!found)
		*crew = (RqStaff){id};
	return crew;
}

static void
read_report(const RqSlot *slot, TimestampTz now)
{
	RqStaff *crew = rq_crews_find(slot->crew);
	RqDatabase *database = rq_databases_find(slot->crew.database);

	if (slot->report == RQ_REPORT_NONE)
		crew->failures = 0;
	if (slot->report == RQ_REPORT_NONE || database == NULL ||
		slot->started_at < settings_changed_at)
		return;

	/* A worker's setting may be just its role's, so a keeper must confirm it. */
	if (slot->report == RQ_REPORT_WORKERS_OFF && rq_crew_is_keeper(slot->crew))
		database->workers_off = true;
	else
	{
		if (slot->report == RQ_REPORT_WORKERS_OFF)
			database->probed = false;
		crew->retry_at =
			now + Min(MIN_SETBACK << Min(crew->failures, 20), MAX_SETBACK);
		crew->failures++;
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
	RqStaff *crew = rq_crews_find(slot->crew);

	rq_census.occupied[rq_crews_room(slot->crew)]++;
	if (slot->must_leave || slot->state == RQ_SLOT_LEFT)
	{
		rq_census.leaving[rq_crews_room(slot->crew)]++;
		return;
	}
	crew->processes++;
	crew->has_free |= slot->state != RQ_SLOT_BUSY;
	if (slot->report == RQ_REPORT_NONE && slot->state == RQ_SLOT_IDLE)
		crew->failures = 0;
}

/* Free the slots of processes that are gone, and count the rest. */
void
rq_crews_take_census(TimestampTz now)
{
	HASH_SEQ_STATUS status;
	RqStaff *crew;

	if (handles == NULL)
		handles = MemoryContextAllocZero(TopMemoryContext,
										 max_worker_processes *
											 sizeof(BackgroundWorkerHandle *));

	rq_crews_find((RqCrew){0});
	hash_seq_init(&status, crews);
	while ((crew = hash_seq_search(&status)) != NULL)
	{
		crew->processes = 0;
		crew->has_free = crew->wanting = crew->urgent = false;
		if (Max(crew->started_at, crew->retry_at) < now - MAX_SETBACK)
			hash_search(crews, &crew->id, HASH_REMOVE, NULL);
	}
	memset(&rq_census, 0, sizeof(rq_census));

	for (int i = 0; i < rq_pool->nslots; i++)
	{
		RqSlot slot = rq_pool_slot(i);
		RqDatabase *database;

		if (slot.state == RQ_SLOT_FREE)
			continue;
		if (slot.probed && (database = rq_databases_find(slot.crew.database)))
			database->probed = true;
		if (!try_to_free(i, now))
			count_slot(&slot);
	}
}

void
rq_crews_forget_failures(void)
{
	HASH_SEQ_STATUS status;
	RqStaff *crew;

	rq_crews_find((RqCrew){0});
	hash_seq_init(&status, crews);
	while ((crew = hash_seq_search(&status)) != NULL)
		crew->retry_at = crew->failures = 0;
	settings_changed_at = GetCurrentTimestamp();
}

/* Returns false if the server has no slot for it. */
bool
rq_crews_start_process(RqStaff *crew, TimestampTz now)
{
	BackgroundWorker worker =
		rq_crews_describe(rq_crew_is_keeper(crew->id) ? "keeper" : "worker");
	RqSummons summons = {0};
	MemoryContext old;
	RqSlot *slot;
	bool started;

	while (summons.slot < rq_pool->nslots &&
		   rq_pool->slots[summons.slot].state != RQ_SLOT_FREE)
		summons.slot++;
	if (summons.slot == max_worker_processes)
		return false;
	slot = &rq_pool->slots[summons.slot];
	summons.generation = slot->generation + 1;

	SpinLockAcquire(&rq_pool->mutex);
	*slot = (RqSlot){.state = RQ_SLOT_STARTING,
					 .generation = summons.generation,
					 .crew = crew->id,
					 .started_at = now,
					 .since = now};
	rq_pool->nslots = Max(rq_pool->nslots, summons.slot + 1);
	SpinLockRelease(&rq_pool->mutex);

	worker.bgw_notify_pid = MyProcPid;
	memcpy(worker.bgw_extra, &summons, sizeof(summons));
	old = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&worker, &handles[summons.slot]);
	MemoryContextSwitchTo(old);

	if (started)
	{
		crew->started_at = now;
		rq_census.occupied[rq_crews_room(crew->id)]++;
	}
	else
	{
		SpinLockAcquire(&rq_pool->mutex);
		slot->state = RQ_SLOT_FREE;
		SpinLockRelease(&rq_pool->mutex);
	}
	return started;
}
