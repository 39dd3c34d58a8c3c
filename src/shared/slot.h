/*
 * slot.h
 *		A worker's or keeper's own slot in the pool.
 */
#ifndef RQ_SLOT_H
#define RQ_SLOT_H

#include "shared/pool.h"

extern bool rq_slot_take(int number, uint32 generation);
extern void rq_slot_leave(void);
extern RqGroupKey rq_slot_group(void);

extern void rq_slot_set_state(RqSlotState state, TimestampTz since);
extern bool rq_slot_announce_wake_time(TimestampTz at);
extern void rq_slot_report(RqReport report);
extern void rq_slot_report_probed(void);
extern void rq_slot_publish_jobs(const RqWorkerJobs *jobs);
extern bool rq_slot_should_leave(void);

/* These two, and rq_slot_group, may be called in a signal handler. */
extern int64 rq_slot_job_to_abort(void);
extern bool rq_slot_is_preempted(void);

#endif /* RQ_SLOT_H */
