/*
 * errors.h
 *		The failures of the last day, counted by error.
 */
#ifndef RQ_ERRORS_H
#define RQ_ERRORS_H

#include "store/events.h"

/* How long failures are counted. */
#define RQ_ERROR_MEMORY RQ_DAY

/* How long after a failure the keeper should come to tally it. */
#define RQ_TALLY_DELAY (2 * RQ_SECOND)

/* Some failures that have the same SQLSTATE and pattern, or with NULLs the rest. */
typedef struct RqError
{
	text *sqlstate;
	text *pattern;
	int64 failures;
	int64 jobs;
	int64 deaths;
	TimestampTz first_at;
	TimestampTz last_at;
	int64 last_job_id;
	double recent; /* the failures, each faded by its age at last_at */
} RqError;

extern List *rq_errors_since(int32 queue_id, TimestampTz since);
extern double rq_error_recent(const RqError *error, TimestampTz at);

extern bool rq_errors_need_tally(int32 queue_id);
extern bool rq_errors_tally(int32 queue_id);

/* These are in failures.c. */
extern void rq_errors_add(const RqJob *job, TimestampTz at,
						  const char *sqlstate, const char *message,
						  bool died);
extern text *rq_error_message(const RqError *error);

#endif /* RQ_ERRORS_H */
