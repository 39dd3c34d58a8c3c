/*
 * enqueue.h
 *		Adding jobs.
 */
#ifndef RQ_ENQUEUE_H
#define RQ_ENQUEUE_H

#include "store/job.h"
#include "store/queues.h"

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

	TimestampTz now;
	RqJob *added; /* by the last call; NULL if an existing job stood in */
	int njobs;
	RqJob *jobs[RQ_ENQUEUE_BUFFER];
	MemoryContext context; /* see rq_producer_step */
	MemoryContext caller;
} RqProducer;

extern void rq_producer_begin(RqProducer *producer);
extern void rq_producer_step(RqProducer *producer);
extern void rq_producer_end(RqProducer *producer);

extern int64 rq_enqueue(RqProducer *producer, const RqQueue *queue,
						const RqJobSpec *spec);
extern int64 rq_enqueue_capacity(const RqQueue *queue);
extern void rq_enqueue_check_backlog(const RqQueue *queue, int adding);

#endif /* RQ_ENQUEUE_H */
