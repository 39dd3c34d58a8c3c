/*
 * admission.c
 *		May this queue start a job, and if not, why and until when?
 *
 * These put the question to policy/gate.c for a queue as this transaction sees
 * it.  They reserve nothing; a claim does that, with rq_limits_admit.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "queue/admission.h"
#include "queue/resync.h"

static RqGateRules
rules_of(const RqQueue *queue)
{
	return (RqGateRules){queue->active, queue->paused_until, queue->limits};
}

/* The answer of the configuration alone, at a time that as_of may have set. */
RqGate
rq_admission_rules_gate(const RqQueue *queue, TimestampTz now)
{
	RqGateRules rules = rules_of(queue);

	return rq_gate_decide(&rules, NULL, NULL, now);
}

/*
 * The whole answer, for whoever runs this queue's jobs.  On a standby the queue
 * has no entry, and nothing counts against its limits.
 */
RqGate
rq_admission_gate(const RqQueue *queue)
{
	RqGateRules rules = rules_of(queue);

	if (queue->entry == NULL)
		return rq_admission_rules_gate(queue, GetCurrentTimestamp());

	if (queue->limits.max_concurrency > 0)
		rq_resync_counts(queue);
	return rq_limits_ask(queue->entry, &rules, queue->handler != NULL);
}
