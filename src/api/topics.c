/*
 * topics.c
 *		Topics, subscriptions and publishing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "api/access.h"
#include "api/options.h"
#include "api/rows.h"
#include "handler/run.h"
#include "queue/json.h"
#include "queue/publish.h"
#include "store/define.h"
#include "store/history.h"

RQ_SQL_FUNCTION(create_topic)
{
	char *name;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_new_name(fcinfo, 0);
	if (strchr(name, '*') != NULL)
		rq_arg_refuse(fcinfo, 0, "Leave out the *, which is for patterns.");

	if (rq_define_topic(name, GetUserId()))
		PG_RETURN_VOID();
	if (!rq_arg_bool(fcinfo, 1, false))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("topic \"%s\" already exists", name),
				errhint("Pass or_replace => true to accept that."));
	rq_access_topic(name, RQ_MAY_OWN);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(drop_topic)
{
	char *name;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_name(fcinfo, 0);
	if (!rq_arg_bool(fcinfo, 1, false) || rq_topic_by_name(name) != NULL)
		rq_define_drop_topic(rq_access_topic(name, RQ_MAY_OWN)->id, name);
	PG_RETURN_VOID();
}

typedef struct Subscription
{
	RqQueue *queue;
	const char *topic;
	const char *resource;
} Subscription;

static Subscription
read_subscription(FunctionCallInfo fcinfo)
{
	rq_access_begin_writing(fcinfo);
	return (Subscription){
		rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_OWN),
		PG_ARGISNULL(1) ? "*" : rq_arg_new_name(fcinfo, 1),
		PG_ARGISNULL(2) ? "*" : text_to_cstring(rq_arg_key(fcinfo, 2))};
}

RQ_SQL_FUNCTION(subscribe)
{
	Subscription s = read_subscription(fcinfo);

	/* A pattern may be for topics to come; a plain name that fails is a slip. */
	if (strchr(s.topic, '*') == NULL &&
		!rq_acl_allows(&rq_access_topic(s.topic, 0)->acl, s.queue->acl.owner,
					   RQ_MAY_SUBSCRIBE))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"the owner of queue \"%s\" may not subscribe to topic \"%s\"",
				s.queue->name, s.topic),
			errhint(
				"The topic's owner can allow it with retry_queue.grant_topic."));

	if (!PG_ARGISNULL(3))
		rq_arg_check_size(fcinfo, 3, PG_GETARG_DATUM(3), 64 * 1024);
	rq_define_subscription(s.queue->id, s.topic, s.resource,
						   PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONPATH_P(3));
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(unsubscribe)
{
	Subscription s = read_subscription(fcinfo);

	PG_RETURN_BOOL(
		rq_define_drop_subscription(s.queue->id, s.topic, s.resource));
}

static RqTopic *
topic_to_publish(FunctionCallInfo fcinfo)
{
	rq_access_begin_writing(fcinfo);
	return rq_access_topic(rq_arg_name(fcinfo, 0), RQ_MAY_PUBLISH);
}

static void
publish(FunctionCallInfo fcinfo, RqProducer *producer, const RqTopic *topic,
		RqJobSpec *spec, RqResultRow *row)
{
	spec->texts[RQ_TOPIC] = cstring_to_text(topic->name);
	spec->texts[RQ_RESOURCE] = rq_arg_key(fcinfo, 2);
	if (spec->texts[RQ_MESSAGE_ID] == NULL)
		spec->texts[RQ_MESSAGE_ID] =
			cstring_to_text(DatumGetCString(DirectFunctionCall1(
				uuid_out, DirectFunctionCall1(gen_random_uuid, 0))));

	rq_add_pointer(row, spec->texts[RQ_MESSAGE_ID]);
	rq_add_int(row, rq_publish(producer, topic, spec));
}

RQ_SQL_FUNCTION(publish)
{
	RqTopic *topic = topic_to_publish(fcinfo);
	RqResultRow row = {0};
	RqProducer producer;
	RqJobSpec spec;

	rq_options_read(fcinfo, 1, &producer, &spec);
	spec.texts[RQ_MESSAGE_ID] = rq_arg_key(fcinfo, 3);
	publish(fcinfo, &producer, topic, &spec, &row);
	rq_producer_end(&producer);
	return rq_result_datum(fcinfo, &row);
}

typedef struct PublishBatch
{
	FunctionCallInfo fcinfo;
	RqTopic *topic;
	RqProducer producer;
	RqJobSpec common;
	RqBatch batch;
} PublishBatch;

static void
publish_all(void *arg)
{
	PublishBatch *call = arg;
	FunctionCallInfo fcinfo = call->fcinfo;

	/* There are rows already if the batch gave way and is starting again. */
	tuplestore_clear(((ReturnSetInfo *) fcinfo->resultinfo)->setResult);

	for (int i = 0; i < call->batch.payloads.length; i++)
	{
		RqJobSpec spec = call->common;
		RqResultRow row = {0};

		rq_producer_step(&call->producer);
		rq_batch_select(&call->batch, i, &spec);
		publish(fcinfo, &call->producer, call->topic, &spec, &row);
		rq_result_set_add(fcinfo, &row);
	}
	rq_producer_end(&call->producer);
}

RQ_SQL_FUNCTION(publish_batch)
{
	PublishBatch call = {fcinfo, topic_to_publish(fcinfo)};

	rq_options_read_batch(fcinfo, 1, &call.producer, &call.common,
						  &call.batch);
	rq_batch_read_texts(fcinfo, 3, &call.batch, RQ_MESSAGE_ID);

	rq_result_set_begin(fcinfo);
	rq_producer_add_many(&call.producer,
						 call.batch.texts[RQ_UNIQUE_KEY].values != NULL,
						 publish_all, &call);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(envelope)
{
	int64 id = rq_arg_job_id(fcinfo, 0);
	RqQueue *queue = NULL;
	RqJob *job;
	RqPack pack;

	rq_catalog_enter();
	job = rq_job_find(id);
	if (job == NULL)
		job = rq_run_hidden_job(id);
	if (job != NULL)
		queue = rq_access_queue_of_job(job, job->form->state == RQ_LEASED
												? RQ_MAY_CONSUME | RQ_MAY_READ
												: RQ_MAY_READ);
	else if (rq_history_find(id, &pack))
		queue = rq_access_queue_of_job(job = pack.jobs[0], RQ_MAY_READ);

	if (queue == NULL)
		rq_no_such_job(id);
	PG_RETURN_JSONB_P(rq_json_envelope(queue, job));
}
