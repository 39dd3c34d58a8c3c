/*
 * args.c
 *		Reading and checking the arguments of SQL functions.
 *
 * An error names the argument as the catalog does, and shows its value.
 */
#include "postgres.h"

#include <math.h>

#include "access/detoast.h"
#include "access/htup_details.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "handler/call.h"
#include "policy/errclass.h"
#include "store/text.h"

#define MAX_SHOWN 100
#define MAX_DAYS ((double) RQ_MAX_DURATION / RQ_DAY)

const char *
rq_arg_label(FunctionCallInfo fcinfo, int n)
{
	HeapTuple function =
		SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	char **names = function ? rq_resolve_argument_names(function) : NULL;

	return names ? names[n] : "the argument";
}

Oid
rq_arg_type(FunctionCallInfo fcinfo, int n)
{
	Oid *types;
	int ntypes;

	get_func_signature(fcinfo->flinfo->fn_oid, &types, &ntypes);
	return types[n];
}

char *
rq_arg_text_form(FunctionCallInfo fcinfo, int n)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(rq_arg_type(fcinfo, n), &output, &is_varlena);
	return OidOutputFunctionCall(output, PG_GETARG_DATUM(n));
}

void
rq_refuse(const char *label, const char *value, const char *hint)
{
	int shown = rq_clip_length(value, MAX_SHOWN);

	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s: \"%.*s%s\"", label, shown, value,
				   value[shown] != '\0' ? "..." : ""),
			errhint("%s", hint));
}

void
rq_arg_refuse(FunctionCallInfo fcinfo, int n, const char *hint)
{
	rq_refuse(rq_arg_label(fcinfo, n), rq_arg_text_form(fcinfo, n), hint);
}

static void
add_hint(void *hint)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) == ERRCODE_DATA_EXCEPTION)
		errhint("%s", (const char *) hint);
}

/* Until rq_hint_end, give this hint with others' errors about bad values. */
void
rq_hint_begin(ErrorContextCallback *frame, const char *hint)
{
	*frame = (ErrorContextCallback){error_context_stack, add_hint,
									unconstify(char *, hint)};
	error_context_stack = frame;
}

void
rq_hint_end(const ErrorContextCallback *frame)
{
	error_context_stack = frame->previous;
}

void
rq_arg_require(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", rq_arg_label(fcinfo, n)),
				errhint("Pass a value for %s.", rq_arg_label(fcinfo, n)));
}

/* "value" is the argument or an element of it.  It is not detoasted. */
void
rq_arg_check_size(FunctionCallInfo fcinfo, int n, Datum value, Size limit)
{
	Size size = toast_raw_datum_size(value) - VARHDRSZ;

	if (size > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s of %zu bytes is over the limit of %zu bytes",
					   rq_arg_label(fcinfo, n), size, limit),
				errhint("Use a shorter value."));
}

bool
rq_arg_bool(FunctionCallInfo fcinfo, int n, bool otherwise)
{
	return PG_ARGISNULL(n) ? otherwise : PG_GETARG_BOOL(n);
}

int
rq_arg_int(FunctionCallInfo fcinfo, int n, int otherwise, int least, int most)
{
	if (PG_ARGISNULL(n))
		return otherwise;
	if (PG_GETARG_INT32(n) < least || PG_GETARG_INT32(n) > most)
		rq_arg_refuse(
			fcinfo, n,
			most == PG_INT32_MAX
				? psprintf("Use a number of at least %d.", least)
				: psprintf("Use a number from %d to %d.", least, most));
	return PG_GETARG_INT32(n);
}

bool
rq_duration_is_valid(const Interval *interval, int64 least)
{
	int64 duration = rq_interval_to_duration(interval);

	/* Huge parts may cancel out here, but not in date arithmetic. */
	return duration >= least && duration <= RQ_MAX_DURATION &&
		   fabs((double) interval->month) <= 2 * MAX_DAYS / DAYS_PER_MONTH &&
		   fabs((double) interval->day) <= 2 * MAX_DAYS;
}

/* "least" is zero or a millisecond. */
const char *
rq_duration_hint(int64 least)
{
	return least > 0 ? "Use a duration from 1 millisecond to 100 years."
					 : "Use a duration from 0 to 100 years.";
}

Datum
rq_duration_datum(int64 duration)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = duration;
	return IntervalPGetDatum(interval);
}

int64
rq_arg_duration(FunctionCallInfo fcinfo, int n, int64 otherwise, int64 least)
{
	if (PG_ARGISNULL(n))
		return otherwise;
	if (!rq_duration_is_valid(PG_GETARG_INTERVAL_P(n), least))
		rq_arg_refuse(fcinfo, n, rq_duration_hint(least));
	return rq_interval_to_duration(PG_GETARG_INTERVAL_P(n));
}

