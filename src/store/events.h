/*
 * events.h
 *		The log of failures and operator actions.
 */
#ifndef RQ_EVENTS_H
#define RQ_EVENTS_H

#include "store/job.h"

/* Any of the strings but the first may be NULL. */
typedef struct RqEvent
{
	const char *event;
	const char *sqlstate;
	const char *message;
	const char *detail;
	const char *context;
	const char *actor;
	const text *tenant; /* of an event that has no job */
	RqAttempt attempt;	/* that it is the end of, if any */
} RqEvent;

extern void rq_events_add(int32 queue_id, const RqJob *job, TimestampTz at,
						  const RqEvent *event);
extern void rq_events_add_many(int32 queue_id, RqJob **jobs, int njobs,
							   TimestampTz at, const RqEvent *event);
extern char *rq_events_last_sqlstate(const RqJob *job);
extern char *rq_events_last_message(int64 job_id, const char *event);
extern void rq_events_delete(RqJob **jobs, int njobs);

#endif /* RQ_EVENTS_H */
