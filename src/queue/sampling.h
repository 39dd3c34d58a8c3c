/*
 * sampling.h
 *		Recording each minute's figures.
 */
#ifndef RQ_SAMPLING_H
#define RQ_SAMPLING_H

#include "store/queues.h"

extern TimestampTz rq_sampling_record(const RqQueue *queue);
extern TimestampTz rq_sampling_check_backlog(const RqQueue *queue);

#endif /* RQ_SAMPLING_H */
