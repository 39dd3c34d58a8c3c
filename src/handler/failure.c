/*
 * failure.c
 *		Why an attempt failed.
 */
#include "postgres.h"

#include "handler/failure.h"
#include "policy/errclass.h"

/* A failure that retry_on has no say in. */
RqFailure
rq_failure(const char *sqlstate, const char *message)
{
	RqFailure failure = {
		.message = message, .unclassified = true, .delay = RQ_NO_DELAY};

	strlcpy(failure.sqlstate, sqlstate, sizeof(failure.sqlstate));
	return failure;
}

RqFailure
rq_failure_timeout(const RqQueue *queue, const RqJob *job)
{
	int64 own = rq_job_timeout(job, 0);
	RqFailure failure = rq_failure(
		unpack_sql_state(ERRCODE_QUERY_CANCELED),
		psprintf("the handler ran past the %s's timeout of %g s",
				 own != 0 ? "job" : "queue",
				 (double) (own != 0 ? own : queue->timeout) / RQ_SECOND));

	failure.unclassified = false;
	failure.timed_out = true;
	return failure;
}

RqFailure
rq_failure_abort(void)
{
	return rq_failure(RQ_SQLSTATE_ABORTED,
					  "the attempt was stopped by abort_job");
}

RqFailure
rq_failure_from_error(ErrorData *error)
{
	RqFailure failure = rq_failure(unpack_sql_state(error->sqlerrcode),
								   error->message ? error->message : "");

	failure.unclassified = false;
	failure.detail = error->detail;
	failure.context = error->context;
	failure.error = error;
	return failure;
}

void
rq_failure_raise(const RqFailure *failure)
{
	const char *s = failure->sqlstate;

	if (failure->error != NULL)
		ReThrowError(failure->error);
	ereport(ERROR, errcode(MAKE_SQLSTATE(s[0], s[1], s[2], s[3], s[4])),
			errmsg("%s", failure->message));
}
