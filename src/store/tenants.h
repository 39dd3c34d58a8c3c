/*
 * tenants.h
 *		Tenants' stored rules, and their jobs by the index on tenants.
 */
#ifndef RQ_TENANTS_H
#define RQ_TENANTS_H

#include "shared/tenant_rules.h"
#include "shared/tenant_discovery.h"
#include "store/define.h"
#include "store/job.h"

/* RQ_NO_TENANT for NULL. */
static inline RqTenantId
rq_tenant_named(const text *name)
{
	return name ? rq_tenant_id(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name))
				: RQ_NO_TENANT;
}

static inline RqTenantId
rq_job_tenant(const RqJob *job)
{
	return rq_tenant_named(rq_job_text(job, RQ_TENANT));
}

static inline RqParameter
rq_tenant_parameter(const text *name)
{
	return (RqParameter){TEXTOID, PointerGetDatum(name)};
}

/* tenant_rules.c */
extern bool rq_tenant_rules_read(int32 queue_id, RqTenantId id,
								 RqTenantRules *rules);
extern void rq_tenant_rules_set(int32 queue_id, const text *tenant,
								const RqSetting *settings, int count);
extern void rq_tenant_rules_pause(int32 queue_id, const text *tenant,
								  TimestampTz until, const char *reason,
								  bool only_extend);
extern void rq_tenant_rules_end_consumers_pause(int32 queue_id,
												const text *tenant);

/* Goes through the first job of each of a queue's lanes of tenants. */
typedef struct RqFrontScan
{
	RqScan scan;
	int32 queue_id;
	RqTenantFront front; /* the current one */
	bool within_tenant;	 /* the scan ends where that one's tenant does */
	int followers;		 /* rows of its lane that have been passed */
} RqFrontScan;

/* tenant_jobs.c */
extern void rq_tenant_scan_lane(RqScan *scan, int32 queue_id,
								const RqTenantFront *from);
extern void rq_front_scan_open(RqFrontScan *scan, int32 queue_id,
							   const RqTenantFront *after);
extern bool rq_front_scan_next(RqFrontScan *scan);
extern bool rq_has_jobs_without_tenant(int32 queue_id);
extern int64 rq_tenant_count_jobs(int32 queue_id, RqTenantId id,
								  RqTenantCount kind, Snapshot snapshot);

#endif /* RQ_TENANTS_H */
