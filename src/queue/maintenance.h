/*
 * maintenance.h
 *		What has to happen to a queue though nobody asks for a job.
 */
#ifndef RQ_MAINTENANCE_H
#define RQ_MAINTENANCE_H

#include "shared/timers.h"
#include "store/queues.h"

extern void rq_maintain_for_keeper(const RqQueue *queue, RqTimers *timers);
extern bool rq_maintain_database_is_due(void);
extern void rq_maintain_database(void);

extern void rq_maintain_for_dispatch(const RqQueue *queue);
extern TimestampTz rq_maintain_before_receive(const RqQueue *queue,
											  bool will_wait);
extern void rq_maintain_after_receive(const RqQueue *queue);

#endif /* RQ_MAINTENANCE_H */
