/*
 * producer.h
 *		The state of one call that adds jobs.
 */
#ifndef RQ_PRODUCER_H
#define RQ_PRODUCER_H

#include "store/job.h"

#define RQ_ENQUEUE_BUFFER 1024

typedef enum RqIfExists
{
	RQ_IF_EXISTS_KEEP,
	RQ_IF_EXISTS_ERROR,
	RQ_IF_EXISTS_REPLACE,
	RQ_IF_EXISTS_COALESCE
} RqIfExists;

/* Adds any number of jobs, to any queues, writing them many at a time. */
typedef struct RqProducer
{
	/* The caller may change these. */
	RqIfExists if_exists;
	bool ignore_backlog;
	bool keeps_run_at; /* even one in the past */
	bool never_waits;  /* for a unique key: fail instead */
	Oid enqueued_by;   /* a role that may then wait for the jobs */

	TimestampTz now;
	RqJob *added; /* by the last call; NULL if an existing job stood in */
	int njobs;
	RqJob *jobs[RQ_ENQUEUE_BUFFER];
	MemoryContext context; /* see rq_producer_step */
	MemoryContext caller;
	bool may_give_way;		/* see rq_producer_add_many */
	TransactionId gave_way; /* to this transaction */
} RqProducer;

extern void rq_producer_begin(RqProducer *producer);
extern void rq_producer_step(RqProducer *producer);
extern void rq_producer_end(RqProducer *producer);
extern void rq_producer_flush(RqProducer *producer);
extern void rq_producer_wait_for(RqProducer *producer, TransactionId other);
extern void rq_producer_add_many(RqProducer *producer, bool has_unique_keys,
								 void (*add_all)(void *arg), void *arg);

#endif /* RQ_PRODUCER_H */
