/*
 * backoff.c
 *		The SQL type "backoff".
 *
 * Its text form is like "exponential(1s, multiplier=2, max_delay=1h)", whatever
 * IntervalStyle is.  Text and constructors go through the same checks.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "common/shortest_dec.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "policy/backoff.h"
#include "store/queues.h"

#define DEFAULT_MULTIPLIER 2
#define DEFAULT_EXPONENTIAL_LIMIT (60 * RQ_MINUTE)
#define TEXT_HINT                                                             \
	"Use fixed_backoff, linear_backoff, exponential_backoff or stepped_backoff, or text like 'exponential(1s, multiplier=2, max_delay=1h, jitter=0.1)'."

static const char *const kinds[] = {"fixed", "linear", "exponential",
									"stepped"};

static char *
number_text(double number)
{
	return double_to_shortest_decimal(number);
}

static char *
duration_text(int64 duration)
{
	static const struct
	{
		const char *name;
		int64 length;
	} units[] = {{"d", RQ_DAY},	   {"h", 60 * RQ_MINUTE},  {"min", RQ_MINUTE},
				 {"s", RQ_SECOND}, {"ms", RQ_MILLISECOND}, {"us", 1}};
	size_t unit = 0;

	if (duration == 0)
		return "0s";
	while (duration % units[unit].length != 0)
		unit++;
	return psprintf(INT64_FORMAT "%s", duration / units[unit].length,
					units[unit].name);
}

static int64
checked_duration(const char *label, Datum interval)
{
	if (!rq_duration_is_valid(DatumGetIntervalP(interval), 0))
		rq_refuse(label,
				  DatumGetCString(DirectFunctionCall1(interval_out, interval)),
				  rq_duration_hint(0));
	return rq_interval_to_duration(DatumGetIntervalP(interval));
}

static RqBackoff *
begin(RqBackoffKind kind)
{
	RqBackoff *backoff = palloc0(RQ_BACKOFF_SIZE(RQ_BACKOFF_MAX_STEPS));

	backoff->kind = (int16) kind;
	backoff->multiplier =
		kind == RQ_BACKOFF_EXPONENTIAL ? DEFAULT_MULTIPLIER : 1;
	backoff->max_delay = -1;
	return backoff;
}

static void
add_delay(RqBackoff *backoff, const char *label, Datum interval)
{
	if (backoff->ndelays == RQ_BACKOFF_MAX_STEPS)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a backoff can have at most %d delays",
				   RQ_BACKOFF_MAX_STEPS),
			errhint("The last delay repeats, so leave out its repetitions."));
	backoff->delays[backoff->ndelays++] = checked_duration(label, interval);
}

static Datum
finish(RqBackoff *backoff)
{
	if (!(backoff->jitter >= 0 && backoff->jitter <= 1))
		rq_refuse("jitter", number_text(backoff->jitter),
				  "Use a fraction from 0 to 1.");
	if (!(backoff->multiplier >= 1) || isinf(backoff->multiplier))
		rq_refuse("multiplier", number_text(backoff->multiplier),
				  "Use a finite number of at least 1.");

	if (backoff->max_delay < 0)
		backoff->max_delay =
			backoff->kind == RQ_BACKOFF_EXPONENTIAL
				? Max(DEFAULT_EXPONENTIAL_LIMIT, backoff->delays[0])
				: RQ_MAX_DURATION;
	else if (backoff->max_delay < backoff->delays[0])
		rq_refuse("max_delay", duration_text(backoff->max_delay),
				  "Use a duration no shorter than the first delay.");

	SET_VARSIZE(backoff, RQ_BACKOFF_SIZE(backoff->ndelays));
	return PointerGetDatum(backoff);
}

/* Every constructor has its delay or delays first, and jitter last. */
static Datum
construct(FunctionCallInfo fcinfo, RqBackoffKind kind)
{
	RqBackoff *backoff = begin(kind);
	int last = PG_NARGS() - 1;

	rq_arg_require(fcinfo, 0);
	if (kind == RQ_BACKOFF_STEPPED)
	{
		RqArray delays = rq_arg_full_array(fcinfo, 0);

		if (delays.length == 0)
			rq_arg_refuse(fcinfo, 0, "Give at least one delay.");
		for (int i = 0; i < delays.length; i++)
			add_delay(backoff, "delays", delays.values[i]);
	}
	else
		add_delay(backoff, "delay", PG_GETARG_DATUM(0));

	if (kind == RQ_BACKOFF_EXPONENTIAL && !PG_ARGISNULL(1))
		backoff->multiplier = PG_GETARG_FLOAT8(1);
	if (last >= 2)
		backoff->max_delay = rq_arg_duration(fcinfo, last - 1, -1, 0);
	if (!PG_ARGISNULL(last))
		backoff->jitter = PG_GETARG_FLOAT8(last);
	return finish(backoff);
}

