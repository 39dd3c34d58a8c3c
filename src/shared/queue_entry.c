/*
 * queue_entry.c
 *		What shared memory knows of each queue.
 *
 * Each queue has an entry in one array, made on first use and found through a
 * hash table.  Everything in an entry can be rebuilt from the tables, or does
 * not matter after a restart.  This file makes and frees entries and keeps
 * their copy of the configuration; queue_entry_private.h says which file looks
 * after each of the other fields.
 *
 * An entry is freed only by someone who holds the queue's lock exclusively, or
 * when its database or extension is gone.  So whoever holds RQ_LOCK_QUEUE may
 * keep a pointer.  Anyone else must check the key under the entry's lock.  The
 * memory itself, with its lock, stays an entry for good.
 *
 * The table's lock comes before an entry's, and no two entries are ever locked
 * at once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "shared/locks.h"
#include "shared/queue_entry_private.h"
#include "shared/settings.h"
#include "shared/shmem.h"

#define QUEUES_PER_SWEEP_INTERVAL 100

typedef struct EntryTable
{
	LWLock lock;
	pg_atomic_uint32 size;	  /* entries that have ever been used */
	pg_atomic_uint32 version; /* see rq_entries_version */
	RqPoolDemand demand;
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
	rq_lwlock_init(&table->lock);
	pg_atomic_init_u32(&table->size, 0);
	pg_atomic_init_u32(&table->version, 1);
	pg_atomic_init_u32(&table->demand.unreserved_queues, 0);
	pg_atomic_init_u32(&table->demand.reserved_workers, 0);
	pg_atomic_init_u32(&table->demand.unprobed, 1);
	pg_atomic_init_u32(&table->demand.room, 0);
	rq_pool_demand = &table->demand;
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

RqEntryInfo
rq_entry_info(RqQueueEntry *entry)
{
	RqEntryInfo info;

	LWLockAcquire(&entry->lock, LW_SHARED);
	info = (RqEntryInfo){entry->key, entry->profile, entry->launch_status,
						 entry->started_at};
	LWLockRelease(&entry->lock);
	return info;
}

/* NULL if the queue has no entry. */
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

	Assert(LWLockHeldByMeInMode(&table->lock, LW_EXCLUSIVE));

	if (table->nfree > 0)
		return &table->entries[table->free[--table->nfree]];

	Assert(size < RQ_MAX_QUEUES);
	entry = &table->entries[size];
	memset(entry, 0, sizeof(RqQueueEntry));
	pg_atomic_init_u64(&entry->worker_at, RQ_NEVER);
	pg_atomic_init_u64(&entry->keeper_at, RQ_NEVER);
	pg_atomic_init_u32(&entry->flags, 0);
	pg_atomic_init_u32(&entry->wakeups, 0);
	pg_atomic_init_u64(&entry->served_at, 0);
	pg_atomic_init_u32(&entry->generation, 0);
	pg_atomic_init_u32(&entry->profile_generation, 0);
	rq_lwlock_init(&entry->lock);
	dlist_init(&entry->scanners);

	/* Others go through the entries without the table's lock. */
	pg_write_barrier();
	pg_atomic_write_u32(&table->size, size + 1);
	return entry;
}

/* Have all that the entry knows read from the tables again. */
static void
invalidate(RqQueueEntry *entry)
{
	rq_entry_change_config(entry);
	entry->epoch++;
	rq_tenants_doubt_counts(entry);
	for (int timer = 0; timer < RQ_TIMERS; timer++)
		entry->timers[timer] = RQ_ALWAYS;
	entry->pruned_to = RQ_ALWAYS;
}

static void
occupy(RqQueueEntry *entry, RqQueueKey key)
{
	rq_entry_lock(entry);
	Assert(!OidIsValid(entry->key.database));
	Assert(entry->demand.unreserved_queues + entry->demand.reserved_workers ==
		   0);
	entry->key = key;
	memset(&entry->profile, 0,
		   sizeof(RqQueueEntry) - offsetof(RqQueueEntry, profile));
	pg_atomic_write_u64(&entry->served_at, 0);
	dlist_init(&entry->scanners);
	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
	{
		entry->marks[lane] = RQ_LANE_END;
		entry->frontiers[lane] = RQ_LANE_START;
	}
	rq_rotation_init(&entry->rotation);
	rq_meter_init(&entry->meter, GetCurrentTimestamp());
	invalidate(entry);
	rq_entry_unlock(entry);
}

