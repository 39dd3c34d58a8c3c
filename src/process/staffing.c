/*
 * staffing.c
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

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "process/databases.h"
#include "process/member.h"
#include "process/staffing.h"
#include "shared/settings.h"

#define TURN (250 * RQ_MILLISECOND)
#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK RQ_MINUTE
#define FAILURES_TO_REPORT 3

typedef enum Room
{
	SHARED,
	RESERVED,
	KEEPER,
	ROOMS
} Room;

typedef struct Crew
{
	RqCrew id;
	int failures; /* to start, in a row */
	TimestampTz retry_at;
	TimestampTz started_at; /* its latest process */

	/* These hold for one pass. */
	int processes;
	bool has_free; /* an idle or starting process */
	bool wanting;
	bool urgent;
} Crew;

static HTAB *crews;
static BackgroundWorkerHandle **handles; /* by slot, if we started it */
static TimestampTz settings_changed_at;

/* These hold for one pass. */
static List *wanting;
static int occupied[ROOMS];
static int leaving[ROOMS];

BackgroundWorker
rq_staffing_describe(const char *kind)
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

static Room
room_of(RqCrew id)
{
	if (rq_crew_is_keeper(id))
		return KEEPER;
	return id.queue_id != 0 ? RESERVED : SHARED;
}

static Crew *
crew_of(RqCrew id)
{
	HASHCTL info = {.keysize = sizeof(RqCrew), .entrysize = sizeof(Crew)};
	Crew *crew;
	bool found;

	if (crews == NULL)
		crews = hash_create("retry_queue crews", 16, &info,
							HASH_ELEM | HASH_BLOBS);
	crew = hash_search(crews, &id, HASH_ENTER, &found);
	if (!found)
		*crew = (Crew){id};
	return crew;
}

static void
read_report(const RqSlot *slot, TimestampTz now)
{
	Crew *crew = crew_of(slot->crew);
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
	Crew *crew = crew_of(slot->crew);

	occupied[room_of(slot->crew)]++;
	if (slot->must_leave || slot->state == RQ_SLOT_LEFT)
	{
		leaving[room_of(slot->crew)]++;
		return;
	}
	crew->processes++;
	crew->has_free |= slot->state != RQ_SLOT_BUSY;
	if (slot->report == RQ_REPORT_NONE && slot->state == RQ_SLOT_IDLE)
		crew->failures = 0;
}

void
rq_staffing_begin(TimestampTz now)
{
	HASH_SEQ_STATUS status;
	Crew *crew;

	if (handles == NULL)
		handles = MemoryContextAllocZero(TopMemoryContext,
										 max_worker_processes *
											 sizeof(BackgroundWorkerHandle *));

	crew_of((RqCrew){0});
	hash_seq_init(&status, crews);
	while ((crew = hash_seq_search(&status)) != NULL)
	{
		crew->processes = 0;
		crew->has_free = crew->wanting = crew->urgent = false;
		if (Max(crew->started_at, crew->retry_at) < now - MAX_SETBACK)
			hash_search(crews, &crew->id, HASH_REMOVE, NULL);
	}
	wanting = NIL;
	memset(occupied, 0, sizeof(occupied));
	memset(leaving, 0, sizeof(leaving));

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

static Crew *
shared_crew_of(RqCrew id)
{
	return crew_of((RqCrew){id.database, id.role});
}

/*
 * This crew, or the shared one of its owner, has work at this time, which is
 * now or soon.  Returns when to look again.
 */
TimestampTz
rq_staffing_need(RqCrew id, int reserved_workers, TimestampTz at,
				 TimestampTz now)
{
	Crew *crew = shared_crew_of(id);
	Crew *reserved = reserved_workers > 0 ? crew_of(id) : NULL;

	if (crew->has_free || (reserved != NULL && reserved->has_free))
	{
		if (at <= now)
			rq_pool_ring_crew(id, at);
		return at;
	}

	if (reserved != NULL && reserved->processes < reserved_workers &&
		occupied[RESERVED] < rq_max_workers - 1)
		crew = reserved;
	if (crew->retry_at > now)
		return crew->retry_at;

	/* One keeper is enough, and only a crew with none starts ahead of time. */
	if (crew->processes > 0 && (rq_crew_is_keeper(id) || at > now))
		return at;

	if (!crew->wanting && !rq_pool_is_barred(id.database))
		wanting = lappend(wanting, crew);
	crew->wanting = true;
	crew->urgent |= at <= now;
	return at;
}

bool
rq_staffing_is_failing(RqCrew id)
{
	return Max(shared_crew_of(id)->failures, crew_of(id)->failures) >=
		   FAILURES_TO_REPORT;
}

void
rq_staffing_forget_failures(void)
{
	HASH_SEQ_STATUS status;
	Crew *crew;

	crew_of((RqCrew){0});
	hash_seq_init(&status, crews);
	while ((crew = hash_seq_search(&status)) != NULL)
		crew->retry_at = crew->failures = 0;
	settings_changed_at = GetCurrentTimestamp();
}

/* Returns false if the server has no slot for it. */
static bool
start_process(Crew *crew, TimestampTz now)
{
	BackgroundWorker worker = rq_staffing_describe(
		rq_crew_is_keeper(crew->id) ? "keeper" : "worker");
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
		occupied[room_of(crew->id)]++;
	}
	else
	{
		SpinLockAcquire(&rq_pool->mutex);
		slot->state = RQ_SLOT_FREE;
		SpinLockRelease(&rq_pool->mutex);
	}
	return started;
}

