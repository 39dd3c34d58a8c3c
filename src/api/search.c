/*
 * search.c
 *		find_jobs.
 *
 * A cursor is a position in the search's order, so it means the same in either direction
 * and under any selection.  Only the queues that the caller may read are ever searched.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "api/access.h"
#include "api/job_row.h"
#include "api/jobs_plan.h"
#include "api/selection.h"
#include "store/search.h"

#define DEFAULT_MAX_JOBS 100
#define DEFAULT_TIMEOUT (50 * RQ_MILLISECOND)

enum
{
	QUEUE,
	STATES,
	TENANT,
	KEY,
	SINCE,
	UNTIL,
	ERROR_LIKE,
	ERROR_PATTERN,
	SQLSTATE,
	PAYLOAD_CONTAINS,
	MAX_JOBS,
	CURSOR,
	OLDEST_FIRST,
	TIMEOUT,
	PAYLOADS
};

static uint32
read_states(FunctionCallInfo fcinfo)
{
	uint32 statuses = 0;
	RqArray names;

	if (PG_ARGISNULL(STATES))
		return RQ_ANY_STATUS;
	names = rq_arg_full_array(fcinfo, STATES);
	for (int i = 0; i < names.length; i++)
		statuses |= RQ_STATUS_BIT(
			rq_keyword("states", TextDatumGetCString(names.values[i]),
					   rq_status_names, RQ_STATUSES));
	return statuses;
}

static RqSelection
read_selection(FunctionCallInfo fcinfo)
{
	RqSelection selection = rq_selection_of(read_states(fcinfo));

	selection.tenant = rq_arg_key(fcinfo, TENANT);
	selection.key = rq_arg_key(fcinfo, KEY);
	rq_arg_period(fcinfo, SINCE, &selection);
	rq_arg_errors(fcinfo, ERROR_LIKE, ERROR_PATTERN, &selection);
	selection.payload_contains = rq_arg_payload(fcinfo, PAYLOAD_CONTAINS);
	selection.max_jobs = rq_arg_max_jobs(fcinfo, MAX_JOBS, DEFAULT_MAX_JOBS);
	return selection;
}

static char *
cursor_text(RqPosition position)
{
	return psprintf(INT64_FORMAT "_" INT64_FORMAT, position.at, position.id);
}

/* Returns NULL if none was given. */
static RqPosition *
read_cursor(FunctionCallInfo fcinfo)
{
	RqPosition *position = palloc0(sizeof(RqPosition));
	char *given;
	char *rest;

	if (PG_ARGISNULL(CURSOR))
		return NULL;
	given = rq_tidy_keyword(text_to_cstring(rq_arg_key(fcinfo, CURSOR)));
	position->at = strtoi64(given, &rest, 10);
	if (*rest == '_')
		position->id = strtoi64(rest + 1, NULL, 10);

	if (strcmp(given, cursor_text(*position)) != 0 || position->id < 0 ||
		!(IS_VALID_TIMESTAMP(position->at) ||
		  TIMESTAMP_NOT_FINITE(position->at)))
		rq_arg_refuse(
			fcinfo, CURSOR,
			"Use the cursor of a row that find_jobs has returned, or leave it out.");
	return position;
}

static void
add_queues(FunctionCallInfo fcinfo, RqSearch *search)
{
	ListCell *cell;

	if (!PG_ARGISNULL(QUEUE))
	{
		const RqQueue *queue =
			rq_access_find_queue(rq_arg_name(fcinfo, QUEUE));

		rq_access_check_queue(queue, RQ_MAY_READ);
		rq_search_add_queue(search, queue);
		return;
	}
	foreach (cell, rq_queue_ids())
	{
		const RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue != NULL && rq_access_reads(queue))
			rq_search_add_queue(search, queue);
	}
}

/* Complete a row with the search's position, and return it to the caller. */
static void
add_row(FunctionCallInfo fcinfo, RqResultRow *row, const RqSearch *search)
{
	RqPosition position = rq_search_position(search);

	while (row->count < RQ_JOBS_COLUMNS)
		rq_add(row, 0, false);
	rq_add(row, TimestampTzGetDatum(position.at), true);
	rq_add_string(row, cursor_text(position));
	rq_result_set_add(fcinfo, row);
}

RQ_SQL_FUNCTION(find_jobs)
{
	RqSelection selection = read_selection(fcinfo);
	int64 timeout = rq_arg_duration(fcinfo, TIMEOUT, DEFAULT_TIMEOUT, 0);
	int with = rq_arg_bool(fcinfo, PAYLOADS, true) ? ~0 : 0;
	int64 found = 0;
	const RqListed *listed;
	RqSearch *search;

	rq_catalog_enter();
	rq_result_set_begin(fcinfo);
	search = rq_search_begin(GetActiveSnapshot(), &selection,
							 rq_arg_bool(fcinfo, OLDEST_FIRST, false)
								 ? ForwardScanDirection
								 : BackwardScanDirection,
							 read_cursor(fcinfo));
	add_queues(fcinfo, search);
	rq_search_set_timeout(search, timeout);

	while (found < selection.max_jobs &&
		   (listed = rq_search_next(search)) != NULL)
	{
		const RqQueue *queue = rq_queue_by_id(listed->job->form->queue_id);
		RqResultRow row = {0};

		if (queue == NULL)
			continue;
		rq_add_job(&row, queue, listed, with);
		add_row(fcinfo, &row, search);
		found++;
	}
	if (found < selection.max_jobs && !rq_search_is_complete(search))
		add_row(fcinfo, &(RqResultRow){0}, search);
	rq_search_end(search);
	PG_RETURN_VOID();
}
