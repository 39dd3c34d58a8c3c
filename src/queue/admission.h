/*
 * admission.h
 *		May this queue start a job, and if not, why and until when?
 */
#ifndef RQ_ADMISSION_H
#define RQ_ADMISSION_H

#include "store/queues.h"

extern RqGate rq_admission_rules_gate(const RqQueue *queue, TimestampTz now);
extern RqGate rq_admission_gate(const RqQueue *queue);

static inline bool
rq_admission_is_open(const RqQueue *queue, TimestampTz now)
{
	return rq_admission_rules_gate(queue, now).reasons == 0;
}

#endif /* RQ_ADMISSION_H */
