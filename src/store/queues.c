/*
 * queues.c
 *		The configuration of queues, cached.
 *
 * Like a system catalog it is read as of now, whatever the isolation level.
 * A cached queue never changes: when the configuration does, all of them are
 * handed to the transaction, which frees them at its end.
 *
 * The invalidation that announces a change is sent just after the wake-ups
 * are.  So a process that acts on a queue also compares the generation of its
 * entry in shared memory, which advances before them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shared/locks.h"
#include "shared/xact_state.h"
#include "store/layout.h"
#include "store/queues.h"
#include "store/scan.h"

typedef struct ById
{
	int32 id;
	RqQueue *queue;
} ById;

typedef struct ByName
{
	char name[RQ_MAX_NAME + 1];
	int32 id;
} ByName;

static HTAB *by_id;
static HTAB *by_name;
static uint64 cached_version;

/* In microseconds, with days of 24 hours and months of 30 days; saturating. */
int64
rq_interval_to_duration(const Interval *interval)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;
	double estimate = (double) days * USECS_PER_DAY + (double) interval->time;

	if (estimate > 2.0 * RQ_MAX_DURATION)
		return RQ_NEVER;
	if (estimate < -2.0 * RQ_MAX_DURATION)
		return RQ_ALWAYS;
	return (int64) ((uint64) days * USECS_PER_DAY + (uint64) interval->time);
}

static void
discard(int32 id)
{
	ById *item = hash_search(by_id, &id, HASH_REMOVE, NULL);

	if (item != NULL)
	{
		hash_search(by_name, item->queue->name, HASH_REMOVE, NULL);
		MemoryContextSetParent(GetMemoryChunkContext(item->queue),
							   TopTransactionContext);
	}
}

static void
validate_cache(void)
{
	HASH_SEQ_STATUS status;
	ById *item;

	if (cached_version == rq_catalog_config_version())
		return;

	if (by_name == NULL)
	{
		HASHCTL id_info = {.keysize = sizeof(int32),
						   .entrysize = sizeof(ById)};
		HASHCTL name_info = {.keysize = RQ_MAX_NAME + 1,
							 .entrysize = sizeof(ByName)};

		by_id = hash_create("retry_queue queues by id", 16, &id_info,
							HASH_ELEM | HASH_BLOBS);
		by_name = hash_create("retry_queue queues by name", 16, &name_info,
							  HASH_ELEM | HASH_STRINGS);
	}

	hash_seq_init(&status, by_id);
	while ((item = hash_seq_search(&status)) != NULL)
		discard(item->id);
	cached_version = rq_catalog_config_version();
}

static char *
string_column(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum)
			   ? NULL
			   : TextDatumGetCString(RQ_COLUMN(*row, attnum));
}

static int32
int_column(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum) ? 0
									: DatumGetInt32(RQ_COLUMN(*row, attnum));
}

static int64
duration_column(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum)
			   ? 0
			   : rq_interval_to_duration(
					 DatumGetIntervalP(RQ_COLUMN(*row, attnum)));
}

static List *
strings_column(const RqRow *row, int attnum)
{
	List *strings = NIL;
	Datum *elements;
	int count = 0;

	if (!RQ_IS_NULL(*row, attnum))
		deconstruct_array(DatumGetArrayTypeP(RQ_COLUMN(*row, attnum)), TEXTOID,
						  -1, false, TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, TextDatumGetCString(elements[i]));
	return strings;
}

static void
read_options(RqQueue *queue, const RqRow *row)
{
	queue->name = string_column(row, Anum_queue_name);
	queue->handler = string_column(row, Anum_queue_handler);
	queue->search_path = string_column(row, Anum_queue_search_path);
	queue->max_attempts = int_column(row, Anum_queue_max_attempts);
	queue->backoff = (RqBackoff *) PG_DETOAST_DATUM_COPY(
		RQ_COLUMN(*row, Anum_queue_backoff));
	queue->retry_on = strings_column(row, Anum_queue_retry_on);
	queue->retries_any_error = RQ_IS_NULL(*row, Anum_queue_retry_on);
	queue->give_up_on = strings_column(row, Anum_queue_give_up_on);
	queue->timeout = duration_column(row, Anum_queue_timeout);
	queue->on_dead = int_column(row, Anum_queue_on_dead);
	queue->keep_history = duration_column(row, Anum_queue_keep_history);
	queue->limits.max_concurrency =
		int_column(row, Anum_queue_max_concurrency);
	queue->limits.rate_limit = int_column(row, Anum_queue_rate_limit);
	queue->limits.rate_period = duration_column(row, Anum_queue_rate_period);
	if (!RQ_IS_NULL(*row, Anum_queue_max_backlog))
		queue->max_backlog =
			DatumGetInt64(RQ_COLUMN(*row, Anum_queue_max_backlog));
	queue->reserved_workers = int_column(row, Anum_queue_reserved_workers);
	queue->priority_aging = duration_column(row, Anum_queue_priority_aging);
	queue->unique_for = duration_column(row, Anum_queue_unique_for);
	queue->dead_blocks_key =
		DatumGetBool(RQ_COLUMN(*row, Anum_queue_dead_blocks_key));
	queue->own_transaction =
		DatumGetBool(RQ_COLUMN(*row, Anum_queue_own_transaction));
	queue->relaxed =
		strcmp(string_column(row, Anum_queue_durability), "relaxed") == 0;
	queue->paused_until =
		RQ_IS_NULL(*row, Anum_queue_paused_until)
			? RQ_ALWAYS
			: DatumGetTimestampTz(RQ_COLUMN(*row, Anum_queue_paused_until));
}

