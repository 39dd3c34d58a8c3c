/*
 * tenant_discovery.h
 *		Finding the tenants that have jobs and are not in shared memory.
 */
#ifndef RQ_TENANT_DISCOVERY_H
#define RQ_TENANT_DISCOVERY_H

#include "policy/tenant_id.h"
#include "shared/queue_entry.h"

/* The first job of one tenant and priority. */
typedef struct RqTenantFront
{
	RqTenantId tenant;
	int priority;
	RqPosition position;
} RqTenantFront;

typedef struct RqDiscoveryStep
{
	RqQueueEntry *entry;
	uint32 number;
	RqTenantFront last; /* the last lane that has been listed */
} RqDiscoveryStep;

extern void rq_discovery_ask(RqQueueEntry *entry, TimestampTz at);
extern bool rq_discovery_begin_step(RqDiscoveryStep *step, bool may_start,
									TimestampTz horizon);
extern bool rq_discovery_list(RqDiscoveryStep *step,
							  const RqTenantFront *front);
extern void rq_discovery_end_step(const RqDiscoveryStep *step, bool finished,
								  bool stalled);
extern void rq_discovery_check(RqQueueEntry *entry,
							   const RqTenantFront *front);

#endif /* RQ_TENANT_DISCOVERY_H */