/* Find or make a queue's entry.  Returns NULL if all are in use. */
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

/* Free a queue's entry, if it has one. */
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
		rq_tenants_forget(entry);
		memset(&entry->key, 0, sizeof(entry->key));
		memset(&entry->profile, 0, sizeof(entry->profile));
		rq_entry_unlock_and_wake(entry);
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
		RqQueueKey key = rq_entry_info(rq_entry_at(i)).key;

		if (key.database == database &&
			(!OidIsValid(install) || key.install == install))
			rq_entry_detach(key);
	}
}

/*
 * Advances with each committed change of the queue's configuration.  What is
 * read from the tables after this call is at least as new as the result.
 */
uint32
rq_entry_generation(RqQueueEntry *entry)
{
	uint32 generation = pg_atomic_read_u32(&entry->generation);

	pg_read_barrier();
	return generation;
}

/* Has a profile of that generation been published? */
bool
rq_entry_has_profile(RqQueueEntry *entry, uint32 generation)
{
	return pg_atomic_read_u32(&entry->profile_generation) == generation;
}

/* Publish a profile that was read after the given generation began. */
void
rq_entry_set_profile(RqQueueEntry *entry, const RqProfile *profile,
					 uint32 generation)
{
	rq_entry_lock(entry);
	if (rq_entry_generation(entry) == generation)
	{
		bool changes_hands = entry->profile.run_as != profile->run_as;

		if (entry->profile.has_breaker && !profile->has_breaker)
			rq_tenants_reset_breakers(entry);
		entry->profile = *profile;
		entry->has_profile = true;
		pg_atomic_write_u32(&entry->profile_generation, generation);
		if (changes_hands)
			pg_atomic_fetch_add_u32(&table->version, 1);
	}
	rq_entry_unlock_and_wake(entry);
}

/*
 * Advances whenever a queue comes or goes, or its jobs pass to another role,
 * so that each process knows when to list its queues again.
 */
uint32
rq_entries_version(void)
{
	return pg_atomic_read_u32(&table->version);
}

/* The workers that the queues of all other databases have reserved. */
int
rq_entries_reserved_workers(Oid other_than_database)
{
	int reserved = 0;

	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqEntryInfo info = rq_entry_info(rq_entry_at(i));

		if (info.key.database != other_than_database)
			reserved += info.profile.reserved_workers;
	}
	return reserved;
}

/* The workers that are reserved by queues which have a handler to run. */
int
rq_entries_reserved_in_use(void)
{
	return (int) pg_atomic_read_u32(&table->demand.reserved_workers);
}

/* Among many queues each is swept less often, to keep an idle server quiet. */
int64
rq_entries_sweep_interval(void)
{
	int64 nqueues;

	LWLockAcquire(&table->lock, LW_SHARED);
	nqueues = hash_get_num_entries(directory);
	LWLockRelease(&table->lock);

	return rq_sweep_interval_ms * RQ_MILLISECOND *
		   (1 + nqueues / QUEUES_PER_SWEEP_INTERVAL);
}

/* The queue is new, so there is nothing to find in the tables. */
void
rq_entry_set_empty(RqQueueEntry *entry)
{
	TimestampTz sweep_at = GetCurrentTimestamp() + rq_entries_sweep_interval();

	rq_entry_lock(entry);
	entry->marks_epoch = entry->counts_epoch = entry->epoch;
	for (int timer = 0; timer < RQ_TIMERS; timer++)
		entry->timers[timer] = timer == RQ_TIMER_SWEEP ? sweep_at : RQ_NEVER;
	rq_entry_unlock(entry);
}

/*
 * A database's tables may have changed without shared memory being told, so
 * have all that is known of its queues rebuilt.  Returns their number.
 */
int
rq_entries_invalidate(Oid database)
{
	int count = 0;

	for (int i = 0; i < rq_entries_count(); i++)
	{
		RqQueueEntry *entry = rq_entry_at(i);

		rq_entry_lock(entry);
		if (entry->key.database != database)
		{
			rq_entry_unlock(entry);
			continue;
		}
		invalidate(entry);
		rq_entry_unlock_and_wake(entry);
		count++;
	}
	return count;
}
