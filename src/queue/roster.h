/*
 * roster.h
 *		The tenants that one call of dispatch serves.
 */
#ifndef RQ_ROSTER_H
#define RQ_ROSTER_H

#include "policy/priority.h"
#include "shared/slice.h"
#include "shared/tenant_survey.h"
#include "store/queues.h"

typedef struct RqRoster RqRoster;

extern RqRoster *rq_roster_make(const RqQueue *queue, TimestampTz horizon);
extern void rq_roster_free(RqRoster *roster);
extern void rq_roster_add(const RqTenantFront *front, void *roster);
extern bool rq_roster_is_empty(const RqRoster *roster);
extern void rq_roster_lower_fronts(RqRoster *roster, RqPosition *fronts);
extern bool rq_roster_choose(RqRoster *roster, const RqSlicer *slicer,
							 RqSlice *slice);
extern void rq_roster_advance(RqRoster *roster, const RqSlice *slice,
							  RqPosition cursor);

#endif /* RQ_ROSTER_H */
