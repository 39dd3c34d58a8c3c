/*
 * queue_entry.c
 *		What shared memory knows of each queue.
 *
 * The board is an array of entries, made on first use and found through a hash
 * table.  Everything in an entry can be rebuilt from the tables, or does not
 * matter after a restart.
 *
 * An entry is freed only by someone who holds the queue's lock exclusively, or
 * when its database or extension is gone.  So whoever holds RQ_LOCK_QUEUE may
 * keep a pointer.  Anyone else must check the key under the entry's lock.
 *
 * The board's lock comes before an entry's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "shared/pool.h"
#include "shared/queue_entry.h"
#include "shared/settings.h"
#include "shared/shmem.h"

#define QUEUES_PER_SWEEP_INTERVAL 100

typedef struct EntryTable
{
	LWLock lock;
	pg_atomic_uint32 size;	  /* entries that have ever been used */
	pg_atomic_uint32 version; /* advances when who serves what changes */
	int nfree;
	int free[RQ_MAX_QUEUES];
	RqQueueEntry entries[RQ_MAX_QUEUES];
} EntryTable;

typedef struct DirectoryItem
{
	RqQueueKey key;
	RqQueueEntry *entry;
} DirectoryItem;

static EntryTable *table;
static HTAB *directory;

static Size
entry_table_size(void)
{
	return sizeof(EntryTable);
}

static void
entry_table_init(void *memory)
{
	HASHCTL info = {.keysize = sizeof(RqQueueKey),
					.entrysize = sizeof(DirectoryItem)};

	table = memory;
	LWLockInitialize(&table->lock, rq_shmem_tranche());
	pg_atomic_init_u32(&table->size, 0);
	pg_atomic_init_u32(&table->version, 1);
	table->nfree = 0;
	directory = ShmemInitHash("retry_queue directory", RQ_MAX_QUEUES,
							  RQ_MAX_QUEUES, &info, HASH_ELEM | HASH_BLOBS);
}

static Size
directory_size(void)
{
	return hash_estimate_size(RQ_MAX_QUEUES, sizeof(DirectoryItem));
}

const RqShmemPart rq_entries_shmem = {"retry_queue queues", entry_table_size,
									  entry_table_init, directory_size};

/* How many entries there are, free ones included. */
int
rq_entries_count(void)
{
	int size = (int) pg_atomic_read_u32(&table->size);

	pg_read_barrier();
	return size;
}

RqQueueEntry *
rq_entry_at(int number)
{
	return &table->entries[number];
}

int
rq_entry_number(const RqQueueEntry *entry)
{
	return (int) (entry - table->entries);
}

uint32
rq_entries_version(void)
{
	return pg_atomic_read_u32(&table->version);
}

void
rq_entry_lock(RqQueueEntry *entry)
{
	LWLockAcquire(&entry->lock, LW_EXCLUSIVE);
}

static TimestampTz
next_for_worker(const RqQueueEntry *entry)
{
	const RqProfile *profile = &entry->profile;
	TimestampTz at = RQ_NEVER;

	if (!OidIsValid(profile->run_as))
		return RQ_NEVER;

	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		at = Min(at, entry->marks[lane].at);
	at = Max(at, entry->throttled_until);

	/* If the profile is out of date, a worker should come and renew it. */
	if (entry->profile_generation != entry->generation)
		return at;

	if (profile->max_concurrency > 0 &&
		entry->admitted + entry->counts[RQ_LEASED] >= profile->max_concurrency)
		return RQ_NEVER;
	if (entry->admitted > 0)
		at = Max(at, entry->narrow_until);
	return Max(at, profile->paused_until);
}

/* Release an entry's lock, bringing its two hints up to date. */
void
rq_entry_unlock(RqQueueEntry *entry)
{
	bool in_use = OidIsValid(entry->key.database);

	pg_atomic_write_u64(&entry->worker_at,
						in_use ? next_for_worker(entry) : RQ_NEVER);
	pg_atomic_write_u64(&entry->keeper_at,
						in_use ? Min(entry->maintenance_at, entry->sweep_at)
							   : RQ_NEVER);
	LWLockRelease(&entry->lock);
}

/* The same after a change that may have given someone something to do. */
void
rq_entry_unlock_and_wake(RqQueueEntry *entry)
{
	entry->wakeups++;
	rq_entry_unlock(entry);
	rq_pool_wake(entry);
	ConditionVariableBroadcast(&entry->changed);
}

RqQueueEntry *
rq_entry_find(RqQueueKey key)
{
	DirectoryItem *item;
	RqQueueEntry *entry;

	LWLockAcquire(&table->lock, LW_SHARED);
	item = hash_search(directory, &key, HASH_FIND, NULL);
	entry = item ? item->entry : NULL;
	LWLockRelease(&table->lock);
	return entry;
}

static RqQueueEntry *
unused_entry(void)
{
	int size = rq_entries_count();
	RqQueueEntry *entry;

	if (table->nfree > 0)
		return &table->entries[table->free[--table->nfree]];

	entry = &table->entries[size];
	memset(entry, 0, sizeof(RqQueueEntry));
	pg_atomic_init_u64(&entry->worker_at, RQ_NEVER);
	pg_atomic_init_u64(&entry->keeper_at, RQ_NEVER);
	ConditionVariableInit(&entry->changed);
	LWLockInitialize(&entry->lock, rq_shmem_tranche());
	dlist_init(&entry->scanners);

	pg_write_barrier();
	pg_atomic_write_u32(&table->size, size + 1);
	return entry;
}

/* The tables may have changed behind our back.  The entry is locked. */
static void
invalidate(RqQueueEntry *entry)
{
	entry->generation++;
	entry->epoch++;
	entry->maintenance_at = entry->sweep_at = RQ_ALWAYS;
	entry->pruned_to = entry->tidy_at = RQ_ALWAYS;
}

