/*
 * enqueue.c
 *		Adding jobs, and running them in the caller's transaction.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"

#include "api/access.h"
#include "api/options.h"
#include "api/rows.h"
#include "queue/inline.h"
#include "store/text.h"

#define DEFAULT_INLINE_ATTEMPTS 3

/* An owner or superuser can see any job anyway, and a row without a role is shorter. */
static Oid
role_to_record(const RqQueue *queue)
{
	return GetUserId() == queue->acl.owner || superuser() ? InvalidOid
														  : GetUserId();
}

RQ_SQL_FUNCTION(enqueue)
{
	RqProducer producer;
	RqJobSpec spec;
	RqQueue *queue;
	int64 id;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_ENQUEUE);
	rq_options_read(fcinfo, 1, &producer, &spec);
	producer.enqueued_by = role_to_record(queue);
	id = rq_enqueue(&producer, queue, &spec);
	rq_producer_end(&producer);
	PG_RETURN_INT64(id);
}

typedef struct EnqueueBatch
{
	RqQueue *queue;
	RqProducer producer;
	RqJobSpec common;
	RqBatch batch;
	Datum *ids;
} EnqueueBatch;

static void
enqueue_all(void *arg)
{
	EnqueueBatch *call = arg;

	for (int i = 0; i < call->batch.payloads.length; i++)
	{
		RqJobSpec spec = call->common;

		rq_producer_step(&call->producer);
		rq_batch_select(&call->batch, i, &spec);
		call->ids[i] =
			Int64GetDatum(rq_enqueue(&call->producer, call->queue, &spec));
	}
	rq_producer_end(&call->producer);
}

RQ_SQL_FUNCTION(enqueue_batch)
{
	EnqueueBatch call;
	bool has_unique_keys;
	int count;

	rq_access_begin_writing(fcinfo);
	call.queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_ENQUEUE);
	rq_options_read_batch(fcinfo, 1, &call.producer, &call.common,
						  &call.batch);
	call.producer.enqueued_by = role_to_record(call.queue);
	count = call.batch.payloads.length;
	has_unique_keys = call.batch.texts[RQ_UNIQUE_KEY].values != NULL;
	if (!has_unique_keys && count > 0)
		rq_enqueue_check_backlog(call.queue, count);

	call.ids = palloc(count * sizeof(Datum));
	rq_producer_add_many(&call.producer, has_unique_keys, enqueue_all, &call);
	PG_RETURN_ARRAYTYPE_P(construct_array(
		call.ids, count, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
}

/* Tells the relay how large a batch the queue takes; NULL if it has no limit. */
RQ_SQL_FUNCTION(relay_capacity)
{
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_ENQUEUE);
	if (queue->max_backlog == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(rq_enqueue_capacity(queue));
}

/* The handler will run as the caller, so not even a superuser may borrow one. */
static RqQueue *
queue_to_run(const char *name)
{
	RqQueue *queue = rq_access_find_queue(name);

	if (queue->acl.owner != GetUserId())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("queue \"%s\" is not owned by the current user", name),
			errhint(
				"Its handler would run with your rights. SET ROLE to its owner first."));
	if (queue->handler == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("queue \"%s\" has no handler", name),
			errhint(
				"Read it with receive, or give it a handler with alter_queue."));
	return queue;
}

RQ_SQL_FUNCTION(try_now)
{
	RqTry try = {0};
	RqResultRow row = {0};
	RqProducer producer;
	RqJobSpec spec;
	RqQueue *queue;
	char *name;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_name(fcinfo, 0);
	do
	{
		queue_to_run(name);
		queue = rq_access_queue(name, RQ_MAY_OWN);
	} while (queue != queue_to_run(name));

	try.attempts =
		rq_arg_int(fcinfo, 2, DEFAULT_INLINE_ATTEMPTS, 1, PG_INT32_MAX);
	if (!PG_ARGISNULL(3))
		try.backoff = (RqBackoff *) PG_DETOAST_DATUM(PG_GETARG_DATUM(3));
	rq_options_read(fcinfo, 1, &producer, &spec);
	rq_inline_try(queue, &producer, &spec, &try);

	rq_add(&row, BoolGetDatum(try.done), true);
	rq_add_pointer(&row, try.result);
	rq_add_id(&row, try.done ? 0 : try.job_id);
	rq_add_string(&row, try.error);
	return rq_result_datum(fcinfo, &row);
}

static List *
own_queue_ids(void)
{
	List *ids = rq_queue_ids();
	ListCell *cell;

	foreach (cell, ids)
	{
		RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue == NULL || queue->acl.owner != GetUserId())
			ids = foreach_delete_current(ids, cell);
	}
	return ids;
}

RQ_SQL_FUNCTION(dispatch)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz as_of;
	List *ids;

	rq_access_begin_writing(fcinfo);
	as_of = rq_arg_time(fcinfo, 2, RQ_NEVER);
	if (as_of != RQ_NEVER && (as_of < now - 10 * RQ_MAX_DURATION ||
							  as_of > now + 10 * RQ_MAX_DURATION))
		rq_arg_refuse(fcinfo, 2, "Use a time within a thousand years of now.");

	if (PG_ARGISNULL(0))
		ids = own_queue_ids();
	else
	{
		RqQueue *queue = queue_to_run(rq_arg_name(fcinfo, 0));

		rq_access_check_active(queue);
		ids = list_make1_int(queue->id);
	}
	PG_RETURN_INT32(rq_inline_dispatch(
		ids, rq_arg_int(fcinfo, 1, PG_INT32_MAX, 1, PG_INT32_MAX), as_of));
}

/* For the relay, which stores why a message could not become a job. */
RQ_SQL_FUNCTION(error_text)
{
	PG_RETURN_TEXT_P(cstring_to_text(
		rq_error_text(text_to_cstring(PG_GETARG_TEXT_PP(0)), 1000)));
}
