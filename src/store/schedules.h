/*
 * schedules.h
 *		Recurring jobs, kept both here and in pg_cron.
 */
#ifndef RQ_SCHEDULES_H
#define RQ_SCHEDULES_H

extern bool rq_schedules_have_cron(void);

extern int32 rq_schedules_queue_of(const char *name);
extern void rq_schedules_add(const char *name, int32 queue_id,
							 const char *cron, const char *command);
extern void rq_schedules_remove(const char *name);
extern void rq_schedules_remove_of_queue(int32 queue_id);
extern void rq_schedules_reassign(Oid role, Oid heir);
extern void rq_schedules_remove_all_from_cron(void *unused);

#endif /* RQ_SCHEDULES_H */
