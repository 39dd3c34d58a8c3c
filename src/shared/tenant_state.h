/*
 * tenant_state.h
 *		A tenant's rules, counts and breaker, as shared memory has them.
 */
#ifndef RQ_TENANT_STATE_H
#define RQ_TENANT_STATE_H

#include "utils/snapshot.h"

#include "policy/breaker.h"
#include "shared/queue_entry.h"
#include "shared/tenant_rules.h"

/* What holds back some of a queue's jobs. */
typedef struct RqTenantHolds
{
	bool breaker_open;		/* for the jobs that have no tenant */
	int open_breakers;		/* of tenants */
	int held_tenants;		/* by anything but their concurrency */
	TimestampTz others_due; /* when a job that is not held may have come due */
} RqTenantHolds;

/* Counts the committed jobs of one kind that a snapshot sees. */
typedef int64 (*RqTenantCounter)(int32 queue_id, RqTenantId id,
								 RqTenantCount kind, Snapshot snapshot);

extern bool rq_tenant_cached_rules(RqQueueEntry *entry, RqTenantId id,
								   RqTenantRules *rules, uint32 *version);
extern void rq_tenant_cache_rules(RqQueueEntry *entry, RqTenantId id,
								  const RqTenantRules *rules, uint32 version);

extern int64 rq_tenant_count(RqQueueEntry *entry, RqTenantId id,
							 RqTenantCount kind, RqTenantCounter counter);

extern RqBreaker *rq_tenant_lock_breaker(RqQueueEntry *entry, RqTenantId id,
										 bool create);
extern void rq_tenant_unlock_breaker(RqQueueEntry *entry);

extern void rq_tenants_shorten_waits(RqQueueEntry *entry,
									 const RqBackoff *waits);
extern void rq_tenants_rouse(RqQueueEntry *entry);
extern RqTenantHolds rq_tenants_holds(RqQueueEntry *entry);
extern void rq_tenants_first_marks(RqQueueEntry *entry, RqPosition *marks);

#endif /* RQ_TENANT_STATE_H */
