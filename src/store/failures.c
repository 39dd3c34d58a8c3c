/*
 * failures.c
 *		Noting a failure for errors.c to count, and finding it in the log again.
 *
 * A note holds only the pattern of the message.  The message itself is in the
 * job's events, and so goes when the job does.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/error_pattern.h"
#include "store/errors.h"
#include "store/text.h"
#include "store/write.h"

/* A job that has failed for years must not get slower to fail. */
#define MAX_EVENTS_READ 200

static text *
event_text(const RqScan *scan, int attnum)
{
	bool isnull;
	Datum value = rq_scan_column(scan, attnum, &isnull);

	return isnull ? NULL : DatumGetTextPP(value);
}

static bool
text_is(const text *value, const char *string)
{
	return value != NULL && VARSIZE_ANY_EXHDR(value) == strlen(string) &&
		   memcmp(VARDATA_ANY(value), string, strlen(string)) == 0;
}

/* The message of an event, if it is a failure with this SQLSTATE and pattern. */
static text *
message_like(const RqScan *event, const char *sqlstate, const char *pattern)
{
	text *kind = event_text(event, Anum_event_event);
	text *message;
	char *its_pattern;
	bool is_like;

	if (!(text_is(kind, "failed") || text_is(kind, "dead")) ||
		!text_is(event_text(event, Anum_event_sqlstate), sqlstate) ||
		(message = event_text(event, Anum_event_message)) == NULL)
		return NULL;

	its_pattern = rq_error_pattern(VARDATA_ANY(message),
								   (int) VARSIZE_ANY_EXHDR(message));
	is_like = strcmp(its_pattern, pattern) == 0;
	pfree(its_pattern);
	return is_like ? message : NULL;
}

/* When a job last failed in this way, or RQ_ALWAYS.  "message" may be NULL. */
static TimestampTz
find_latest(int64 job_id, const char *sqlstate, const char *pattern,
			text **message)
{
	TimestampTz latest = RQ_ALWAYS;
	RqScan scan;

	/* The later events mostly lie further on in the table. */
	rq_scan_open_visible(&scan, RQ_EVENT_BY_JOB, NULL);
	rq_scan_equal(&scan, 1, Int64GetDatum(job_id));
	scan.direction = BackwardScanDirection;
	for (int i = 0; i < MAX_EVENTS_READ && rq_scan_next(&scan); i++)
	{
		bool isnull;
		TimestampTz at =
			DatumGetTimestampTz(rq_scan_column(&scan, Anum_event_at, &isnull));
		text *found;

		if (at <= latest)
			continue;
		if ((found = message_like(&scan, sqlstate, pattern)) == NULL)
			continue;
		latest = at;
		if (message != NULL)
			*message = DatumGetTextPCopy(PointerGetDatum(found));
	}
	rq_scan_close(&scan);
	return latest;
}

/* Count a failure.  Call this before it is logged, or set as the job's last error. */
void
rq_errors_add(const RqJob *job, TimestampTz at, const char *sqlstate,
			  const char *message, bool died)
{
	char *stored = rq_error_text(message, 2 * RQ_MAX_ERROR_READ);
	char *pattern = rq_error_pattern(stored, (int) strlen(stored));
	TimestampTz previous = RQ_ALWAYS;
	RqRow row;

	if (rq_job_text(job, RQ_LAST_ERROR) != NULL)
		previous = find_latest(job->form->id, sqlstate, pattern, NULL);

	rq_row_set(&row, Anum_failure_at, TimestampTzGetDatum(at), true);
	rq_row_set(&row, Anum_failure_job_id, Int64GetDatum(job->form->id), true);
	rq_row_set(&row, Anum_failure_queue_id, Int32GetDatum(job->form->queue_id),
			   true);
	rq_row_set(&row, Anum_failure_died, BoolGetDatum(died), true);
	rq_row_set(&row, Anum_failure_previous_at, TimestampTzGetDatum(previous),
			   previous != RQ_ALWAYS);
	rq_row_set_pointer(&row, Anum_failure_sqlstate, cstring_to_text(sqlstate));
	rq_row_set_pointer(&row, Anum_failure_pattern, cstring_to_text(pattern));
	rq_row_insert(RQ_TABLE_FAILURE, &row);
	pfree(pattern);
	pfree(stored);
}

/* The error's latest message, or its pattern once that job is gone. */
text *
rq_error_message(const RqError *error)
{
	text *message = error->pattern;

	if (message == NULL)
		return cstring_to_text("other errors");
	find_latest(error->last_job_id, text_to_cstring(error->sqlstate),
				text_to_cstring(error->pattern), &message);
	return message;
}
