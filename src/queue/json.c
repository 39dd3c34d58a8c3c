/*
 * json.c
 *		Jobs, and what is done to them, described as JSON.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/numeric.h"

#include "compat.h"
#include "queue/json.h"

static JsonbValue
string_value(const char *string, Size length)
{
	return (JsonbValue){
		.type = jbvString,
		.val.string = {(int) length, unconstify(char *, string)}};
}

static void
push_key(JsonbParseState **state, const char *name)
{
	JsonbValue key = string_value(name, strlen(name));

	pushJsonbValue(state, WJB_KEY, &key);
}

static void
add(JsonbParseState **state, const char *name, JsonbValue value)
{
	push_key(state, name);
	pushJsonbValue(state, WJB_VALUE, &value);
}

static void
add_string(JsonbParseState **state, const char *name, const char *string)
{
	add(state, name, string_value(string, strlen(string)));
}

static void
add_text(JsonbParseState **state, const char *name, const text *value)
{
	add(state, name,
		value ? string_value(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value))
			  : (JsonbValue){.type = jbvNull});
}

static void
add_number(JsonbParseState **state, const char *name, int64 number)
{
	add(state, name,
		(JsonbValue){.type = jbvNumeric,
					 .val.numeric = int64_to_numeric(number)});
}

/* In UTC, whatever the session's time zone. */
static void
add_time(JsonbParseState **state, const char *name, TimestampTz time)
{
	int utc = 0;

	add_string(state, name,
			   JsonEncodeDateTime(NULL, TimestampTzGetDatum(time),
								  TIMESTAMPTZOID, &utc));
}

static void
add_jsonb(JsonbParseState **state, const char *name, Jsonb *jsonb)
{
	JsonbValue value = {.type = jbvNull};

	if (jsonb != NULL && !JsonbExtractScalar(&jsonb->root, &value))
		JsonbToJsonbValue(jsonb, &value);
	add(state, name, value);
}

static Jsonb *
end_object(JsonbParseState **state)
{
	return JsonbValueToJsonb(pushJsonbValue(state, WJB_END_OBJECT, NULL));
}

/* The payload of the job that an on_dead queue gets. */
Jsonb *
rq_json_death_notice(const RqQueue *queue, const RqJob *job,
					 const RqFailure *failure)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	add_number(&state, "job_id", job->form->id);
	add_string(&state, "queue", queue->name);
	add_number(&state, "attempts", job->form->attempts);
	add_text(&state, "key", rq_job_text(job, RQ_KEY));
	add_text(&state, "ordering_key", rq_job_text(job, RQ_ORDERING_KEY));
	add_text(&state, "message_id", rq_job_text(job, RQ_MESSAGE_ID));
	add_text(&state, "topic", rq_job_text(job, RQ_TOPIC));
	add_text(&state, "resource", rq_job_text(job, RQ_RESOURCE));
	add_jsonb(&state, "payload", rq_job_payload(job));
	add_jsonb(&state, "headers", rq_job_headers(job));
	add_string(&state, "sqlstate", failure->sqlstate);
	add_text(&state, "error", rq_job_text(job, RQ_LAST_ERROR));
	add_time(&state, "enqueued_at", job->form->enqueued_at);
	add_time(&state, "died_at", job->form->claim_at);
	return end_object(&state);
}

static void
add_members(JsonbParseState **state, Jsonb *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	JsonbIteratorToken token;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY || token == WJB_VALUE)
			pushJsonbValue(state, token, &value);
}

/* A job that was not published goes by its own id, and "to" its queue. */
Jsonb *
rq_json_envelope(const RqQueue *queue, const RqJob *job)
{
	text *message_id = rq_job_text(job, RQ_MESSAGE_ID);
	text *topic = rq_job_text(job, RQ_TOPIC);
	Jsonb *headers = rq_job_headers(job);
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);

	/* Of two members with one name the later wins, so headers forge nothing. */
	push_key(&state, "header");
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	if (headers != NULL)
		add_members(&state, headers);
	add_string(&state, "id",
			   message_id ? text_to_cstring(message_id)
						  : psprintf(INT64_FORMAT, job->form->id));
	add_string(&state, "to", topic ? text_to_cstring(topic) : queue->name);
	add_string(&state, "body", "event");
	add_time(&state, "timestamp", job->form->enqueued_at);
	pushJsonbValue(&state, WJB_END_OBJECT, NULL);

	push_key(&state, "data");
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	add_text(&state, "resource", rq_job_text(job, RQ_RESOURCE));
	add_jsonb(&state, "content", rq_job_payload(job));
	pushJsonbValue(&state, WJB_END_OBJECT, NULL);

	return end_object(&state);
}

/* How many jobs were steered, and one more member unless "name" is NULL. */
Jsonb *
rq_json_job_count(int64 count, const char *name, const char *value)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	add_number(&state, "jobs", count);
	if (name != NULL)
		add_string(&state, name, value);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

/* RQ_ALWAYS stands for no pause. */
Jsonb *
rq_json_pause(TimestampTz until)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	if (until == RQ_ALWAYS)
		add_text(&state, "paused_until", NULL);
	else
		add_time(&state, "paused_until", until);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}
