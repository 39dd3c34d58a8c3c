/*
 * publish.h
 *		Fanning a message out to the subscribed queues.
 */
#ifndef RQ_PUBLISH_H
#define RQ_PUBLISH_H

#include "queue/enqueue.h"
#include "store/topics.h"

extern int rq_publish(RqProducer *producer, const RqTopic *topic,
					  const RqJobSpec *spec);

#endif /* RQ_PUBLISH_H */
