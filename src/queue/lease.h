/*
 * lease.h
 *		Lending jobs to pull consumers.
 */
#ifndef RQ_LEASE_H
#define RQ_LEASE_H

#include "store/job.h"
#include "store/queues.h"

/* Names one delivery of a job. */
typedef struct RqReceipt
{
	int64 job_id;
	int64 secret;
} RqReceipt;

typedef struct RqReceive
{
	int32 queue_id;
	int max_jobs;
	int64 lease;
	int64 wait;
	void (*deliver)(const RqJob *job, void *arg);
	void *arg;
} RqReceive;

extern void rq_lease_receive(const RqReceive *receive);
extern bool rq_lease_is_current(const RqJob *job, RqReceipt receipt);
extern void rq_lease_ended(const RqQueue *queue, RqJob **jobs, int njobs);
extern TimestampTz rq_lease_lapse(const RqQueue *queue, TimestampTz now);

#endif /* RQ_LEASE_H */
