/*
 * tenant_xact.h
 *		What a transaction will do to its tenants' state when it ends.
 */
#ifndef RQ_TENANT_XACT_H
#define RQ_TENANT_XACT_H

#include "policy/rate.h"
#include "shared/queue_entry.h"
#include "shared/tenant_rules.h"
#include "shared/tenant_discovery.h"

/* Some of a tenant's lanes, and the least position noted in any of them. */
typedef struct RqTenantPositions
{
	uint32 priorities; /* a bit for each */
	RqPosition least;
} RqTenantPositions;

/* What one transaction or subtransaction has done to one tenant of a queue. */
typedef struct RqTenantChanges
{
	RqQueueEntry *entry;
	RqQueueKey key;
	bool configured;	 /* its rules changed */
	bool failed;		 /* a failure was counted by its breaker */
	bool opened_breaker; /* and that one opened it */
	bool
		ended_lease; /* also one that it began, which the counts do not show */
	RqTenantId id;
	int64 counts[RQ_TENANT_COUNTS];
	RqRateRefund unstarted;	   /* leases that it has put back */
	RqTenantPositions written; /* rows that a commit makes claimable */
	RqTenantPositions held;	   /* rows that an abort does */
} RqTenantChanges;

extern RqTenantChanges *rq_tenant_changes(RqQueueEntry *entry, RqTenantId id);
extern void rq_tenant_note_insert(RqTenantChanges *changes, RqState state,
								  int priority, RqPosition position);
extern void rq_tenant_note_take(RqTenantChanges *changes, RqState state,
								int priority, RqPosition position);
extern void rq_tenant_note_rules(RqQueueEntry *entry, RqTenantId id);
extern void rq_tenant_note_left(RqQueueEntry *entry,
								const RqTenantFront *front);

extern int64 rq_tenant_xact_count(RqQueueEntry *entry, RqTenantId id,
								  RqTenantCount kind);
extern bool rq_tenant_xact_changed_rules(RqQueueEntry *entry, RqTenantId id);
extern bool rq_tenant_xact_changed_any_rules(void);
extern void rq_tenant_xact_lower_marks(RqQueueEntry *entry, RqPosition *marks);
extern void rq_tenant_xact_show(RqQueueEntry *entry,
								void (*also_to)(const RqTenantFront *front,
												void *arg),
								void *arg);

/* These are for xact_end.c and prepared.c. */
extern void rq_tenant_xact_merge_level(int level);
extern void rq_tenant_xact_end_level(int level, bool committed);
extern void
rq_tenant_xact_transfer(void (*take)(const RqTenantChanges *changes));
extern void rq_tenant_xact_release(void);

/* These are in tenant_apply.c. */
extern void rq_tenant_apply(const RqTenantChanges *changes, bool committed);
extern void rq_tenant_apply_early(const RqTenantChanges *changes,
								  const RqTenantPositions *written);
extern void rq_tenant_apply_done(void);

#endif /* RQ_TENANT_XACT_H */
