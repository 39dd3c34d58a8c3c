/*
 * failure.h
 *		Why an attempt failed.
 */
#ifndef RQ_FAILURE_H
#define RQ_FAILURE_H

#include "store/job.h"
#include "store/queues.h"

#define RQ_NO_DELAY (-1)

/* Why an attempt failed, and what its maker wants done about that. */
typedef struct RqFailure
{
	char sqlstate[6];
	const char *message;
	const char *detail;
	const char *context;
	bool final;		   /* no retry, whatever the queue says */
	bool unclassified; /* retry_on does not apply */
	bool timed_out;
	bool killed_worker;
	int64 delay; /* in place of the backoff, or RQ_NO_DELAY */
	bool pause_queue;
	bool pause_tenant;
	ErrorData *error; /* if the handler raised one */
} RqFailure;

extern RqFailure rq_failure(const char *sqlstate, const char *message);
extern RqFailure rq_failure_timeout(const RqQueue *queue, const RqJob *job);
extern RqFailure rq_failure_abort(void);
extern RqFailure rq_failure_from_error(ErrorData *error);
extern void rq_failure_raise(const RqFailure *failure);

#endif /* RQ_FAILURE_H */