static void
occupy(RqQueueEntry *entry, RqQueueKey key)
{
	rq_entry_lock(entry);
	entry->key = key;
	entry->hindrance = RQ_UNHINDERED;
	memset(&entry->profile, 0, sizeof(entry->profile));
	memset(entry->marks, 0,
		   sizeof(RqQueueEntry) - offsetof(RqQueueEntry, marks));
	dlist_init(&entry->scanners);
	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
		entry->marks[lane] = RQ_LANE_END;
	rq_meter_init(&entry->meter, GetCurrentTimestamp());
	invalidate(entry);
	rq_entry_unlock(entry);
}

/* Find or make a queue's entry.  NULL if the board is full. */
RqQueueEntry *
rq_entry_attach(RqQueueKey key)
{
	RqQueueEntry *entry = rq_entry_find(key);
	DirectoryItem *item;
	bool found;

	if (entry != NULL)
		return entry;

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	item = hash_search(directory, &key,
					   hash_get_num_entries(directory) < RQ_MAX_QUEUES
						   ? HASH_ENTER
						   : HASH_FIND,
					   &found);
	if (item != NULL && !found)
	{
		item->entry = unused_entry();
		occupy(item->entry, key);
		pg_atomic_fetch_add_u32(&table->version, 1);
	}
	entry = item ? item->entry : NULL;
	LWLockRelease(&table->lock);
	return entry;
}

void
rq_entry_detach(RqQueueKey key)
{
	DirectoryItem *item;

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	item = hash_search(directory, &key, HASH_REMOVE, NULL);
	if (item != NULL)
	{
		RqQueueEntry *entry = item->entry;

		rq_entry_lock(entry);
		memset(&entry->key, 0, sizeof(entry->key));
		memset(&entry->profile, 0, sizeof(entry->profile));
		rq_entry_unlock(entry);
		table->free[table->nfree++] = rq_entry_number(entry);
		pg_atomic_fetch_add_u32(&table->version, 1);
	}
	LWLockRelease(&table->lock);
}

/* Free the entries of one installation, or with InvalidOid of any. */
void
rq_entries_detach(Oid database, Oid install)
{
	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqQueueKey key = table->entries[i].key;

		if (key.database == database &&
			(!OidIsValid(install) || key.install == install))
			rq_entry_detach(key);
	}
}

/* Publish a profile that was read after the given generation began. */
void
rq_entry_set_profile(RqQueueEntry *entry, const RqProfile *profile,
					 uint32 generation)
{
	rq_entry_lock(entry);
	if (entry->generation == generation)
	{
		bool changes_hands = entry->profile.run_as != profile->run_as;

		entry->profile = *profile;
		entry->profile.max_concurrency =
			Max(profile->max_concurrency, profile->limits.max_concurrency);
		entry->profile_generation = generation;
		if (changes_hands)
			pg_atomic_fetch_add_u32(&table->version, 1);
	}
	rq_entry_unlock_and_wake(entry);
}

/* Among many queues each is swept less often, to keep an idle server quiet. */
int64
rq_entries_sweep_interval(int nqueues)
{
	return rq_sweep_interval_ms * RQ_MILLISECOND *
		   (1 + nqueues / QUEUES_PER_SWEEP_INTERVAL);
}

/* The queue is new, so there is nothing to find in the tables. */
void
rq_entry_set_empty(RqQueueEntry *entry)
{
	rq_entry_lock(entry);
	entry->marks_epoch = entry->counts_epoch = entry->epoch;
	entry->maintenance_at = entry->tidy_at = RQ_NEVER;
	entry->sweep_at =
		GetCurrentTimestamp() +
		rq_entries_sweep_interval((int) hash_get_num_entries(directory));
	rq_entry_unlock(entry);
}

/* Tidying takes SQL, so an idle keeper does none unless asked. */
void
rq_entry_ask_tidy(RqQueueEntry *entry, TimestampTz at)
{
	rq_entry_lock(entry);
	entry->tidy_at = Min(entry->tidy_at, at);
	entry->last_tidy_at = Max(entry->last_tidy_at, at);
	rq_entry_unlock(entry);
}

/* A role has been dropped, which any database may have had a use for. */
void
rq_entries_ask_tidy(int64 unused)
{
	for (int i = 0; i < rq_entries_count(); i++)
		rq_entry_ask_tidy(&table->entries[i], RQ_ALWAYS);
}

/* Have all that is known of a database's queues rebuilt.  Returns their number. */
int
rq_entries_invalidate(Oid database)
{
	int count = 0;

	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqQueueEntry *entry = &table->entries[i];

		if (entry->key.database != database)
			continue;
		rq_entry_lock(entry);
		invalidate(entry);
		rq_entry_unlock_and_wake(entry);
		count++;
	}
	return count;
}

uint32
rq_entry_generation(RqQueueEntry *entry)
{
	return entry->generation;
}

bool
rq_entry_has_profile(RqQueueEntry *entry, uint32 generation)
{
	return entry->profile_generation == generation;
}

bool
rq_entry_may_have_leases(RqQueueEntry *entry)
{
	return entry->counts[RQ_LEASED] != 0 ||
		   entry->counts_epoch != entry->epoch;
}

int
rq_entries_reserved_workers(Oid other_than_database)
{
	int reserved = 0;

	for (int i = 0; i < rq_entries_count(); i++)
		if (table->entries[i].key.database != other_than_database)
			reserved += table->entries[i].profile.reserved_workers;
	return reserved;
}

void
rq_entry_wake_processes(RqQueueEntry *entry)
{
	rq_pool_wake(entry);
}
