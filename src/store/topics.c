/*
 * topics.c
 *		Topics and their subscriptions, cached.
 *
 * A topic's owner and grants are cached as queues are.  The subscriptions that
 * match its name are costly to read, so they are read only for a message, and
 * are kept until the table "subscription" itself changes.  That is why they
 * say nothing of rights, which the publisher checks for each one that matches.
 * What is dropped from either cache lasts until the transaction ends.
 *
 * Subscriptions are sorted by the literal prefix of their resource pattern, so
 * a message costs one binary search for each length of prefix in use, however
 * many subscriptions are to other resources.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "nodes/bitmapset.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "policy/pattern.h"
#include "store/layout.h"
#include "store/queues.h"
#include "store/scan.h"
#include "store/topics.h"

/* The subscriptions that match one topic, in the order of their prefixes. */
typedef struct Subscribers
{
	List *subscriptions;
	Bitmapset *prefix_lengths;
} Subscribers;

typedef struct ByName
{
	char name[RQ_MAX_NAME + 1];
	void *value; /* in a memory context of its own */
} ByName;

/* Something for each topic, as of one version of what it was read from. */
typedef struct Cache
{
	const char *name;
	HTAB *items;
	uint64 version;
} Cache;

static Cache topics = {"retry_queue topics"};
static Cache subscribers = {"retry_queue subscriptions"};

static uint64 subscription_changes;
static Oid subscription_table;

static void
relation_invalidated(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == subscription_table)
		subscription_changes++;
}

/* Advances whenever subscriptions may have changed. */
static uint64
subscriptions_version(void)
{
	if (!OidIsValid(subscription_table))
		CacheRegisterRelcacheCallback(relation_invalidated, 0);
	if (subscription_table != rq_catalog.tables[RQ_TABLE_SUBSCRIPTION])
		subscription_changes++;
	subscription_table = rq_catalog.tables[RQ_TABLE_SUBSCRIPTION];
	return subscription_changes;
}

/* What is cached for a topic as of this version, or NULL. */
static void *
cache_find(Cache *cache, uint64 version, const char *name)
{
	HASH_SEQ_STATUS status;
	ByName *item;

	if (cache->items == NULL)
	{
		HASHCTL info = {.keysize = RQ_MAX_NAME + 1,
						.entrysize = sizeof(ByName)};

		cache->items =
			hash_create(cache->name, 16, &info, HASH_ELEM | HASH_STRINGS);
	}

	if (cache->version != version)
	{
		hash_seq_init(&status, cache->items);
		while ((item = hash_seq_search(&status)) != NULL)
		{
			MemoryContextSetParent(GetMemoryChunkContext(item->value),
								   TopTransactionContext);
			hash_search(cache->items, item->name, HASH_REMOVE, NULL);
		}
		cache->version = version;
	}

	item = hash_search(cache->items, name, HASH_FIND, NULL);
	return item ? item->value : NULL;
}

static void
cache_add(Cache *cache, const char *name, void *value)
{
	ByName *item = hash_search(cache->items, name, HASH_ENTER, NULL);

	item->value = value;
	MemoryContextSetParent(GetMemoryChunkContext(value), CacheMemoryContext);
}

static int
compare_prefix(const RqSubscription *subscription, const char *prefix,
			   int length)
{
	if (subscription->prefix_length != length)
		return subscription->prefix_length - length;
	return memcmp(subscription->resource, prefix, length);
}

static int
compare_subscriptions(const ListCell *a, const ListCell *b)
{
	const RqSubscription *other = lfirst(b);

	return compare_prefix(lfirst(a), other->resource, other->prefix_length);
}

static void
add_subscription(Subscribers *list, const RqRow *row, bool by_pattern)
{
	MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(list));
	RqSubscription *s = palloc0(sizeof(RqSubscription));

	s->queue_id = DatumGetInt32(RQ_COLUMN(*row, Anum_subscription_queue_id));

	/* Until convert_subscriptions() has listed its topics, it keeps them all. */
	if (by_pattern && !RQ_IS_NULL(*row, Anum_subscription_kept_topics))
	{
		ArrayIterator ids = array_create_iterator(
			DatumGetArrayTypeP(RQ_COLUMN(*row, Anum_subscription_kept_topics)),
			0, NULL);
		Datum id;
		bool isnull;

		s->by_pattern = true;
		while (array_iterate(ids, &id, &isnull))
			s->kept_topics = lappend_int(s->kept_topics, DatumGetInt32(id));
		array_free_iterator(ids);
	}
	s->resource =
		TextDatumGetCString(RQ_COLUMN(*row, Anum_subscription_resource));
	s->prefix_length = (int) strcspn(s->resource, "*");
	if (!RQ_IS_NULL(*row, Anum_subscription_filter))
		s->filter =
			DatumGetJsonPathPCopy(RQ_COLUMN(*row, Anum_subscription_filter));

	list->subscriptions = lappend(list->subscriptions, s);
	list->prefix_lengths =
		bms_add_member(list->prefix_lengths, s->prefix_length);
	MemoryContextSwitchTo(old);
}

