/*
 * gate.h
 *		May a queue start a job, and if not, why and until when?
 */
#ifndef RQ_GATE_H
#define RQ_GATE_H

#include "policy/breaker.h"
#include "policy/rate.h"

typedef struct RqLimits
{
	int max_concurrency; /* 0 for none */
	int rate_limit;		 /* 0 for none */
	int64 rate_period;
	bool needs_endpoint; /* no job starts without an enabled one */
} RqLimits;

typedef enum RqEndpointStatus
{
	RQ_ENDPOINT_NONE,
	RQ_ENDPOINT_ENABLED,
	RQ_ENDPOINT_DISABLED
} RqEndpointStatus;

typedef enum RqBlockReason
{
	/* These hold back every claimer. */
	RQ_BLOCK_INACTIVE,
	RQ_BLOCK_PAUSED,
	RQ_BLOCK_CONCURRENCY,
	RQ_BLOCK_RATE,

	/* These hold back only a tenant; the first two also the jobs that have none. */
	RQ_BLOCK_BREAKER,
	RQ_BLOCK_NO_ENDPOINT,
	RQ_BLOCK_ENDPOINT_DISABLED,
	RQ_BLOCK_NO_ROOM, /* its starts could not be recorded */

	/* These hold back only workers. */
	RQ_BLOCK_THROTTLED, /* they have put the queue aside after some trouble */
	RQ_BLOCK_TURNS,		/* they take turns at it, and one is there */
	RQ_BLOCK_WORKER_SHARE /* it has as many of them as one queue may */
} RqBlockReason;

#define RQ_BLOCK_REASONS (RQ_BLOCK_WORKER_SHARE + 1)

/* What the queue's configuration says. */
typedef struct RqGateRules
{
	bool active;
	int64 paused_until;
	RqLimits limits;
	RqEndpointStatus endpoint; /* of a tenant */
} RqGateRules;

/* What counts against the queue's limits. */
typedef struct RqGateLoad
{
	int64 running; /* jobs that are running or leased */
	const RqRateWindow *starts;
} RqGateLoad;

/* How the queue stands with the workers. */
typedef struct RqGateWorkers
{
	int64 throttled_until;
	int64 turns_until; /* RQ_ALWAYS if no worker is at the queue */
	int occupied;	   /* workers that it may keep for long */
	int share;		   /* how many of those it may have */
} RqGateWorkers;

typedef struct RqGate
{
	uint32 reasons; /* a bit for each RqBlockReason; none if a job may start */
	int places;		/* how many may then run at once */

	/*
	 * No job can start before this.  It is RQ_ALWAYS if one can start now, and
	 * RQ_NEVER if it takes an event, such as a job's end, to open the gate.
	 */
	int64 until;
} RqGate;

static inline bool
rq_gate_has_reason(RqGate gate, RqBlockReason reason)
{
	return (gate.reasons & (1U << reason)) != 0;
}

extern RqGate rq_gate_decide(const RqGateRules *rules, const RqGateLoad *load,
							 const RqGateWorkers *workers, int64 now);
extern RqGate rq_gate_decide_tenant(const RqGateRules *rules,
									const RqGateLoad *load,
									const RqBreaker *breaker, int64 room_at,
									int64 now, int64 as_of);

#endif /* RQ_GATE_H */
