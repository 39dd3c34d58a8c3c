/*
 * topics.c
 *		Topics and their subscriptions, cached as queues are.
 *
 * A topic is cached with the subscriptions whose topic pattern matches it.
 * They are sorted by the literal prefix of their resource pattern, so a
 * message costs one binary search for each length of prefix in use, however
 * many subscriptions are to other resources.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "policy/pattern.h"
#include "store/layout.h"
#include "store/queues.h"
#include "store/scan.h"
#include "store/topics.h"

typedef struct ByName
{
	char name[RQ_MAX_NAME + 1];
	RqTopic *topic;
} ByName;

static HTAB *by_name;
static uint64 cached_version;

static void
validate_cache(void)
{
	HASH_SEQ_STATUS status;
	ByName *item;

	if (cached_version == rq_catalog_config_version())
		return;

	if (by_name == NULL)
	{
		HASHCTL info = {.keysize = RQ_MAX_NAME + 1,
						.entrysize = sizeof(ByName)};

		by_name = hash_create("retry_queue topics", 16, &info,
							  HASH_ELEM | HASH_STRINGS);
	}

	hash_seq_init(&status, by_name);
	while ((item = hash_seq_search(&status)) != NULL)
	{
		MemoryContextSetParent(GetMemoryChunkContext(item->topic),
							   TopTransactionContext);
		hash_search(by_name, item->name, HASH_REMOVE, NULL);
	}
	cached_version = rq_catalog_config_version();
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
add_subscription(RqTopic *topic, const RqRow *row)
{
	MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(topic));
	RqSubscription *s = palloc0(sizeof(RqSubscription));

	s->queue_id = DatumGetInt32(RQ_COLUMN(*row, Anum_subscription_queue_id));
	s->resource =
		TextDatumGetCString(RQ_COLUMN(*row, Anum_subscription_resource));
	s->prefix_length = (int) strcspn(s->resource, "*");
	if (!RQ_IS_NULL(*row, Anum_subscription_filter))
		s->filter =
			DatumGetJsonPathPCopy(RQ_COLUMN(*row, Anum_subscription_filter));

	topic->subscriptions = lappend(topic->subscriptions, s);
	topic->prefix_lengths =
		bms_add_member(topic->prefix_lengths, s->prefix_length);
	MemoryContextSwitchTo(old);
}

static void
load_subscriptions(RqTopic *topic)
{
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_SUBSCRIPTION_BY_QUEUE, NULL);
	while (rq_scan_next(&scan))
	{
		RqRow row;
		RqQueue *queue;

		heap_deform_tuple(scan.tuple, rq_table_desc(RQ_TABLE_SUBSCRIPTION),
						  row.values, row.nulls);
		if (!rq_pattern_matches(
				TextDatumGetCString(RQ_COLUMN(row, Anum_subscription_topic)),
				topic->name, pg_mblen))
			continue;

		queue = rq_queue_by_id(
			DatumGetInt32(RQ_COLUMN(row, Anum_subscription_queue_id)));
		if (queue != NULL &&
			rq_acl_allows(&topic->acl, queue->acl.owner, RQ_MAY_SUBSCRIBE))
			add_subscription(topic, &row);
	}
	rq_scan_close(&scan);
	list_sort(topic->subscriptions, compare_subscriptions);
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
	ByName *item;
	MemoryContext context;
	RqTopic *topic;

	if (strlen(name) > RQ_MAX_NAME)
		return NULL;

	validate_cache();
	item = hash_search(by_name, name, HASH_FIND, NULL);
	if (item != NULL)
		return item->topic;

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
	load_subscriptions(topic);

	item = hash_search(by_name, name, HASH_ENTER, NULL);
	item->topic = topic;
	MemoryContextSetParent(context, CacheMemoryContext);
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

/* The subscriptions whose resource pattern matches. */
List *
rq_topic_subscriptions_for(const RqTopic *topic, const char *resource)
{
	int resource_length = (int) strlen(resource);
	List *matches = NIL;
	int length = -1;

	while ((length = bms_next_member(topic->prefix_lengths, length)) >= 0 &&
		   length <= resource_length)
	{
		for (int i = lower_bound(topic->subscriptions, resource, length);
			 i < list_length(topic->subscriptions); i++)
		{
			RqSubscription *s = list_nth(topic->subscriptions, i);

			if (compare_prefix(s, resource, length) != 0)
				break;
			if (rq_pattern_matches(s->resource, resource, pg_mblen))
				matches = lappend(matches, s);
		}
	}
	return matches;
}
