/*
 * successors.h
 *		Telling those who wait for a job that it has ended.
 */
#ifndef RQ_SUCCESSORS_H
#define RQ_SUCCESSORS_H

#include "queue/wake.h"

extern List *rq_successors_tell(RqJob **jobs, int njobs, RqEnd end,
								Jsonb **results);
extern void rq_successors_hold_again(RqJob **jobs, int njobs);

#endif /* RQ_SUCCESSORS_H */
