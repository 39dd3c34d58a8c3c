/*
 * dispatch_rotation.h
 *		The tenants that one call of dispatch serves.
 */
#ifndef RQ_DISPATCH_ROTATION_H
#define RQ_DISPATCH_ROTATION_H

#include "policy/priority.h"
#include "shared/slice.h"
#include "shared/tenant_discovery.h"
#include "store/queues.h"

typedef struct RqDispatchRotation RqDispatchRotation;

extern RqDispatchRotation *rq_dispatch_rotation_make(const RqQueue *queue,
													 TimestampTz horizon);
extern void rq_dispatch_rotation_free(RqDispatchRotation *rotation);
extern void rq_dispatch_rotation_add(const RqTenantFront *front, void *arg);
extern bool rq_dispatch_rotation_is_empty(const RqDispatchRotation *rotation);
extern void rq_dispatch_rotation_lower_fronts(RqDispatchRotation *rotation,
											  RqPosition *fronts);
extern bool rq_dispatch_rotation_choose(RqDispatchRotation *rotation,
										const RqSlicer *slicer,
										RqSlice *slice);
extern void rq_dispatch_rotation_advance(RqDispatchRotation *rotation,
										 const RqSlice *slice,
										 RqPosition cursor);

#endif /* RQ_DISPATCH_ROTATION_H */
