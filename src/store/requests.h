/*
 * requests.h
 *		What is to be done once another transaction lets go of a job or key.
 */
#ifndef RQ_REQUESTS_H
#define RQ_REQUESTS_H

#include "nodes/pg_list.h"

#include "store/job.h"

/* These numbers are stored. */
typedef enum RqAction
{
	RQ_REQUEST_CANCEL, /* lapses if the job dies first */
	RQ_REQUEST_PAUSE,
	RQ_REQUEST_REVIEW, /* see whether an ordering key's head can go on */
	RQ_REQUEST_CANCEL_EVEN_DEAD, /* by a role that manages the queue */
	RQ_REQUEST_REVIEW_UNIQUE,	 /* the same as a review, for a unique key */
	RQ_REQUEST_REVIEW_WAITER	 /* and for a job that waits: see wake.c */
} RqAction;

typedef struct RqRequest
{
	RqAction action;
	int64 job_id; /* 0 for a review */
	TimestampTz at;
	text *key; /* only for a review */
	ItemPointerData tid;
	TransactionId holder; /* who is deleting it, if anyone */
} RqRequest;

extern void rq_requests_add(int32 queue_id, RqAction action, int64 job_id,
							const text *key);
extern void rq_requests_announce_removal(const RqJob *job);
extern bool rq_requests_try_delete(RqRequest *request);

extern List *rq_requests_of_jobs(RqJob **jobs, int njobs);
extern List *rq_requests_of_queue(int32 queue_id);
extern bool rq_requests_include(RqJob *job, RqAction action);
extern TransactionId rq_requests_find_remover(RqJob *job, bool *committed);

#endif /* RQ_REQUESTS_H */
