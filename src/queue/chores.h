/*
 * chores.h
 *		What has to happen to a queue though nobody asks for a job.
 */
#ifndef RQ_CHORES_H
#define RQ_CHORES_H

#include "store/queues.h"

extern TimestampTz rq_chores_on_jobs(const RqQueue *queue);
extern TimestampTz rq_chores_prune(const RqQueue *queue);

#endif /* RQ_CHORES_H */
