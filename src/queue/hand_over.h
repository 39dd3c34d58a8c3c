/*
 * hand_over.h
 *		Passing a job's waiters and signals to the job that takes its work over.
 */
#ifndef RQ_HAND_OVER_H
#define RQ_HAND_OVER_H

#include "store/job.h"

extern void rq_hand_over(RqJob *job, int64 heir_id);
extern void rq_hand_over_in_place(RqJob *job);

#endif /* RQ_HAND_OVER_H */
