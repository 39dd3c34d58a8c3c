/*
 * errors.c
 *		What is failing, and with which errors.
 */
#include "postgres.h"

#include "api/access.h"
#include "api/queue_status.h"
#include "api/rows.h"
#include "queue/stats.h"
#include "store/error_pattern.h"
#include "store/errors.h"

/* The top error is among those seen this long before the last failure. */
#define TOP_ERROR_SPAN (5 * RQ_MINUTE)

/* A bad payload or two, however often retried, are not a failing queue. */
#define FEWEST_FAILING_JOBS 3

RQ_SQL_FUNCTION(error_pattern)
{
	text *message = PG_GETARG_TEXT_PP(0);

	PG_RETURN_TEXT_P(cstring_to_text(rq_error_pattern(
		VARDATA_ANY(message), (int) VARSIZE_ANY_EXHDR(message))));
}

static void
describe_errors(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	TimestampTz since = GetCurrentTimestamp() - RQ_ERROR_MEMORY;
	ListCell *cell;

	if (!rq_access_reads(queue))
		return;
	foreach (cell, rq_errors_since(queue->id, since))
	{
		const RqError *error = lfirst(cell);
		RqResultRow row = {0};

		rq_add_string(&row, queue->name);
		rq_add_pointer(&row, error->sqlstate);
		rq_add_pointer(&row, rq_error_message(error));
		rq_add_bigint(&row, error->failures);
		rq_add_bigint(&row, error->jobs);
		rq_add_bigint(&row, error->deaths);
		rq_add_time(&row, error->first_at);
		rq_add_time(&row, error->last_at);
		rq_add_id(&row, error->last_job_id);
		rq_add_pointer(&row, error->pattern);
		rq_result_set_add(fcinfo, &row);
	}
}

RQ_SQL_FUNCTION(error_figures)
{
	return rq_describe_queues(fcinfo, describe_errors);
}

/* Of these errors, the one that is most frequent at the end; or NULL. */
static const RqError *
top_error(List *errors)
{
	const RqError *top = NULL;
	ListCell *cell;

	foreach (cell, errors)
	{
		const RqError *error = lfirst(cell);

		if (error->pattern != NULL &&
			(top == NULL ||
			 rq_error_recent(error, top->last_at) > top->recent))
			top = error;
	}
	return top;
}

static void
describe_failing(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	RqResultRow row = {0};
	RqAttempts attempts;
	TimestampTz last_at = RQ_ALWAYS;
	int64 jobs = 0;
	const RqError *top;
	List *errors;
	ListCell *cell;

	if (!rq_stats_is_failing(queue, &attempts))
		return;
	errors = rq_errors_since(
		queue->id, Max(attempts.failed_at - TOP_ERROR_SPAN, attempts.well_at));
	foreach (cell, errors)
	{
		const RqError *error = lfirst(cell);

		jobs += error->jobs;
		last_at = Max(last_at, error->last_at);
	}
	if (jobs < FEWEST_FAILING_JOBS)
		return;

	rq_add_string(&row, queue->name);
	rq_add(&row, Float8GetDatum(attempts.failed / attempts.count), true);
	rq_add_time(&row, last_at);
	if (rq_access_reads(queue) && (top = top_error(errors)) != NULL)
	{
		rq_add_pointer(&row, top->sqlstate);
		rq_add_pointer(&row, rq_error_message(top));
		rq_add_pointer(&row, top->pattern);
	}
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_failing)
{
	return rq_describe_queues(fcinfo, describe_failing);
}
