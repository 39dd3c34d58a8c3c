/*
 * transition.h
 *		The steps that every change of a job's state is made of.
 */
#ifndef RQ_TRANSITION_H
#define RQ_TRANSITION_H

#include "policy/exec_mode.h"
#include "policy/meter.h"
#include "store/events.h"
#include "store/queues.h"

/* Either may be RQ_NEVER, for the present. */
typedef struct RqClock
{
	TimestampTz as_of;	 /* what the queue takes the time to be */
	TimestampTz horizon; /* what this transaction claims up to */
} RqClock;

#define RQ_REAL_CLOCK ((RqClock){RQ_NEVER, RQ_NEVER})

extern RqClock rq_clock;
extern TimestampTz rq_now(void);

extern bool rq_take(const RqQueue *queue, RqJob *job);
extern bool rq_take_to_run(const RqQueue *queue, RqJob *job, RqExecMode mode);
extern void rq_stage(const RqQueue *queue, RqJob *job, RqState state,
					 TimestampTz claim_at);
extern void rq_stage_waiting(const RqQueue *queue, RqJob *job,
							 TimestampTz earliest);
extern void rq_put(const RqQueue *queue, RqJob *job, RqState state,
				   TimestampTz claim_at);
extern void rq_put_waiting(const RqQueue *queue, RqJob *job,
						   TimestampTz earliest);
extern void rq_put_back(const RqQueue *queue, RqJob *job);
extern void rq_defer(const RqQueue *queue, RqJob *job);

extern void rq_refund_start(const RqQueue *queue, const RqJob *job);
extern void rq_count(const RqQueue *queue, RqTotal total, int64 count);
extern void rq_log(const RqQueue *queue, const RqJob *job, const char *event,
				   const char *message);
extern void rq_log_for_queue(const RqQueue *queue, const RqEvent *event);
extern void rq_log_action(const RqQueue *queue, const RqJob *job,
						  const char *event, const char *reason,
						  const char *detail);
extern void rq_log_actions(const RqQueue *queue, RqJob **jobs, int njobs,
						   const char *event, const char *reason);

#endif /* RQ_TRANSITION_H */
