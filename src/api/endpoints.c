/*
 * endpoints.c
 *		Setting tenants' endpoints, and the relay's calls about them.
 *
 * A role that manages the queue may write secrets and header values, and learns a
 * secret only as the result of the call that makes it.  The one way to read them is
 * relay_endpoint, which needs consume.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"

#include "api/access.h"
#include "api/endpoint_args.h"
#include "api/endpoint_log.h"
#include "api/rows.h"
#include "policy/errclass.h"
#include "queue/delivery.h"
#include "queue/tenant.h"
#include "shared/tenant_xact.h"
#include "store/tenants.h"

#define DEFAULT_KEEP_OLD RQ_DAY

#define HIDDEN_STATEMENT                                                      \
	"/* a statement that passes credentials to retry_queue.set_endpoint */"

/* The arguments of set_endpoint.  The other calls begin with the first two. */
enum
{
	ARG_QUEUE,
	ARG_TENANT,
	ARG_URL,
	ARG_SECRETS,
	ARG_HEADERS
};

/* One change to an endpoint. */
typedef struct Edit
{
	RqQueue *queue;
	text *tenant;
	TimestampTz now;
	bool existed;
	bool enables; /* an endpoint that was disabled */
	RqEndpoint before;
	RqEndpoint endpoint;
} Edit;

static void
begin_edit(FunctionCallInfo fcinfo, Edit *edit)
{
	rq_access_begin_writing(fcinfo);
	*edit = (Edit){.queue = rq_access_queue(rq_arg_name(fcinfo, ARG_QUEUE),
											RQ_MAY_MANAGE)};
	rq_arg_require(fcinfo, ARG_TENANT);
	edit->tenant = rq_arg_key(fcinfo, ARG_TENANT);
}

static void
take(Edit *edit)
{
	edit->existed = rq_endpoint_take(edit->queue->id, edit->tenant,
									 GetCurrentTimestamp(), &edit->endpoint);
	edit->before = edit->endpoint;
	edit->now = GetCurrentTimestamp();
	rq_tenant_note_rules(edit->queue->entry, rq_tenant_named(edit->tenant));
}

static void
put(Edit *edit)
{
	if (!edit->existed)
		edit->endpoint.created_at = edit->now;
	edit->endpoint.updated_at = edit->now;
	rq_endpoint_put(edit->queue->id, edit->tenant, &edit->endpoint);
	rq_endpoint_log(edit->queue->id, edit->tenant,
					edit->existed ? &edit->before : NULL, &edit->endpoint,
					edit->enables);
}

static void
require_endpoint(const Edit *edit)
{
	if (!edit->existed)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("tenant \"%s\" of queue \"%s\" has no endpoint",
				   text_to_cstring(edit->tenant), edit->queue->name),
			errhint(
				"Names are exact. Give it one by passing a url to retry_queue.set_endpoint."));
}

/* Make this a queue with to_endpoints, and return it as it then is. */
static RqQueue *
use_endpoints(RqQueue *queue)
{
	if (queue->to_endpoints)
		return queue;

	rq_endpoints_turn_on(queue->id);
	queue = rq_queue_use(queue->id);
	if (queue->handler != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("queue \"%s\" has a handler, so workers run its jobs",
					   queue->name),
				errhint("Send webhooks from a queue that has none."));
	return queue;
}

static bool
has_credentials(FunctionCallInfo fcinfo)
{
	text *url = PG_ARGISNULL(ARG_URL) ? NULL : PG_GETARG_TEXT_PP(ARG_URL);

	return !PG_ARGISNULL(ARG_SECRETS) || !PG_ARGISNULL(ARG_HEADERS) ||
		   (url != NULL &&
			memchr(VARDATA_ANY(url), '@', VARSIZE_ANY_EXHDR(url)) != NULL);
}

static void
omit_statement(void *arg)
{
	errhidestmt(true);
}

/*
 * Keep the client's statement out of pg_stat_activity, and out of the report of
 * any later error in it.  Both are set again by the next statement.
 */
static void
hide_statement(void)
{
	uint64 query_id = pgstat_get_my_query_id();

	if (debug_query_string == NULL)
		return;
	debug_query_string = HIDDEN_STATEMENT;
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	pgstat_report_query_id(query_id, true);
}

/* Returns the secret that it has made, if any. */
static const char *
set_endpoint(FunctionCallInfo fcinfo, Edit *edit)
{
	RqEndpoint *endpoint = &edit->endpoint;
	const char *new_secret = NULL;

	edit->queue = use_endpoints(edit->queue);
	take(edit);
	edit->enables =
		edit->existed &&
		rq_endpoint_is_disabled(edit->queue->id, rq_tenant_named(edit->tenant),
								endpoint->version);

	if (PG_ARGISNULL(ARG_URL))
		require_endpoint(edit);
	else
		endpoint->url = rq_arg_url(fcinfo, ARG_URL);
	if (!PG_ARGISNULL(ARG_HEADERS))
		endpoint->headers = rq_arg_header_lines(fcinfo, ARG_HEADERS);
	if (!PG_ARGISNULL(ARG_SECRETS))
		endpoint->nsecrets =
			rq_arg_secrets(fcinfo, ARG_SECRETS, endpoint->secrets);
	else if (endpoint->nsecrets == 0)
	{
		endpoint->secrets[endpoint->nsecrets++] = rq_secret_new();
		new_secret = endpoint->secrets[0].text;
	}

	/* Made of the time, a version differs from those of a dropped endpoint too. */
	endpoint->version = Max(endpoint->version + 1, edit->now);
	put(edit);
	rq_tenant_start_afresh(edit->queue, edit->tenant);
	return new_secret;
}