static Subscribers *
subscribers_of(const char *topic)
{
	Subscribers *list =
		cache_find(&subscribers, subscriptions_version(), topic);
	RqScan scan;

	if (list != NULL)
		return list;

	list = MemoryContextAllocZero(
		AllocSetContextCreate(CurrentMemoryContext, "retry_queue subscribers",
							  ALLOCSET_SMALL_SIZES),
		sizeof(Subscribers));
	rq_scan_open_visible(&scan, RQ_SUBSCRIPTION_BY_QUEUE, NULL);
	while (rq_scan_next(&scan))
	{
		RqRow row;
		char *pattern;

		heap_deform_tuple(scan.tuple, rq_table_desc(RQ_TABLE_SUBSCRIPTION),
						  row.values, row.nulls);
		pattern = TextDatumGetCString(RQ_COLUMN(row, Anum_subscription_topic));
		if (rq_pattern_matches(pattern, topic, pg_mblen))
			add_subscription(list, &row, strchr(pattern, '*') != NULL);
		pfree(pattern);
	}
	rq_scan_close(&scan);
	list_sort(list->subscriptions, compare_subscriptions);
	cache_add(&subscribers, topic, list);
	return list;
}

/* Returns the topic's id, or 0 if there is none. */
static int32
load_acl(RqIndex index, Datum value, RqAcl *acl, MemoryContext context)
{
	RqScan scan;
	int32 id = 0;
	bool isnull;

	rq_scan_open_visible(&scan, index, NULL);
	rq_scan_equal(&scan, 1, value);
	if (rq_scan_next(&scan))
	{
		id = DatumGetInt32(rq_scan_column(&scan, Anum_topic_id, &isnull));
		rq_acl_load(
			acl, id,
			DatumGetObjectId(rq_scan_column(&scan, Anum_topic_owner, &isnull)),
			context);
	}
	rq_scan_close(&scan);
	return id;
}

bool
rq_topic_acl_by_id(int32 id, RqAcl *acl)
{
	return load_acl(RQ_TOPIC_BY_ID, Int32GetDatum(id), acl,
					CurrentMemoryContext) != 0;
}

/* NULL if there is none. */
RqTopic *
rq_topic_by_name(const char *name)
{
	MemoryContext context;
	RqTopic *topic;

	if (strlen(name) > RQ_MAX_NAME)
		return NULL;

	topic = cache_find(&topics, rq_catalog_config_version(), name);
	if (topic != NULL)
		return topic;

	context = AllocSetContextCreate(CurrentMemoryContext, "retry_queue topic",
									ALLOCSET_SMALL_SIZES);
	topic = MemoryContextAllocZero(context, sizeof(RqTopic));
	topic->name = MemoryContextStrdup(context, name);
	topic->id = load_acl(RQ_TOPIC_BY_NAME, CStringGetTextDatum(name),
						 &topic->acl, context);
	if (topic->id == 0)
	{
		MemoryContextDelete(context);
		return NULL;
	}
	cache_add(&topics, name, topic);
	return topic;
}

/* The first subscription whose prefix does not come before this one. */
static int
lower_bound(const List *subscriptions, const char *prefix, int length)
{
	int low = 0;
	int high = list_length(subscriptions);

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (compare_prefix(list_nth(subscriptions, middle), prefix, length) <
			0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The subscriptions whose patterns match, whatever their queues' rights. */
List *
rq_topic_subscriptions_for(const RqTopic *topic, const char *resource)
{
	const Subscribers *list = subscribers_of(topic->name);
	int resource_length = (int) strlen(resource);
	List *matches = NIL;
	int length = -1;

	while ((length = bms_next_member(list->prefix_lengths, length)) >= 0 &&
		   length <= resource_length)
	{
		for (int i = lower_bound(list->subscriptions, resource, length);
			 i < list_length(list->subscriptions); i++)
		{
			RqSubscription *s = list_nth(list->subscriptions, i);

			if (compare_prefix(s, resource, length) != 0)
				break;
			if (rq_pattern_matches(s->resource, resource, pg_mblen))
				matches = lappend(matches, s);
		}
	}
	return matches;
}
