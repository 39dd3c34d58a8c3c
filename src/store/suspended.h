/*
 * suspended.h
 *		Finding the suspended jobs whose time has passed.
 */
#ifndef RQ_SUSPENDED_H
#define RQ_SUSPENDED_H

#include "nodes/pg_list.h"

#include "store/job.h"

extern List *rq_suspended_overdue(int32 queue_id, TimestampTz now, int most,
								  TimestampTz *next);

#endif /* RQ_SUSPENDED_H */
