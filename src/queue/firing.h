/*
 * firing.h
 *		Making jobs of schedules' ticks.
 */
#ifndef RQ_FIRING_H
#define RQ_FIRING_H

#include "queue/enqueue.h"
#include "queue/schedule.h"

/*
 * Reads a schedule's payload and options as enqueue reads its arguments, and so
 * belongs to the interface.  It is set when the library is loaded.
 */
typedef RqIfExists (*RqScheduleReader)(const RqSchedule *schedule,
									   RqJobSpec *spec);
extern RqScheduleReader rq_schedule_reader;

extern TimestampTz rq_fire_due(const RqQueue *queue);
extern void rq_fire_by_hand(const RqQueue *queue, const RqSchedule *schedule,
							RqScheduleState *state);

#endif /* RQ_FIRING_H */
