/*
 * options.c
 *		The options that every function which makes jobs ends in.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/options.h"
#include "handler/call.h"
#include "handler/interrupt.h"
#include "handler/run.h"
#include "shared/settings.h"

#define MAX_HEADERS (64 * 1024)

static const struct
{
	RqOption option;
	RqJobText text;
} keys[] = {
#define KEY(list, name, type, declaration, id, text) {id, text},
	RQ_JOB_OPTIONS(RQ_SKIP, KEY)};

static TimestampTz
read_run_at(FunctionCallInfo fcinfo, TimestampTz now)
{
	int delay = RQ_OPTION_ARGUMENT(RQ_OPTION_DELAY);
	int run_at = RQ_OPTION_ARGUMENT(RQ_OPTION_RUN_AT);

	if (PG_ARGISNULL(delay))
		return rq_arg_time(fcinfo, run_at, now);
	if (!PG_ARGISNULL(run_at))
		rq_arg_refuse(fcinfo, run_at,
					  "Give either delay or run_at, not both.");

	/* As in SQL, a day is a day of the session's time zone. */
	rq_arg_duration(fcinfo, delay, 0, 0);
	return DatumGetTimestampTz(DirectFunctionCall2(timestamptz_pl_interval,
												   TimestampTzGetDatum(now),
												   PG_GETARG_DATUM(delay)));
}

static Jsonb *
read_headers(FunctionCallInfo fcinfo)
{
	int n = RQ_OPTION_ARGUMENT(RQ_OPTION_HEADERS);
	Jsonb *headers;

	if (PG_ARGISNULL(n))
		return NULL;
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), MAX_HEADERS);
	headers = PG_GETARG_JSONB_P(n);
	if (!JB_ROOT_IS_OBJECT(headers))
		rq_arg_refuse(fcinfo, n, "Use a JSON object.");
	return headers;
}

/* Read an array of job ids.  A NULL one says not to wait at all. */
RqAfter
rq_arg_after(FunctionCallInfo fcinfo, int n, RqIfFailed if_failed)
{
	RqArray array;
	int64 *ids;

	if (PG_ARGISNULL(n))
		return (RqAfter){0};

	array = rq_arg_full_array(fcinfo, n);
	ids = palloc(array.length * sizeof(int64));
	for (int i = 0; i < array.length; i++)
		ids[i] = DatumGetInt64(array.values[i]);
	return (RqAfter){ids, rq_job_ids_sort(ids, array.length), if_failed};
}

static RqAfter
read_after(FunctionCallInfo fcinfo)
{
	static const char *const if_failed[] = {"wait", "cancel", "run"};

	return rq_arg_after(
		fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_AFTER),
		rq_arg_keyword(fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_IF_FAILED),
					   if_failed, lengthof(if_failed), RQ_IF_FAILED_WAIT));
}

/* Begin a producer, and read all but the payloads and keys. */
static void
read_common(FunctionCallInfo fcinfo, RqProducer *producer, RqJobSpec *spec)
{
	static const char *const if_exists[] = {"keep", "error", "replace",
											"coalesce"};
	int backoff = RQ_OPTION_ARGUMENT(RQ_OPTION_BACKOFF);

	rq_producer_begin(producer);
	producer->if_exists =
		rq_arg_keyword(fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_IF_EXISTS),
					   if_exists, lengthof(if_exists), RQ_IF_EXISTS_KEEP);

	if (producer->if_exists != RQ_IF_EXISTS_KEEP &&
		PG_ARGISNULL(RQ_OPTION_ARGUMENT(RQ_OPTION_UNIQUE_KEY)))
		rq_arg_refuse(
			fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_IF_EXISTS),
			"It has no effect without a unique_key; a key is not unique.");

	memset(spec, 0, sizeof(RqJobSpec));
	spec->form.run_at = read_run_at(fcinfo, producer->now);
	spec->form.priority =
		(int16) rq_arg_int(fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_PRIORITY),
						   RQ_DEFAULT_PRIORITY, 0, RQ_PRIORITIES - 1);
	spec->form.max_attempts =
		rq_arg_int(fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_MAX_ATTEMPTS), 0, 1,
				   PG_INT32_MAX);
	spec->headers = read_headers(fcinfo);
	spec->after = read_after(fcinfo);
	spec->timeout = rq_arg_duration(
		fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_TIMEOUT), 0, RQ_MILLISECOND);
	spec->expires_at = rq_arg_time(
		fcinfo, RQ_OPTION_ARGUMENT(RQ_OPTION_EXPIRES_AT), RQ_NEVER);
	if (!PG_ARGISNULL(backoff))
		spec->backoff =
			(RqBackoff *) PG_DETOAST_DATUM(PG_GETARG_DATUM(backoff));
}

