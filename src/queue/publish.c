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

/* A predicate must be true, and any other path must find something. */
static bool
passes(JsonPath *filter, Jsonb *payload)
{
	static Datum no_variables;
	LOCAL_FCINFO(call, 4);
	JsonbValue scalar;
	Datum found;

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
	found = jsonb_path_query_first_tz(call);

	if (call->isnull)
		return false;
	if (!JsonbExtractScalar(&DatumGetJsonbP(found)->root, &scalar))
		return true;
	return scalar.type == jbvBool ? scalar.val.boolean
								  : scalar.type != jbvNull;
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
