/*
 * steer.h
 *		What operators do to single jobs.
 *
 * Each function is given the job as it was found a moment ago, and returns
 * false if it has changed since, and must be found again.
 */
#ifndef RQ_STEER_H
#define RQ_STEER_H

#include "store/job.h"
#include "store/queues.h"

typedef struct RqSteering
{
	const char *reason;
	TimestampTz run_at; /* RQ_NEVER to leave it */
	int priority;		/* -1 to leave it */
	Jsonb *payload;
	bool spare_dead;  /* treat a dead job as if it did not exist */
	bool took_effect; /* at once, for a cancel; at all, for an abort */
} RqSteering;

typedef bool (*RqSteer)(const RqQueue *queue, RqJob *job,
						RqSteering *steering);

extern bool rq_steer_cancel(const RqQueue *queue, RqJob *job,
							RqSteering *steering);
extern bool rq_steer_abort(const RqQueue *queue, RqJob *job,
						   RqSteering *steering);
extern bool rq_steer_pause(const RqQueue *queue, RqJob *job,
						   RqSteering *steering);
extern bool rq_steer_resume(const RqQueue *queue, RqJob *job,
							RqSteering *steering);
extern bool rq_steer_reschedule(const RqQueue *queue, RqJob *job,
								RqSteering *steering);
extern bool rq_steer_redrive(const RqQueue *queue, RqJob *job,
							 RqSteering *steering);

extern bool rq_steer_take(const RqQueue *queue, RqJob *job);
extern void rq_steer_refuse(int64 job_id, const char *state, const char *hint);

#endif /* RQ_STEER_H */
