/*
 * schedule.h
 *		What a schedule's definition implies for its state.
 */
#ifndef RQ_SCHEDULE_H
#define RQ_SCHEDULE_H

#include "queue/timing.h"
#include "store/queues.h"
#include "store/schedule_state.h"
#include "store/schedules.h"

/* A tick that is later than this has been missed. */
#define RQ_MAX_LATENESS RQ_MINUTE

extern const char *rq_schedule_timing(const RqSchedule *schedule,
									  RqTiming *timing);
extern const char *rq_schedule_check_job(const RqQueue *queue,
										 const RqSchedule *schedule);
extern const char *rq_schedule_problem(const RqQueue *queue,
									   const RqScheduleState *state,
									   bool mine);

extern void rq_schedule_log_skipped(const RqQueue *queue, const char *name,
									TimestampTz first, TimestampTz last,
									const char *reason);
extern void rq_schedule_skip_to(const RqQueue *queue, const RqTiming *timing,
								RqScheduleState *state, TimestampTz now,
								const char *reason);
extern void rq_schedule_restart(const RqQueue *queue, const RqSchedule *old,
								const RqSchedule *schedule,
								RqScheduleState *state);
extern void rq_schedule_put(const RqQueue *queue,
							const RqScheduleState *state);
extern TimestampTz rq_schedule_note_start(const RqQueue *queue);

#endif /* RQ_SCHEDULE_H */
