/*
 * maintenance.h
 *		What has to happen to a queue though nobody asks for a job.
 */
#ifndef RQ_MAINTENANCE_H
#define RQ_MAINTENANCE_H

#include "store/queues.h"

extern TimestampTz rq_maintain_jobs(const RqQueue *queue);
extern TimestampTz rq_maintain_history(const RqQueue *queue);

extern void rq_maintain_for_dispatch(const RqQueue *queue);

#endif /* RQ_MAINTENANCE_H */
