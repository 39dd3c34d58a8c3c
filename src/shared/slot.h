/*
 * slot.h
 *		A worker's or keeper's own slot in the pool.
 */
#ifndef RQ_SLOT_H
#define RQ_SLOT_H

#include "shared/pool.h"

extern RqSlot *rq_my_slot;

extern RqGroupKey rq_slot_group(void);
extern void rq_slot_publish_jobs(const RqWorkerJobs *jobs);
extern int64 rq_slot_job_to_abort(void);
extern bool rq_slot_is_preempted(void);

#endif /* RQ_SLOT_H */
