/*
 * events.c
 *		The log of failures and operator actions.
 *
 * A job's events stay as long as the job does, in history too.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/events.h"
#include "store/text.h"
#include "store/write.h"

static void
set_string(RqRow *row, int attnum, const char *string)
{
	text *value = NULL;

	if (string != NULL)
		value = cstring_to_text(rq_error_text(string, RQ_MAX_LOGGED_TEXT));
	rq_row_set_pointer(row, attnum, value);
}

/* Fill in all of a row but what tells of its job. */
static void
describe(RqRow *row, int32 queue_id, TimestampTz at, const RqEvent *event)
{
	rq_row_set(row, Anum_event_at, TimestampTzGetDatum(at), true);
	rq_row_set(row, Anum_event_queue_id, Int32GetDatum(queue_id), true);
	set_string(row, Anum_event_event, event->event);
	set_string(row, Anum_event_sqlstate, event->sqlstate);
	set_string(row, Anum_event_message, event->message);
	set_string(row, Anum_event_detail, event->detail);
	set_string(row, Anum_event_context, event->context);
	set_string(row, Anum_event_actor, event->actor);
	rq_row_set(row, Anum_event_started_at,
			   TimestampTzGetDatum(event->attempt.started_at),
			   event->attempt.by != NULL);
	rq_row_set_pointer(row, Anum_event_attempted_by, event->attempt.by);
}

static void
set_job(RqRow *row, const RqJob *job, const RqEvent *event)
{
	rq_row_set(row, Anum_event_job_id, Int64GetDatum(job ? job->form->id : 0),
			   job != NULL);
	rq_row_set(row, Anum_event_attempt,
			   Int32GetDatum(job ? job->form->attempts : 0), job != NULL);
	rq_row_set_pointer(row, Anum_event_key,
					   job ? rq_job_text(job, RQ_KEY) : NULL);
	rq_row_set_pointer(row, Anum_event_tenant,
					   job ? rq_job_text(job, RQ_TENANT) : event->tenant);
}

/* "job" is NULL for something done to the queue. */
void
rq_events_add(int32 queue_id, const RqJob *job, TimestampTz at,
			  const RqEvent *event)
{
	RqRow row;

	describe(&row, queue_id, at, event);
	set_job(&row, job, event);
	rq_row_insert(RQ_TABLE_EVENT, &row);
}

/* Log the same of each of these jobs. */
void
rq_events_add_many(int32 queue_id, RqJob **jobs, int njobs, TimestampTz at,
				   const RqEvent *event)
{
	HeapTuple *tuples = palloc(njobs * sizeof(HeapTuple));
	RqRow row;

	describe(&row, queue_id, at, event);
	for (int i = 0; i < njobs; i++)
	{
		set_job(&row, jobs[i], event);
		tuples[i] = rq_row_form(RQ_TABLE_EVENT, &row);
	}
	rq_rows_insert(RQ_TABLE_EVENT, tuples, njobs);
}

/* A text column of the last of a job's events, of one kind or any, that has it. */
static char *
last_text(int64 job_id, Snapshot snapshot, const char *event, int attnum)
{
	TimestampTz latest = RQ_ALWAYS;
	char *result = NULL;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_EVENT_BY_JOB, snapshot);
	rq_scan_equal(&scan, 1, Int64GetDatum(job_id));
	while (rq_scan_next(&scan))
	{
		bool isnull;
		TimestampTz at =
			DatumGetTimestampTz(rq_scan_column(&scan, Anum_event_at, &isnull));
		Datum kind = rq_scan_column(&scan, Anum_event_event, &isnull);
		Datum value = rq_scan_column(&scan, attnum, &isnull);

		if (!isnull && at >= latest &&
			(event == NULL || strcmp(TextDatumGetCString(kind), event) == 0))
		{
			latest = at;
			result = TextDatumGetCString(value);
		}
	}
	rq_scan_close(&scan);
	return result;
}

/* The SQLSTATE of a job's last failure, or NULL.  Only failures have one. */
char *
rq_events_last_sqlstate(const RqJob *job)
{
	return last_text(job->form->id, job->snapshot, NULL, Anum_event_sqlstate);
}

/* The message of a job's last committed event of this kind, or NULL. */
char *
rq_events_last_message(int64 job_id, const char *event)
{
	return last_text(job_id, NULL, event, Anum_event_message);
}

/* Delete the events of some jobs whose ids lie close together. */
void
rq_events_delete(RqJob **jobs, int njobs)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_EVENT_BY_JOB);
	rq_scan_around_jobs(&scan, jobs, njobs);
	while (rq_scan_next(&scan))
	{
		bool isnull;
		int64 id =
			DatumGetInt64(rq_scan_column(&scan, Anum_event_job_id, &isnull));

		if (scan.tuple_status == RQ_TUPLE_LIVE &&
			rq_jobs_search(jobs, njobs, id) >= 0)
			rq_row_try_delete(RQ_TABLE_EVENT, &scan.tuple->t_self);
	}
	rq_scan_close(&scan);
}
