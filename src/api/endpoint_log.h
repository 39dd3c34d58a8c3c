/*
 * endpoint_log.h
 *		What may be shown of an endpoint, and of a change to one.
 */
#ifndef RQ_ENDPOINT_LOG_H
#define RQ_ENDPOINT_LOG_H

#include "store/endpoints.h"

extern void rq_endpoint_log(int32 queue_id, const text *tenant,
							const RqEndpoint *before, const RqEndpoint *after,
							bool was_enabled_again);

#endif /* RQ_ENDPOINT_LOG_H */
