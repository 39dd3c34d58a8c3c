/*
 * endpoints.h
 *		Where each tenant's webhooks go, and how deliveries there have fared.
 */
#ifndef RQ_ENDPOINTS_H
#define RQ_ENDPOINTS_H

#include "datatype/timestamp.h"

#include "policy/gate.h"
#include "policy/tenant_id.h"
#include "store/scan.h"

/* The relay signs with this many at most. */
#define RQ_MAX_SECRETS 4

typedef struct RqSecret
{
	char *text;
	TimestampTz until; /* RQ_NEVER unless it is being rotated out */
} RqSecret;

typedef struct RqEndpoint
{
	int64 version;
	TimestampTz created_at;
	TimestampTz updated_at;
	char *url;
	int nsecrets;
	RqSecret secrets[RQ_MAX_SECRETS]; /* newest first */
	char *headers;					  /* NULL for none */
} RqEndpoint;

/* A time is 0, and a string NULL, for what has not happened. */
typedef struct RqEndpointState
{
	TimestampTz last_success_at;
	TimestampTz last_failure_at;
	const char *last_failure_code;

	/* The rest holds only while the endpoint has this version. */
	int64 version;
	TimestampTz failing_since;
	TimestampTz disabled_at;
	const char *disabled_reason;
} RqEndpointState;

/* endpoints.c */
extern bool rq_endpoint_read(int32 queue_id, RqTenantId id, TimestampTz now,
							 RqEndpoint *endpoint);
extern int64 rq_endpoint_version(int32 queue_id, RqTenantId id);
extern bool rq_endpoint_take(int32 queue_id, const text *tenant,
							 TimestampTz now, RqEndpoint *endpoint);
extern void rq_endpoint_put(int32 queue_id, const text *tenant,
							const RqEndpoint *endpoint);
extern void rq_endpoint_forget(int32 queue_id, const text *tenant);
extern bool rq_endpoint_status(int32 queue_id, RqTenantId id,
							   RqEndpointStatus *status);
extern bool rq_endpoint_is_disabled(int32 queue_id, RqTenantId id,
									int64 version);
extern bool rq_endpoints_exist(int32 queue_id);
extern void rq_endpoints_turn_on(int32 queue_id);

/* endpoint_state.c */
extern bool rq_endpoint_state_find(RqScan *scan, int32 queue_id, RqTenantId id,
								   RqEndpointState *state);
extern bool rq_endpoint_state_try_write(const RqScan *scan,
										const RqEndpointState *state);
extern void rq_endpoint_state_add(int32 queue_id, const text *tenant);
extern void rq_endpoint_state_remove(int32 queue_id, const text *tenant);

#endif /* RQ_ENDPOINTS_H */
