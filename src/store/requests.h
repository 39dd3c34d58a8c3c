/*
 * requests.h
 *		What is to be done once another transaction lets go of a job.
 */
#ifndef RQ_REQUESTS_H
#define RQ_REQUESTS_H

#include "nodes/pg_list.h"

#include "store/job.h"

/* These numbers are stored. */
typedef enum RqAction
{
	RQ_REQUEST_CANCEL,
	RQ_REQUEST_PAUSE,
	RQ_REQUEST_REVIEW /* see whether an ordering key's head is parked */
} RqAction;

typedef struct RqRequest
{
	RqAction action;
	int64 job_id;
	TimestampTz at;
	text *ordering_key;
	ItemPointerData tid;
	TransactionId holder; /* who is deleting it, if anyone */
} RqRequest;

extern void rq_requests_add(int32 queue_id, RqAction action, int64 job_id,
							const text *ordering_key);
extern List *rq_requests_of_jobs(RqJob **jobs, int njobs);
extern bool rq_requests_include(RqJob *job, RqAction action);
extern List *rq_requests_of_queue(int32 queue_id);
extern bool rq_requests_try_delete(RqRequest *request);

#endif /* RQ_REQUESTS_H */
