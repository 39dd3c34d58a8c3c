/*
 * tenant_id.h
 *		The number by which a tenant is known, and the lanes of its jobs.
 */
#ifndef RQ_TENANT_ID_H
#define RQ_TENANT_ID_H

#include "policy/states.h"

/* Positive for a tenant. */
typedef int64 RqTenantId;

#define RQ_NO_TENANT INT64CONST(0)

/*
 * A claimable job that has a tenant lies in this lane plus its priority, out of
 * the way of claims that look for jobs without one.
 */
#define RQ_FIRST_TENANT_LANE 32

extern RqTenantId rq_tenant_id(const char *name, size_t length);

#endif /* RQ_TENANT_ID_H */
