/*
 * outage.h
 *		Telling breakers how their jobs have fared.
 */
#ifndef RQ_OUTAGE_H
#define RQ_OUTAGE_H

#include "handler/run.h"
#include "policy/breaker.h"
#include "policy/tenant_id.h"

extern bool rq_outage_note_failure(const RqQueue *queue, const RqJob *job,
								   const RqFailure *failure, TimestampTz now);
extern void rq_outage_note_successes(const RqQueue *queue, RqJob **jobs,
									 int njobs);
extern bool rq_outage_is_on(const RqQueue *queue, const RqJob *job);
extern RqBreakerState rq_outage_state(const RqQueue *queue, RqTenantId id);
extern void rq_outage_end(const RqQueue *queue, const text *tenant);

#endif /* RQ_OUTAGE_H */
