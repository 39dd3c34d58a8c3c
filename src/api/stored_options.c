/*
 * stored_options.c
 *		Keeping a job's options for later, as a schedule does.
 *
 * They are stored as a JSON object with the text of each value.  To be read they
 * are made the arguments of a call of enqueue, which goes no further than
 * options.c.  So an option means the same and is checked alike in both places,
 * and a new one needs nothing here unless it cannot recur.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "utils/catcache.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/options.h"
#include "api/stored_options.h"
#include "store/text.h"

/* The arguments of enqueue are the queue, the payload and the options. */
#define PAYLOAD 1
#define FIRST_OPTION 2
#define ARGUMENTS (FIRST_OPTION + RQ_OPTIONS)

#define ONE_INSTANT "One instant cannot hold for every run of a schedule."
#define ONE_JOB "A schedule's jobs cannot wait for particular jobs."

#define NAME(list, name, ...) #name,

static const char *const names[RQ_OPTIONS] = {RQ_JOB_OPTIONS(NAME, NAME)};

static const char *const cannot_recur[RQ_OPTIONS] = {
	[RQ_OPTION_RUN_AT] = ONE_INSTANT,
	[RQ_OPTION_EXPIRES_AT] = ONE_INSTANT,
	[RQ_OPTION_AFTER] = ONE_JOB,
	[RQ_OPTION_IF_FAILED] = ONE_JOB,
};

typedef struct Signature
{
	uint64 version; /* of the catalog */
	FmgrInfo enqueue;
	Oid types[RQ_OPTIONS];
} Signature;

static Signature signature;

static void
look_up_enqueue(void)
{
	Oid schema = get_namespace_oid(RQ_EXTENSION, false);
	CatCList *list =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum("enqueue"));

	for (int i = 0; i < list->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&list->members[i]->tuple);

		if (form->pronamespace != schema || form->pronargs != ARGUMENTS)
			continue;
		signature.enqueue.fn_oid = form->oid;
		memcpy(signature.types, form->proargtypes.values + FIRST_OPTION,
			   sizeof(signature.types));
		signature.version = rq_catalog.version;
	}
	ReleaseSysCacheList(list);
	if (signature.version != rq_catalog.version)
		elog(ERROR, "function retry_queue.enqueue is missing");
}

/* A call of enqueue whose arguments are all NULL. */
static FunctionCallInfo
begin_call(void)
{
	FunctionCallInfo call = palloc(SizeForFunctionCallInfo(ARGUMENTS));

	if (signature.version != rq_catalog.version)
		look_up_enqueue();
	InitFunctionCallInfoData(*call, &signature.enqueue, ARGUMENTS, InvalidOid,
							 NULL, NULL);
	for (int n = 0; n < ARGUMENTS; n++)
		call->args[n] = (NullableDatum){.isnull = true};
	return call;
}

static RqIfExists
read_call(FunctionCallInfo call, RqJobSpec *spec)
{
	RqProducer producer;

	/* A job gets nothing from the session or the handler that happens to fire it. */
	rq_options_read_given(call, PAYLOAD, &producer, spec);
	return producer.if_exists;
}

/*
 * Check this argument, the payload, and the options that follow it, and return
 * the options in their stored form.
 */
Jsonb *
rq_stored_options_make(FunctionCallInfo fcinfo, int payload)
{
	FunctionCallInfo call = begin_call();
	JsonbParseState *state = NULL;
	RqJobSpec spec;
	int settings;

	memcpy(&call->args[PAYLOAD], &fcinfo->args[payload],
		   (ARGUMENTS - PAYLOAD) * sizeof(NullableDatum));
	for (int i = 0; i < RQ_OPTIONS; i++)
		if (cannot_recur[i] != NULL && !call->args[FIRST_OPTION + i].isnull)
			rq_arg_refuse(call, FIRST_OPTION + i, cannot_recur[i]);
	read_call(call, &spec);

	/* An interval in this style means the same to a reader with any style. */
	settings = NewGUCNestLevel();
	set_config_option("intervalstyle", "postgres", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < RQ_OPTIONS; i++)
		if (!call->args[FIRST_OPTION + i].isnull)
		{
			rq_jsonb_push_string(&state, WJB_KEY, names[i]);
			rq_jsonb_push_string(&state, WJB_VALUE,
								 rq_arg_text_form(call, FIRST_OPTION + i));
		}
	AtEOXact_GUC(false, settings);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

/* The text of one of a schedule's options, or NULL. */
char *
rq_stored_option(const RqSchedule *schedule, RqOption option)
{
	JsonbValue found;

	if (schedule->options == NULL || cannot_recur[option] != NULL ||
		getKeyJsonValueFromContainer(&schedule->options->root, names[option],
									 (int) strlen(names[option]),
									 &found) == NULL ||
		found.type != jbvString)
		return NULL;
	return pnstrdup(found.val.string.val, found.val.string.len);
}

/* This is rq_schedule_reader. */
RqIfExists
rq_stored_options_read(const RqSchedule *schedule, RqJobSpec *spec)
{
	FunctionCallInfo call = begin_call();
	RqIfExists if_exists;

	call->args[PAYLOAD] = (NullableDatum){PointerGetDatum(schedule->payload),
										  schedule->payload == NULL};
	for (int i = 0; i < RQ_OPTIONS; i++)
	{
		char *value = rq_stored_option(schedule, i);
		Oid input;
		Oid parameter;

		if (value == NULL)
			continue;
		getTypeInputInfo(signature.types[i], &input, &parameter);
		call->args[FIRST_OPTION + i] =
			(NullableDatum){OidInputFunctionCall(input, value, parameter, -1)};
	}
	if_exists = read_call(call, spec);
	spec->settings = schedule->settings;
	return if_exists;
}
