/*
 * gate.c
 *		May a queue start a job, and if not, why and until when?
 *
 * This is the only place that decides.  Claimers ask before they take jobs,
 * the launcher and idle workers go by the time in the answer, and
 * explain_queue reports its reasons, so none of them can disagree.
 *
 * The facts are passed in and not looked up, so the same question can be put
 * for any set of jobs that has rules and a load of its own.  A new reason needs
 * a value in RqBlockReason, a line here, and a name in api/queue_status.c, or for
 * a tenant's in queue/tenant.c.
 */
#include "c.h"

#include "policy/gate.h"

static inline void
block(RqGate *gate, RqBlockReason reason, int64 until, int64 now)
{
	if (until <= now)
		return;
	gate->reasons |= 1U << reason;
	gate->until = Max(gate->until, until);
	gate->places = 0;
}

static inline void
apply_limits(RqGate *gate, const RqLimits *limits, const RqGateLoad *load,
			 int64 now)
{
	if (limits->max_concurrency > 0)
	{
		int64 places = limits->max_concurrency - load->running;

		gate->places = (int) Min(gate->places, places);
		if (places <= 0)
			block(gate, RQ_BLOCK_CONCURRENCY, RQ_NEVER, now);
	}
	if (limits->rate_limit > 0)
		block(gate, RQ_BLOCK_RATE,
			  rq_rate_next_start(load->starts, limits->rate_limit,
								 limits->rate_period, now),
			  now);
}

/*
 * Pass NULL for "load" to leave the limits out of the question, and for
 * "workers" to ask on behalf of a claimer that is not a worker.
 */
RqGate
rq_gate_decide(const RqGateRules *rules, const RqGateLoad *load,
			   const RqGateWorkers *workers, int64 now)
{
	RqGate gate = {.places = PG_INT32_MAX, .until = RQ_ALWAYS};

	if (!rules->active)
		block(&gate, RQ_BLOCK_INACTIVE, RQ_NEVER, now);
	block(&gate, RQ_BLOCK_PAUSED, rules->paused_until, now);
	if (rules->limits.needs_endpoint && rules->endpoint != RQ_ENDPOINT_ENABLED)
		block(&gate,
			  rules->endpoint == RQ_ENDPOINT_NONE ? RQ_BLOCK_NO_ENDPOINT
												  : RQ_BLOCK_ENDPOINT_DISABLED,
			  RQ_NEVER, now);

	if (load != NULL)
		apply_limits(&gate, &rules->limits, load, now);

	if (workers != NULL)
	{
		block(&gate, RQ_BLOCK_THROTTLED, workers->throttled_until, now);
		block(&gate, RQ_BLOCK_TURNS, workers->turns_until, now);
		if (workers->occupied >= workers->share)
			block(&gate, RQ_BLOCK_WORKER_SHARE, RQ_NEVER, now);
	}
	return gate;
}

/*
 * The same for one tenant.  "breaker" is NULL if the queue has none, and "room_at"
 * is when the tenant can have the rate window that it needs.  Limits go by the real
 * time, and pauses and breakers by "as_of", which dispatch may have set.
 */
RqGate
rq_gate_decide_tenant(const RqGateRules *rules, const RqGateLoad *load,
					  const RqBreaker *breaker, int64 room_at, int64 now,
					  int64 as_of)
{
	RqGate gate = rq_gate_decide(rules, NULL, NULL, as_of);

	apply_limits(&gate, &rules->limits, load, now);
	block(&gate, RQ_BLOCK_NO_ROOM, room_at, now);
	if (breaker != NULL)
		block(&gate, RQ_BLOCK_BREAKER, rq_breaker_next_start(breaker, as_of),
			  as_of);
	return gate;
}