TimestampTz
rq_arg_time(FunctionCallInfo fcinfo, int n, TimestampTz otherwise)
{
	if (PG_ARGISNULL(n))
		return otherwise;
	if (TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMPTZ(n)))
		rq_arg_refuse(fcinfo, n, "Use a finite time, or leave it out.");
	return PG_GETARG_TIMESTAMPTZ(n);
}

char *
rq_arg_string(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(n));
}

text *
rq_arg_key(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		return NULL;
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), RQ_MAX_KEY);
	return PG_GETARG_TEXT_PP(n);
}

Jsonb *
rq_arg_payload(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n))
		return NULL;
	rq_check_payload_size("payload", toast_raw_datum_size(PG_GETARG_DATUM(n)));
	return PG_GETARG_JSONB_P(n);
}

RqArray
rq_array_elements(ArrayType *array)
{
	RqArray result;
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment,
					  &result.values, &result.nulls, &result.length);
	return result;
}

RqArray
rq_arg_array(FunctionCallInfo fcinfo, int n)
{
	ArrayType *array;

	if (PG_ARGISNULL(n))
		return (RqArray){0};

	array = PG_GETARG_ARRAYTYPE_P(n);
	if (ARR_NDIM(array) > 1)
		rq_refuse(rq_arg_label(fcinfo, n),
				  psprintf("an array of %d dimensions", ARR_NDIM(array)),
				  "Use an array of one dimension.");
	return rq_array_elements(array);
}

/* An array with no NULL in it. */
RqArray
rq_arg_full_array(FunctionCallInfo fcinfo, int n)
{
	RqArray array;

	rq_arg_require(fcinfo, n);
	array = rq_arg_array(fcinfo, n);
	for (int i = 0; i < array.length; i++)
		if (array.nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("element %d of %s must not be NULL", i + 1,
						   rq_arg_label(fcinfo, n)),
					errhint("Leave the element out, or give it a value."));
	return array;
}

/* In lower case, without space around it. */
char *
rq_tidy_keyword(const char *word)
{
	size_t length;

	while (scanner_isspace(*word))
		word++;
	length = strlen(word);
	while (length > 0 && scanner_isspace(word[length - 1]))
		length--;
	return asc_tolower(word, length);
}

/* Which of the keywords this is. */
int
rq_keyword(const char *label, const char *word, const char *const *keywords,
		   int count)
{
	char *tidy = rq_tidy_keyword(word);
	StringInfoData hint;

	for (int i = 0; i < count; i++)
		if (strcmp(tidy, keywords[i]) == 0)
			return i;

	initStringInfo(&hint);
	for (int i = 0; i < count; i++)
		appendStringInfo(&hint, "%s%s", i == 0 ? "Use one of " : ", ",
						 keywords[i]);
	appendStringInfoChar(&hint, '.');
	rq_refuse(label, word, hint.data);
}

int
rq_arg_keyword(FunctionCallInfo fcinfo, int n, const char *const *keywords,
			   int count, int otherwise)
{
	char *word = rq_arg_string(fcinfo, n);

	if (word == NULL)
		return otherwise;
	for (int i = 0; i < count; i++)
		if (strcmp(word, keywords[i]) == 0)
			return i;
	return rq_keyword(rq_arg_label(fcinfo, n), word, keywords, count);
}

/* A SQLSTATE, given as one or as a condition name. */
const char *
rq_parse_sqlstate(const char *label, const char *given)
{
	char *name = rq_tidy_keyword(given);
	const char *code = rq_errclass_sqlstate(name);

	if (code == NULL)
		code = asc_toupper(name, strlen(name));
	if (strlen(code) != 5 || !rq_errclass_is_code(code))
		rq_refuse(label, given,
				  "Use five digits or letters, or a condition name.");
	return code;
}

int64
rq_arg_job_id(FunctionCallInfo fcinfo, int n)
{
	rq_arg_require(fcinfo, n);
	return PG_GETARG_INT64(n);
}

char *
rq_arg_name(FunctionCallInfo fcinfo, int n)
{
	rq_arg_require(fcinfo, n);
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), RQ_MAX_NAME);
	return rq_arg_string(fcinfo, n);
}

/* A name for something new, which people must be able to tell from others. */
char *
rq_arg_new_name(FunctionCallInfo fcinfo, int n)
{
	char *name = rq_arg_name(fcinfo, n);
	size_t length = strlen(name);

	if (length == 0)
		rq_arg_refuse(fcinfo, n, "Use a name that is not empty.");
	if (name[0] == ' ' || name[length - 1] == ' ')
		rq_arg_refuse(fcinfo, n, "Remove the space around the name.");
	for (size_t i = 0; i < length; i++)
		if ((unsigned char) name[i] < ' ' || name[i] == '\x7F')
			rq_arg_refuse(fcinfo, n,
						  "Remove the line end or other control character.");
	return name;
}