static bool
seek(RqScan *scan, RqIndex index, Datum value)
{
	rq_scan_open_visible(scan, index, NULL);
	rq_scan_equal(scan, 1, value);
	return rq_scan_next(scan);
}

/* Read a queue into a memory context of its own, under the current one. */
static RqQueue *
load(int32 id)
{
	RqQueueEntry *entry = rq_entry_find(rq_queue_key(id));
	uint32 generation = entry ? rq_entry_generation(entry) : 0;
	RqQueue *queue = NULL;
	RqScan scan;
	RqScan activation;

	pg_read_barrier();
	if (seek(&scan, RQ_QUEUE_BY_ID, Int32GetDatum(id)))
	{
		MemoryContext context = AllocSetContextCreate(
			CurrentMemoryContext, "retry_queue queue", ALLOCSET_SMALL_SIZES);
		RqRow row;
		MemoryContext old;

		heap_deform_tuple(scan.tuple, rq_table_desc(RQ_TABLE_QUEUE),
						  row.values, row.nulls);
		queue = MemoryContextAllocZero(context, sizeof(RqQueue));
		queue->id = id;
		queue->key = rq_queue_key(id);
		queue->generation = generation;
		queue->active =
			seek(&activation, RQ_ACTIVATION_BY_QUEUE, Int32GetDatum(id));
		rq_scan_close(&activation);
		rq_acl_load(&queue->acl, id,
					DatumGetObjectId(RQ_COLUMN(row, Anum_queue_owner)),
					context);

		old = MemoryContextSwitchTo(context);
		read_options(queue, &row);
		MemoryContextSwitchTo(old);
	}
	rq_scan_close(&scan);
	return queue;
}

/* NULL if there is none. */
RqQueue *
rq_queue_by_id(int32 id)
{
	ById *item;
	RqQueue *queue;

	validate_cache();
	item = hash_search(by_id, &id, HASH_FIND, NULL);
	if (item != NULL)
		return item->queue;

	queue = load(id);
	if (queue != NULL)
	{
		item = hash_search(by_id, &id, HASH_ENTER, NULL);
		item->queue = queue;
		MemoryContextSetParent(GetMemoryChunkContext(queue),
							   CacheMemoryContext);
		((ByName *) hash_search(by_name, queue->name, HASH_ENTER, NULL))->id =
			id;
	}
	return queue;
}

RqQueue *
rq_queue_by_name(const char *name)
{
	ByName *item;
	RqScan scan;
	int32 id = 0;
	bool isnull;

	if (strlen(name) > RQ_MAX_NAME)
		return NULL;

	validate_cache();
	item = hash_search(by_name, name, HASH_FIND, NULL);
	if (item != NULL)
		return rq_queue_by_id(item->id);

	if (seek(&scan, RQ_QUEUE_BY_NAME, CStringGetTextDatum(name)))
		id = DatumGetInt32(rq_scan_column(&scan, Anum_queue_id, &isnull));
	rq_scan_close(&scan);
	return id != 0 ? rq_queue_by_id(id) : NULL;
}

/* Of all queues, in the order of their names. */
List *
rq_queue_ids(void)
{
	List *ids = NIL;
	RqScan scan;
	bool isnull;

	rq_scan_open_visible(&scan, RQ_QUEUE_BY_NAME, NULL);
	while (rq_scan_next(&scan))
		ids = lappend_int(
			ids, DatumGetInt32(rq_scan_column(&scan, Anum_queue_id, &isnull)));
	rq_scan_close(&scan);
	return ids;
}

RqQueueKey
rq_queue_key(int32 id)
{
	return (RqQueueKey){MyDatabaseId, rq_catalog.install, id};
}

/* A queue's entry on the board, which is where the limit on queues lies. */
RqQueueEntry *
rq_queue_attach(int32 id)
{
	RqQueueEntry *entry = rq_entry_attach(rq_queue_key(id));

	if (entry == NULL)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a cluster can have at most %d queues", RQ_MAX_QUEUES),
				errhint("Drop some queues, in this database or another."));
	return entry;
}

static void
publish_profile(const RqQueue *queue)
{
	RqProfile profile = {
		.run_as =
			queue->active && queue->handler ? queue->acl.owner : InvalidOid,
		.limits = queue->limits,
		.reserved_workers = queue->reserved_workers,
		.paused_until = queue->paused_until,
		.priority_aging = queue->priority_aging,
	};

	rq_entry_set_profile(queue->entry, &profile, queue->generation);
}

/* The queue is locked. */
static RqQueue *
use(int32 id)
{
	RqQueue *queue;
	RqQueueEntry *entry;

	rq_catalog_enter();
	queue = rq_queue_by_id(id);
	if (queue == NULL)
		return NULL;

	entry = queue->entry;
	if (entry == NULL || !rq_entry_is(entry, queue->key))
		entry = rq_queue_attach(id);
	if (queue->generation != rq_entry_generation(entry))
	{
		discard(id);
		queue = rq_queue_by_id(id);
		if (queue == NULL)
			return NULL;
	}

	queue->entry = entry;
	if (!rq_entry_has_profile(entry, queue->generation) &&
		!rq_xact_changed_config(entry))
		publish_profile(queue);
	return queue;
}

/*
 * A queue, with its entry, kept from being dropped until the transaction ends.
 * NULL if there is none.
 */
RqQueue *
rq_queue_use(int32 id)
{
	rq_lock(RQ_LOCK_QUEUE, id, ShareLock, true);
	return use(id);
}

/* The same, but NULL, and *busy, if someone is about to drop it. */
RqQueue *
rq_queue_try_use(int32 id, bool *busy)
{
	*busy =
		rq_lock(RQ_LOCK_QUEUE, id, ShareLock, false) == LOCKACQUIRE_NOT_AVAIL;
	return *busy ? NULL : use(id);
}
