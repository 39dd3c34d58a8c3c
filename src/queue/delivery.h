/*
 * delivery.h
 *		Telling endpoints how their deliveries have fared.
 */
#ifndef RQ_DELIVERY_H
#define RQ_DELIVERY_H

#include "store/job.h"
#include "store/queues.h"

extern void rq_delivery_note_successes(const RqQueue *queue, RqJob **jobs,
									   int njobs);
extern void rq_delivery_note_failure(const RqQueue *queue, const text *tenant,
									 int64 version, const char *code);

#endif /* RQ_DELIVERY_H */
