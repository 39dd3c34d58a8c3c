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

typedef enum RqLeaseAction
{
	RQ_LEASE_ACK,
	RQ_LEASE_NACK,
	RQ_LEASE_RELEASE,  /* no attempt is spent, and it goes to the back */
	RQ_LEASE_PUT_BACK, /* it was never started, and keeps its place */
	RQ_LEASE_SNOOZE,

	/* The lease goes on after these two, and they wait for no transaction. */
	RQ_LEASE_EXTEND,
	RQ_LEASE_CHECK
} RqLeaseAction;

typedef enum RqLeaseReply
{
	RQ_LEASE_SETTLED,
	RQ_LEASE_STALE,
	RQ_LEASE_LOCKED /* with skip_locked: an open transaction is changing the job */
} RqLeaseReply;

/* What a consumer has to say about one lease. */
typedef struct RqSettlement
{
	RqReceipt receipt;
	RqLeaseAction action;
	bool skip_locked;
	RqLeaseReply reply; /* set by rq_lease_settle */
	union
	{
		Jsonb *result;			  /* of an ack, or NULL */
		const RqFailure *failure; /* of a nack */
		int64 delay;			  /* of the rest */
	};
} RqSettlement;

/* The queue of a job if the caller may end its lease; NULL if it is gone. */
typedef RqQueue *(*RqLeaseAccess)(const RqJob *job);

extern void rq_lease_lend(const RqQueue *queue, RqJob **jobs, int njobs,
						  int64 duration, const text *consumer);
extern TimestampTz rq_lease_lapse(const RqQueue *queue);

extern RqJob *rq_lease_take(RqReceipt receipt, RqLeaseAccess access,
							RqQueue **queue);
extern RqJob *rq_lease_find(RqReceipt receipt, RqLeaseAccess access);
extern void rq_lease_settle(RqSettlement *settlements, int count,
							RqLeaseAccess access, bool strict);
extern bool rq_lease_was_aborted(RqReceipt receipt);
extern TimestampTz rq_lease_extend(RqReceipt receipt, RqLeaseAccess access,
								   int64 duration);

#endif /* RQ_LEASE_H */