/* A handler hands on its job's tenant, or its lack of one. */
static text *
default_tenant(void)
{
	int length = (int) strlen(rq_default_tenant);

	if (length == 0 || rq_interrupt_innermost() != NULL)
		return rq_run_tenant();
	if (length > RQ_MAX_KEY)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s of %d bytes is over the limit of %d bytes",
					   RQ_TENANT_SETTING, length, RQ_MAX_KEY),
				errhint("Use a shorter value."));

	/* A role's default may have been written in another database. */
	pg_verifymbstr(rq_default_tenant, length, false);
	return cstring_to_text_with_len(rq_default_tenant, length);
}

static void
default_key(RqJobSpec *spec)
{
	if (spec->texts[RQ_KEY] == NULL)
		spec->texts[RQ_KEY] = spec->texts[RQ_UNIQUE_KEY];
}

static void
take_from_session(RqJobSpec *spec)
{
	spec->captures_settings = true;
	if (spec->texts[RQ_TENANT] == NULL)
		spec->texts[RQ_TENANT] = default_tenant();
}

/* Read one job, whose payload is this argument, with nothing of the session's. */
void
rq_options_read_given(FunctionCallInfo fcinfo, int payload,
					  RqProducer *producer, RqJobSpec *spec)
{
	read_common(fcinfo, producer, spec);
	spec->payload = rq_arg_payload(fcinfo, payload);
	if (spec->payload == NULL)
		spec->payload = DatumGetJsonbP(
			DirectFunctionCall1(jsonb_in, CStringGetDatum("{}")));
	for (size_t i = 0; i < lengthof(keys); i++)
		spec->texts[keys[i].text] =
			rq_arg_key(fcinfo, RQ_OPTION_ARGUMENT(keys[i].option));
	default_key(spec);
}

/* The same for a job that this session enqueues. */
void
rq_options_read(FunctionCallInfo fcinfo, int payload, RqProducer *producer,
				RqJobSpec *spec)
{
	rq_options_read_given(fcinfo, payload, producer, spec);
	take_from_session(spec);
}

/* Read an array that is parallel to the payloads. */
void
rq_batch_read_texts(FunctionCallInfo fcinfo, int n, RqBatch *batch,
					RqJobText which)
{
	RqArray array = rq_arg_array(fcinfo, n);

	if (array.values != NULL && array.length != batch->payloads.length)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s has %d elements, but payloads has %d",
					   rq_arg_label(fcinfo, n), array.length,
					   batch->payloads.length),
				errhint("Give one element for each payload; it may be NULL."));
	for (int i = 0; i < array.length; i++)
		if (!array.nulls[i])
			rq_arg_check_size(fcinfo, n, array.values[i], RQ_MAX_KEY);
	batch->texts[which] = array;
}

/* Read many jobs, checking them all before any is added. */
void
rq_options_read_batch(FunctionCallInfo fcinfo, int payloads,
					  RqProducer *producer, RqJobSpec *spec, RqBatch *batch)
{
	read_common(fcinfo, producer, spec);
	*batch = (RqBatch){rq_arg_full_array(fcinfo, payloads)};
	for (int i = 0; i < batch->payloads.length; i++)
		rq_check_payload_size("payload", VARSIZE_ANY(DatumGetPointer(
											 batch->payloads.values[i])));
	for (size_t i = 0; i < lengthof(keys); i++)
		rq_batch_read_texts(fcinfo, RQ_OPTION_ARGUMENT(keys[i].option), batch,
							keys[i].text);
}

/* Make a copy of the common spec that of one job of the batch. */
void
rq_batch_select(const RqBatch *batch, int i, RqJobSpec *spec)
{
	spec->payload = DatumGetJsonbP(batch->payloads.values[i]);
	for (int which = 0; which < RQ_JOB_TEXTS; which++)
	{
		const RqArray *array = &batch->texts[which];

		if (array->values != NULL && !array->nulls[i])
			spec->texts[which] = DatumGetTextPP(array->values[i]);
	}
	default_key(spec);
	take_from_session(spec);
}
