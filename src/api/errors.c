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

static void
add_top_error(RqResultRow *row, const RqQueue *queue, TimestampTz failed_at)
{
	ListCell *cell;

	foreach (cell, rq_errors_since(queue->id, failed_at - TOP_ERROR_SPAN))
	{
		const RqError *error = lfirst(cell);

		if (error->pattern == NULL)
			continue;
		rq_add_pointer(row, error->sqlstate);
		rq_add_pointer(row, rq_error_message(error));
		rq_add_pointer(row, error->pattern);
		break;
	}
}

static void
describe_failing(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	RqResultRow row = {0};
	RqAttempts attempts;

	if (!rq_stats_is_failing(queue, &attempts))
		return;
	rq_add_string(&row, queue->name);
	rq_add(&row, Float8GetDatum(attempts.failed / attempts.count), true);
	rq_add_time(&row, attempts.failed_at);
	if (PG_GETARG_BOOL(1) && rq_access_reads(queue))
		add_top_error(&row, queue, attempts.failed_at);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(queue_failing)
{
	rq_arg_require(fcinfo, 1);
	return rq_describe_queues(fcinfo, describe_failing);
}