static bool
should_yield(const RqSlot *slot, const Crew *to, TimestampTz now)
{
	const Crew *from = crew_of(slot->crew);

	if (from == to)
		return false;
	if (from->processes > to->processes + 1)
		return true;
	if (slot->state == RQ_SLOT_IDLE)
		return to->processes == 0 || now - slot->since > TURN;
	return to->processes == 0 && now - slot->started_at > TURN;
}

/*
 * Have a process in this room, or with ROOMS any, leave for a crew's sake, or
 * with NULL regardless.  An idle one goes at once.  Of busy ones, the first to
 * finish goes, and the result says whether that is to be waited for.
 */
static bool
ask_for_vacancy(Room room, const Crew *crew, TimestampTz now)
{
	bool asked = false;

	for (Room r = 0; r < ROOMS; r++)
		if ((r == room || room == ROOMS) && leaving[r] > 0)
		{
			leaving[r]--;
			return false;
		}

	for (int i = 0; i < rq_pool->nslots; i++)
	{
		RqSlot slot = rq_pool_slot(i);

		if ((slot.state != RQ_SLOT_IDLE && slot.state != RQ_SLOT_BUSY) ||
			slot.must_leave || (room != ROOMS && room_of(slot.crew) != room) ||
			(crew != NULL && !should_yield(&slot, crew, now)))
			continue;

		SpinLockAcquire(&rq_pool->mutex);
		if (slot.state == RQ_SLOT_IDLE || rq_crew_is_keeper(slot.crew))
			rq_pool->slots[i].must_leave = slot.must_leave = true;
		else
			rq_pool->slots[i].may_leave = asked = true;
		SpinLockRelease(&rq_pool->mutex);

		if (slot.must_leave)
		{
			SetLatch(slot.latch);
			crew_of(slot.crew)->processes--;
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
	const Crew *x = lfirst(a);
	const Crew *y = lfirst(b);

	if (x->processes != y->processes)
		return x->processes - y->processes;
	return timestamp_cmp_internal(x->started_at, y->started_at);
}

/* Start processes for the crews that want them, or make room to. */
void
rq_staffing_end(int reserved_workers, TimestampTz now)
{
	int reserved = Min(reserved_workers, rq_max_workers - 1);
	int room[ROOMS] = {[SHARED] = rq_max_workers - reserved,
					   [RESERVED] = reserved,
					   [KEEPER] = 1};
	bool short_of_slots = false;
	int vacancies = 0;
	ListCell *cell;

	set_vacancies_wanted(0);
	for (Room r = 0; r < ROOMS; r++)
		for (int excess = occupied[r] - room[r]; excess > 0; excess--)
			vacancies += ask_for_vacancy(r, NULL, now);

	list_sort(wanting, neediest_first);
	foreach (cell, wanting)
	{
		Crew *crew = lfirst(cell);
		Room full = room_of(crew->id);

		if (occupied[full] < room[full])
		{
			if (!short_of_slots && start_process(crew, now))
				continue;
			short_of_slots = true;
			full = ROOMS;
		}
		if (crew->urgent)
			vacancies += ask_for_vacancy(full, crew, now);
	}
	set_vacancies_wanted(vacancies);
	report_shortage(short_of_slots, now);
}
