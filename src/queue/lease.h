/*
 * lease.h
 *		Lending jobs to pull consumers, and the ends of their leases.
 */
#ifndef RQ_LEASE_H
#define RQ_LEASE_H

#include "handler/run.h"
#include "store/job.h"
#include "store/queues.h"

#define RQ_MAX_LENT_AT_ONCE 256

/* Leases that end within this of each other are looked at together. */
#define RQ_LAPSE_INTERVAL (10 * RQ_MILLISECOND)

/* Names one delivery of a job. */
typedef struct RqReceipt
{
	int64 job_id;
	int64 secret;
} RqReceipt;

/* The queue of a job if the caller may end its lease; NULL if it is gone. */
typedef RqQueue *(*RqLeaseAccess)(const RqJob *job);

extern void rq_lease_lend(const RqQueue *queue, RqJob **jobs, int njobs,
						  int64 duration);
extern TimestampTz rq_lease_lapse(const RqQueue *queue);

extern RqJob *rq_lease_take(RqReceipt receipt, RqLeaseAccess access,
							RqQueue **queue);
extern RqJob *rq_lease_find(RqReceipt receipt, RqLeaseAccess access);
extern void rq_lease_ack(RqReceipt receipt, RqLeaseAccess access,
						 Jsonb *result);
extern int rq_lease_ack_batch(const RqReceipt *receipts, int count,
							  RqLeaseAccess access, bool strict);
extern void rq_lease_nack(RqReceipt receipt, RqLeaseAccess access,
						  const RqFailure *failure);
extern void rq_lease_release(RqReceipt receipt, RqLeaseAccess access,
							 int64 delay);
extern TimestampTz rq_lease_extend(RqReceipt receipt, RqLeaseAccess access,
								   int64 duration);

#endif /* RQ_LEASE_H */
