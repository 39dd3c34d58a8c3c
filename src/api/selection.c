/*
 * selection.c
 *		Reading the arguments that select jobs.
 *
 * Here a NULL sets no condition.  The calls that change jobs refuse one first.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/selection.h"
#include "store/find.h"

/* "since" is argument n, and "until" the next. */
void
rq_arg_period(FunctionCallInfo fcinfo, int n, RqSelection *selection)
{
	if (!PG_ARGISNULL(n))
		selection->since = PG_GETARG_TIMESTAMPTZ(n);
	if (!PG_ARGISNULL(n + 1))
		selection->until = PG_GETARG_TIMESTAMPTZ(n + 1);
	if (selection->until < selection->since)
		rq_arg_refuse(fcinfo, n + 1, "Use a time no earlier than since.");
}

/* This is one byte too long for a tenant or a pattern, so it is nobody's name. */
static const text *
anything(void)
{
	char stars[RQ_MAX_KEY + 1];

	return cstring_to_text_with_len(memset(stars, '*', sizeof(stars)),
									sizeof(stars));
}

RQ_SQL_FUNCTION(anything)
{
	PG_RETURN_TEXT_P(anything());
}

/* A text to compare with, or NULL if the argument sets no condition. */
text *
rq_arg_condition(FunctionCallInfo fcinfo, int n)
{
	if (PG_ARGISNULL(n) || rq_keys_equal(PG_GETARG_TEXT_PP(n), anything()))
		return NULL;
	return rq_arg_key(fcinfo, n);
}

/* These are the numbers of error_like and error_pattern.  "sqlstate" follows that. */
void
rq_arg_errors(FunctionCallInfo fcinfo, int like, int pattern,
			  RqSelection *selection)
{
	text *given = rq_arg_key(fcinfo, like);

	/* This pattern takes in the jobs that have no error too. */
	if (given != NULL && strcmp(text_to_cstring(given), "%") != 0)
		selection->error_like = given;
	if ((given = rq_arg_condition(fcinfo, pattern)) != NULL)
		selection->error_pattern = text_to_cstring(given);
	if ((given = rq_arg_condition(fcinfo, pattern + 1)) != NULL)
		selection->sqlstate =
			rq_parse_sqlstate("sqlstate", text_to_cstring(given));
}

int64
rq_arg_max_jobs(FunctionCallInfo fcinfo, int n, int64 otherwise)
{
	if (PG_ARGISNULL(n))
		return otherwise;
	if (PG_GETARG_INT64(n) < 1)
		rq_arg_refuse(fcinfo, n, "Use a number of at least 1.");
	return PG_GETARG_INT64(n);
}