RQ_SQL_FUNCTION(fixed_backoff)
{
	return construct(fcinfo, RQ_BACKOFF_FIXED);
}

RQ_SQL_FUNCTION(linear_backoff)
{
	return construct(fcinfo, RQ_BACKOFF_LINEAR);
}

RQ_SQL_FUNCTION(exponential_backoff)
{
	return construct(fcinfo, RQ_BACKOFF_EXPONENTIAL);
}

RQ_SQL_FUNCTION(stepped_backoff)
{
	return construct(fcinfo, RQ_BACKOFF_STEPPED);
}

RQ_SQL_FUNCTION(backoff_delay)
{
	rq_arg_require(fcinfo, 0);
	rq_arg_require(fcinfo, 1);
	return rq_duration_datum(
		rq_backoff_delay((RqBackoff *) PG_DETOAST_DATUM(PG_GETARG_DATUM(0)),
						 rq_arg_int(fcinfo, 1, 1, 1, PG_INT32_MAX),
						 pg_prng_double(&pg_global_prng_state)));
}

static bool
has_limit(const RqBackoff *backoff)
{
	return backoff->kind == RQ_BACKOFF_LINEAR ||
		   backoff->kind == RQ_BACKOFF_EXPONENTIAL;
}

RQ_SQL_FUNCTION(backoff_out)
{
	RqBackoff *backoff = (RqBackoff *) PG_DETOAST_DATUM(PG_GETARG_DATUM(0));
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfo(&out, "%s(", kinds[backoff->kind]);
	for (int i = 0; i < backoff->ndelays; i++)
		appendStringInfo(&out, "%s%s", i > 0 ? ", " : "",
						 duration_text(backoff->delays[i]));
	if (backoff->kind == RQ_BACKOFF_EXPONENTIAL)
		appendStringInfo(&out, ", multiplier=%s",
						 number_text(backoff->multiplier));
	if (backoff->kind == RQ_BACKOFF_EXPONENTIAL ||
		backoff->max_delay != RQ_MAX_DURATION)
		appendStringInfo(&out, ", max_delay=%s",
						 duration_text(backoff->max_delay));
	if (backoff->jitter != 0)
		appendStringInfo(&out, ", jitter=%s", number_text(backoff->jitter));
	appendStringInfoChar(&out, ')');
	PG_RETURN_CSTRING(out.data);
}

static Datum
parse_interval(char *string)
{
	return DirectFunctionCall3(interval_in, CStringGetDatum(string),
							   ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static double
parse_number(char *string)
{
	return DatumGetFloat8(
		DirectFunctionCall1(float8in, CStringGetDatum(string)));
}

/* Returns false if the item has no place in this kind of backoff. */
static bool
parse_item(RqBackoff *backoff, char *item)
{
	char *value = strchr(item, '=');

	if (value == NULL)
	{
		add_delay(backoff, "delay", parse_interval(item));
		return backoff->ndelays == 1 || backoff->kind == RQ_BACKOFF_STEPPED;
	}

	*value++ = '\0';
	item = rq_tidy_keyword(item);
	if (strcmp(item, "jitter") == 0)
		backoff->jitter = parse_number(value);
	else if (strcmp(item, "max_delay") == 0 && has_limit(backoff))
		backoff->max_delay = checked_duration(item, parse_interval(value));
	else if (strcmp(item, "multiplier") == 0 &&
			 backoff->kind == RQ_BACKOFF_EXPONENTIAL)
		backoff->multiplier = parse_number(value);
	else
		return false;
	return true;
}

RQ_SQL_FUNCTION(backoff_in)
{
	char *input = PG_GETARG_CSTRING(0);
	char *kind = rq_tidy_keyword(input);
	char *items = strchr(kind, '(');
	ErrorContextCallback hint;
	RqBackoff *backoff;

	if (items == NULL || kind[strlen(kind) - 1] != ')')
		rq_refuse("backoff", input, TEXT_HINT);
	kind[strlen(kind) - 1] = '\0';
	*items++ = '\0';

	backoff =
		begin(rq_keyword("the kind of backoff", kind, kinds, lengthof(kinds)));
	rq_hint_begin(&hint, TEXT_HINT);
	while (items != NULL)
	{
		char *item = items;

		if ((items = strchr(item, ',')) != NULL)
			*items++ = '\0';
		if (!parse_item(backoff, item))
			rq_refuse("backoff", input, TEXT_HINT);
	}
	rq_hint_end(&hint);
	if (backoff->ndelays == 0)
		rq_refuse("backoff", input, TEXT_HINT);
	return finish(backoff);
}