RQ_SQL_FUNCTION(set_endpoint)
{
	ErrorContextCallback *callers = error_context_stack;
	ErrorContextCallback frame = {NULL, omit_statement};
	bool is_sensitive = has_credentials(fcinfo);
	const char *new_secret;
	Edit edit;

	/* The callers' frames would add their statements and parameters to an error. */
	if (is_sensitive)
		error_context_stack = &frame;

	/* Not before the check of rights, or anyone could hide any statement. */
	begin_edit(fcinfo, &edit);
	if (is_sensitive)
		hide_statement();
	new_secret = set_endpoint(fcinfo, &edit);
	error_context_stack = callers;

	if (new_secret == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(new_secret));
}

/* Put a new secret first, and let no old one sign for longer than that. */
static void
rotate(RqEndpoint *endpoint, TimestampTz now, int64 keep_old)
{
	if (keep_old == 0)
		endpoint->nsecrets = 0;
	if (endpoint->nsecrets == RQ_MAX_SECRETS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("an endpoint can have at most %d secrets at a time",
				   RQ_MAX_SECRETS),
			errhint(
				"Wait for an old one to expire, or pass keep_old => '0' to end them all now."));

	for (int i = endpoint->nsecrets++; i > 0; i--)
	{
		endpoint->secrets[i] = endpoint->secrets[i - 1];
		endpoint->secrets[i].until =
			Min(endpoint->secrets[i].until, now + keep_old);
	}
	endpoint->secrets[0] = rq_secret_new();
}

RQ_SQL_FUNCTION(rotate_secret)
{
	int64 keep_old = rq_arg_duration(fcinfo, 2, DEFAULT_KEEP_OLD, 0);
	Edit edit;

	begin_edit(fcinfo, &edit);
	take(&edit);
	require_endpoint(&edit);
	rotate(&edit.endpoint, edit.now, keep_old);
	put(&edit);
	PG_RETURN_TEXT_P(cstring_to_text(edit.endpoint.secrets[0].text));
}

RQ_SQL_FUNCTION(drop_endpoint)
{
	Edit edit;

	begin_edit(fcinfo, &edit);
	take(&edit);
	if (edit.existed)
	{
		rq_endpoint_forget(edit.queue->id, edit.tenant);
		rq_endpoint_log(edit.queue->id, edit.tenant, &edit.before, NULL,
						false);
	}
	PG_RETURN_BOOL(edit.existed);
}

/* On a node of Citus, SQL has written or deleted the row of an endpoint. */
RQ_SQL_FUNCTION(cluster_note_endpoint)
{
	int32 queue_id = PG_GETARG_INT32(ARG_QUEUE);
	text *tenant = rq_arg_key(fcinfo, ARG_TENANT);
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	if (rq_endpoint_version(queue_id, rq_tenant_named(tenant)) != 0)
		rq_endpoint_state_add(queue_id, tenant);
	else
		rq_endpoint_state_remove(queue_id, tenant);

	/* A new node may get an endpoint before its queue. */
	if ((queue = rq_queue_use(queue_id)) == NULL)
		PG_RETURN_VOID();
	rq_tenant_note_rules(queue->entry, rq_tenant_named(tenant));
	if (PG_GETARG_BOOL(2))
		rq_tenant_start_afresh(queue, tenant);
	PG_RETURN_VOID();
}

/*
 * A route may start before the first endpoint is set.  But one that names the wrong
 * queue must not stop that queue's own consumers, so any sign of another use refuses.
 */
RQ_SQL_FUNCTION(relay_use_endpoints)
{
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, ARG_QUEUE), RQ_MAY_CONSUME);
	if (!queue->to_endpoints && !rq_endpoints_exist(queue->id) &&
		(rq_entry_info(queue->entry).started_at != 0 ||
		 rq_has_jobs_without_tenant(queue->id)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"queue \"%s\" has no endpoint, and seems to have another use",
				queue->name),
			errdetail("It has had a consumer, or has jobs with no tenant."),
			errhint(
				"If it is for webhooks, call retry_queue.set_endpoint for one of its tenants."));
	use_endpoints(queue);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(relay_endpoint)
{
	RqResultRow row = {0};
	RqEndpoint endpoint;
	RqQueue *queue;

	rq_catalog_enter();
	queue = rq_access_find_queue(rq_arg_name(fcinfo, ARG_QUEUE));
	rq_access_check_queue(queue, RQ_MAY_CONSUME);

	if (queue->to_endpoints &&
		rq_endpoint_read(queue->id,
						 rq_tenant_named(rq_arg_key(fcinfo, ARG_TENANT)),
						 GetCurrentTimestamp(), &endpoint))
	{
		StringInfoData secrets;

		initStringInfo(&secrets);
		for (int i = 0; i < endpoint.nsecrets; i++)
		{
			if (i > 0)
				appendStringInfoChar(&secrets, ' ');
			appendStringInfoString(&secrets, endpoint.secrets[i].text);
		}
		rq_add_string(&row, endpoint.url);
		rq_add_string(&row, secrets.data);
		rq_add_string(&row, endpoint.headers);
		rq_add_bigint(&row, endpoint.version);
	}
	return rq_result_datum(fcinfo, &row);
}

RQ_SQL_FUNCTION(relay_note_failure)
{
	char *code = rq_arg_string(fcinfo, 3);
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, ARG_QUEUE), RQ_MAY_CONSUME);
	if (strlen(code) != 5 || !rq_errclass_is_code(code))
		rq_arg_refuse(fcinfo, 3, "Use five digits or capital letters.");
	rq_delivery_note_failure(queue, rq_arg_key(fcinfo, ARG_TENANT),
							 PG_GETARG_INT64(2), code);
	PG_RETURN_VOID();
}
