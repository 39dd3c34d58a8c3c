/*
 * publish.c
 *		Fanning a message out to the subscribed queues.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "handler/subxact.h"
#include "queue/publish.h"

typedef struct Filtering
{
	List *subscriptions;
	int next;
	Jsonb *payload;
	List *queue_ids; /* of those that have passed */
} Filtering;

/* Is the whole path a condition, such as "$.total > 100"? */
static bool
is_predicate(JsonPath *path)
{
	JsonPathItem item;

	jspInit(&item, path);
	switch (item.type)
	{
		case jpiBool:
		case jpiAnd:
		case jpiOr:
		case jpiNot:
		case jpiIsUnknown:
		case jpiEqual:
		case jpiNotEqual:
		case jpiLess:
		case jpiGreater:
		case jpiLessOrEqual:
		case jpiGreaterOrEqual:
		case jpiExists:
		case jpiStartsWith:
		case jpiLikeRegex:
			return !jspHasNext(&item);
		default:
			return false;
	}
}

/*
 * A predicate must be true, as for the operator @@.  Any other path must find
 * something, be that false or null, as for @?.
 */
static bool
passes(JsonPath *filter, Jsonb *payload)
{
	static Datum no_variables;
	LOCAL_FCINFO(call, 4);
	Datum result;

	if (no_variables == 0)
	{
		MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

		no_variables = DirectFunctionCall1(jsonb_in, CStringGetDatum("{}"));
		MemoryContextSwitchTo(old);
	}

	InitFunctionCallInfoData(*call, NULL, 4, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){JsonbPGetDatum(payload)};
	call->args[1] = (NullableDatum){PointerGetDatum(filter)};
	call->args[2] = (NullableDatum){no_variables};
	call->args[3] = (NullableDatum){BoolGetDatum(true)}; /* silent */
	result = is_predicate(filter) ? jsonb_path_match_tz(call)
								  : jsonb_path_exists_tz(call);
	return !call->isnull && DatumGetBool(result);
}

static void
apply_filters(void *arg)
{
	Filtering *filtering = arg;

	while (filtering->next < list_length(filtering->subscriptions))
	{
		RqSubscription *s =
			list_nth(filtering->subscriptions, filtering->next++);

		if (passes(s->filter, filtering->payload))
			filtering->queue_ids =
				lappend_int(filtering->queue_ids, s->queue_id);
	}
}

/*
 * The topic must let the queue's owner subscribe.  Naming a topic accepts its
 * messages, but anyone might make a topic that fits a pattern, so then the
 * queue must also let the topic's owner enqueue, unless the pattern has kept
 * the topic from format 1.
 */
static bool
is_allowed(const RqTopic *topic, const RqSubscription *subscription)
{
	const RqQueue *queue = rq_queue_by_id(subscription->queue_id);

	return queue != NULL &&
		   rq_acl_allows(&topic->acl, queue->acl.owner, RQ_MAY_SUBSCRIBE) &&
		   (!subscription->by_pattern ||
			rq_acl_allows(&queue->acl, topic->acl.owner, RQ_MAY_ENQUEUE) ||
			list_member_int(subscription->kept_topics, topic->id));
}

/* In the order of their ids, so that publishers of one key cannot deadlock. */
static List *
subscribed_queues(const RqTopic *topic, const RqJobSpec *spec)
{
	const text *resource = spec->texts[RQ_RESOURCE];
	Filtering filtering = {.payload = spec->payload};
	List *ids = NIL;
	ListCell *cell;

	foreach (cell, rq_topic_subscriptions_for(
					   topic, resource ? text_to_cstring(resource) : ""))
	{
		RqSubscription *s = lfirst(cell);

		if (!is_allowed(topic, s))
			continue;
		if (s->filter == NULL)
			ids = lappend_int(ids, s->queue_id);
		else
			filtering.subscriptions = lappend(filtering.subscriptions, s);
	}

	/* One subscriber's filter must not fail the publisher: skip it. */
	while (filtering.next < list_length(filtering.subscriptions))
		rq_subxact_try(apply_filters, &filtering);

	ids = list_concat(ids, filtering.queue_ids);
	list_sort(ids, list_int_cmp);
	return ids;
}

/* Returns the number of queues that got the message. */
int
rq_publish(RqProducer *producer, const RqTopic *topic, const RqJobSpec *spec)
{
	int32 previous = 0;
	int count = 0;
	ListCell *cell;

	producer->ignore_backlog = true;
	foreach (cell, subscribed_queues(topic, spec))
	{
		RqQueue *queue;

		if (lfirst_int(cell) == previous)
			continue;
		previous = lfirst_int(cell);
		queue = rq_queue_use(previous);
		if (queue != NULL)
		{
			rq_enqueue(producer, queue, spec);
			count++;
		}
	}
	return count;
}
