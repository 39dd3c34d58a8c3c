/*
 * tenant_rules.h
 *		What is stored about one tenant of a queue.
 */
#ifndef RQ_TENANT_RULES_H
#define RQ_TENANT_RULES_H

#include "datatype/timestamp.h"

#include "policy/gate.h"
#include "policy/tenant_id.h"

#define RQ_MAX_WEIGHT 1000

/* A limit of 0 means that the queue's option applies. */
typedef struct RqTenantRules
{
	int weight;
	int max_concurrency;
	int rate_limit;
	int64 max_backlog;
	TimestampTz paused_until;
	RqEndpointStatus endpoint;
} RqTenantRules;

#define RQ_NO_TENANT_RULES                                                    \
	((RqTenantRules){.weight = 1, .paused_until = RQ_ALWAYS})

/* The kinds of a tenant's jobs that are counted, for its limits. */
typedef enum RqTenantCount
{
	RQ_TENANT_UNFINISHED,
	RQ_TENANT_LEASED
} RqTenantCount;

#define RQ_TENANT_COUNTS (RQ_TENANT_LEASED + 1)

/* The tenant's rules as policy/gate.c takes them, given the queue's defaults. */
static inline RqGateRules
rq_tenant_gate_rules(const RqTenantRules *rules, RqLimits limits)
{
	if (rules->max_concurrency > 0)
		limits.max_concurrency = rules->max_concurrency;
	if (rules->rate_limit > 0)
		limits.rate_limit = rules->rate_limit;
	return (RqGateRules){true, rules->paused_until, limits, rules->endpoint};
}

/* What is left of the queue's defaults for the jobs that have no tenant. */
static inline RqLimits
rq_tenant_default_limits(RqTenantId id, RqLimits limits)
{
	return id != RQ_NO_TENANT
			   ? limits
			   : (RqLimits){.needs_endpoint = limits.needs_endpoint};
}

#endif /* RQ_TENANT_RULES_H */
