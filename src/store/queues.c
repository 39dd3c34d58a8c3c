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

#include "shared/queue_locks.h"
#include "shared/tenant_state.h"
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

/* The value of a field of RqQueue, by the SQL type of its column. */
#define READ_boolean(value) DatumGetBool(value)
#define READ_int(value) DatumGetInt32(value)
#define READ_bigint(value) DatumGetInt64(value)
#define READ_interval(value) rq_interval_to_duration(DatumGetIntervalP(value))
#define READ_text(value) TextDatumGetCString(value)
#define READ_text_array(value) read_strings(value)
#define READ_backoff(value) ((RqBackoff *) PG_DETOAST_DATUM_COPY(value))

#define READ_OPTION(table, name, type, ...)                                   \
	if (!RQ_IS_NULL(*row, Anum_queue_##name))                                 \
		queue->name = READ_##type(RQ_COLUMN(*row, Anum_queue_##name));

static List *
read_strings(Datum array)
{
	List *strings = NIL;
	Datum *elements;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false,
					  TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, TextDatumGetCString(elements[i]));
	return strings;
}

/* The queue's fields are zero on entry, and stay so for an option that is NULL. */
static void
read_options(RqQueue *queue, const RqRow *row)
{
	RQ_QUEUE_COLUMNS(RQ_SKIP, READ_OPTION)

	queue->name = TextDatumGetCString(RQ_COLUMN(*row, Anum_queue_name));
	queue->retries_any_error = RQ_IS_NULL(*row, Anum_queue_retry_on);
	queue->limits.max_concurrency = queue->max_concurrency;
	queue->limits.rate_limit = queue->rate_limit;
	queue->limits.rate_period = queue->rate_period;
	queue->tenant_limits =
		(RqLimits){queue->tenant_concurrency, queue->tenant_rate_limit,
				   queue->rate_period, queue->to_endpoints};
	queue->relaxed = strcmp(queue->durability, "relaxed") == 0;
}

/* The end of the latest pause, which is in the queue's row or in "pause". */
static TimestampTz
read_pause(int32 id, const RqRow *row)
{
	TimestampTz until =
		RQ_IS_NULL(*row, Anum_queue_paused_until)
			? RQ_ALWAYS
			: DatumGetTimestampTz(RQ_COLUMN(*row, Anum_queue_paused_until));
	RqScan scan;
	bool isnull;

	rq_scan_open_visible(&scan, RQ_PAUSE_BY_QUEUE, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(id));
	while (rq_scan_next(&scan))
	{
		Datum other = rq_scan_column(&scan, Anum_pause_until, &isnull);

		until = Max(until, DatumGetTimestampTz(other));
	}
	rq_scan_close(&scan);
	return until;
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
		queue->paused_until = read_pause(id, &row);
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

/* Returns NULL if there is no such queue. */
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

/* The ids of all queues, in the order of their names. */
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

/* A queue's entry in shared memory, whose size limits the number of queues. */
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
		.has_breaker = queue->breaker_failures > 0,
		.to_endpoints = queue->to_endpoints,
		.paused_until = queue->paused_until,
		.priority_aging = queue->priority_aging,
	};

	rq_entry_set_profile(queue->entry, &profile, queue->generation);
}

/* The caller has locked the queue against being dropped. */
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

	/* Before the profile, so that nobody holds a tenant for the longer wait. */
	if (queue->entry == NULL && queue->breaker_failures > 0 &&
		(!rq_entry_has_profile(entry, queue->generation) ||
		 rq_xact_changed_config(entry)))
		rq_tenants_shorten_waits(entry, queue->breaker_wait);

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
	rq_queue_lock_to_use(id, true);
	return use(id);
}

/* The same, but NULL, and *busy, if someone is about to drop it. */
RqQueue *
rq_queue_try_use(int32 id, bool *busy)
{
	*busy = !rq_queue_lock_to_use(id, false);
	return *busy ? NULL : use(id);
}
