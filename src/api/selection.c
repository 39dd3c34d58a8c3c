/*
 * selection.c
 *		Reading the arguments that select jobs.
 *
 * Here a NULL sets no condition.  The calls that change jobs refuse one first.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/timestamp.h"

#include "api/selection.h"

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

/* NULL for '%', which takes in the jobs that have no error too. */
static char *
read_condition(FunctionCallInfo fcinfo, int n)
{
	text *value = rq_arg_key(fcinfo, n);
	char *string = value ? text_to_cstring(value) : NULL;

	return string != NULL && strcmp(string, "%") != 0 ? string : NULL;
}

/* These are the numbers of error_like and error_pattern.  "sqlstate" follows that. */
void
rq_arg_errors(FunctionCallInfo fcinfo, int like, int pattern,
			  RqSelection *selection)
{
	char *sqlstate = read_condition(fcinfo, pattern + 1);

	if (read_condition(fcinfo, like) != NULL)
		selection->error_like = PG_GETARG_TEXT_PP(like);
	selection->error_pattern = read_condition(fcinfo, pattern);

	if (sqlstate == NULL)
		return;
	sqlstate = rq_tidy_keyword(sqlstate);
	selection->sqlstate = asc_toupper(sqlstate, strlen(sqlstate));
	if (strlen(sqlstate) != 5 ||
		strspn(sqlstate, "0123456789abcdefghijklmnopqrstuvwxyz") != 5)
		rq_arg_refuse(
			fcinfo, pattern + 1,
			"Use a code of five letters and digits, as the view error_summary shows it.");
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
