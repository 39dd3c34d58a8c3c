/*
 * enqueue.h
 *		Adding jobs.
 */
#ifndef RQ_ENQUEUE_H
#define RQ_ENQUEUE_H

#include "queue/producer.h"
#include "store/queues.h"

extern int64 rq_enqueue(RqProducer *producer, const RqQueue *queue,
						const RqJobSpec *spec);
extern int64 rq_enqueue_capacity(const RqQueue *queue);
extern void rq_enqueue_check_backlog(const RqQueue *queue, int adding);

#endif /* RQ_ENQUEUE_H */
