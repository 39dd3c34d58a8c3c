/*
 * tenant.h
 *		One tenant's rules, and what they say about its jobs.
 */
#ifndef RQ_TENANT_H
#define RQ_TENANT_H

#include "store/events.h"
#include "store/queues.h"
#include "store/tenants.h"

extern uint32 rq_tenant_rules(const RqQueue *queue, RqTenantId id,
							  RqTenantRules *rules);
extern RqGate rq_tenant_gate(const RqQueue *queue, RqTenantId id);
extern const char *rq_tenant_held_by(const RqQueue *queue, RqTenantId id,
									 TimestampTz *until);
extern int64 rq_tenant_headroom(const RqQueue *queue, RqTenantId id,
								int64 *limit);
extern void rq_tenant_check_backlog(const RqQueue *queue, const text *tenant,
									int adding);

extern void rq_tenant_alter(const RqQueue *queue, const text *tenant,
							const RqSetting *settings, int count);
extern void rq_tenant_pause(const RqQueue *queue, const text *tenant,
							TimestampTz until, const char *reason,
							bool only_extend);
extern void rq_tenant_start_afresh(const RqQueue *queue, const text *tenant);

#endif /* RQ_TENANT_H */
