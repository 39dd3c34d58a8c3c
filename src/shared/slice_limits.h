/*
 * slice_limits.h
 *		What counts against a tenant's limits.  Only src/shared may include this.
 */
#ifndef RQ_SLICE_LIMITS_H
#define RQ_SLICE_LIMITS_H

#include "shared/slice.h"
#include "shared/tenant_private.h"

extern RqGate rq_slice_gate(RqQueueEntry *entry, RqTenant *tenant,
							const RqGateRules *rules, bool has_breaker,
							int64 leases, TimestampTz now, TimestampTz as_of);
extern int64 rq_slice_running_here(const RqSlicer *slicer,
								   const RqTenant *tenant);
extern void rq_slice_note_claimed(const RqSlicer *slicer,
								  const RqSlice *slice);
extern void rq_slice_reserve(const RqSlicer *slicer, const RqSlice *slice,
							 RqTenant *tenant, int njobs);

#endif /* RQ_SLICE_LIMITS_H */
