/*
 * schedules.h
 *		The definitions of schedules.
 */
#ifndef RQ_SCHEDULES_H
#define RQ_SCHEDULES_H

#include "utils/jsonb.h"

#include "policy/ticks.h"

typedef struct RqSchedule
{
	char *name;
	int32 queue_id;
	char *cron;
	char *time_zone;
	RqCatchUp catch_up;
	Oid run_as;
	Jsonb *payload;	 /* NULL if none was given */
	Jsonb *options;	 /* NULL if its command of format 1 could not be read */
	Jsonb *settings; /* that its jobs carry, or NULL */
} RqSchedule;

extern RqSchedule *rq_schedules_find(const char *name);
extern RqSchedule *rq_schedules_lock(const char *name);
extern bool rq_schedules_equal(const RqSchedule *a, const RqSchedule *b);

extern bool rq_schedules_add(const RqSchedule *schedule);
extern void rq_schedules_replace(const RqSchedule *schedule);
extern void rq_schedules_remove(const char *name);
extern void rq_schedules_remove_of_queue(int32 queue_id);
extern void rq_schedules_reassign(Oid role, Oid heir);
extern void rq_schedules_convert(void);

#endif /* RQ_SCHEDULES_H */
