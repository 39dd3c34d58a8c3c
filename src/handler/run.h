/*
 * run.h
 *		Running a handler so that it can be undone.
 */
#ifndef RQ_RUN_H
#define RQ_RUN_H

#include <signal.h>

#include "handler/call.h"
#include "handler/constraints.h"
#include "handler/failure.h"
#include "policy/exec_mode.h"

/* Why a run is being stopped. */
typedef enum RqStop
{
	RQ_NOT_STOPPED,
	RQ_STOP_TIMEOUT,
	RQ_STOP_ABORT,

	/* The rest are evictions, which cost no attempt. */
	RQ_STOP_PREEMPTED, /* its queue or database is about to be dropped */
	RQ_STOP_SLOW,
	RQ_STOP_LOCK_WAIT,

	/* With these two it steps aside by itself. */
	RQ_STOP_UNSAFE, /* it was about to do what a tentative call must not */
	RQ_STOP_PEEKED	/* it looked for jobs whose rows claiming has deleted */
} RqStop;

typedef enum RqEnding
{
	RQ_KEPT,
	RQ_FAILED,
	RQ_EVICTED
} RqEnding;

/* One subtransaction, and the calls of a handler in it. */
typedef struct RqRun
{
	/* The caller sets these, and zeroes the rest. */
	const RqQueue *queue;
	RqHandler *handler;
	RqExecMode mode;
	const RqConstraintModes *constraints; /* for dispatch to check */
	int uncharged_attempts;				  /* that try_now has made already */
	RqJob **jobs;
	int njobs;
	Jsonb **results;
	RqJob **hidden; /* the claimed jobs whose rows are deleted already */
	int nhidden;

	/* The jobs of the current call, and afterwards of the last. */
	volatile int first;
	volatile int count;

	bool ends_transaction; /* no more jobs should run in it */
	bool did_unsafe;	   /* something that is not known to be safe */
	int64 snooze;		   /* asked for by the last call, or RQ_NO_DELAY */
	struct RqStep *step;   /* likewise, or NULL: see step.c */
	bool has_verdict;	   /* give_up or retry_in has set "failure" */
	RqFailure failure;

	MemoryContext context; /* the caller's */
	MemoryContext scratch; /* a call's */

	/* These belong to interrupt.c. */
	struct RqRun *outer;
	TimestampTz deadline;
	volatile TimestampTz cancelled_at; /* most recently */
	volatile int64 ignored_for;
	volatile sig_atomic_t stop;
	volatile int64 aborted_job;
} RqRun;

extern RqEnding rq_run(RqRun *run);
extern int rq_run_spare_subxids(void);

extern RqRun *rq_run_current(const char *function);
extern text *rq_run_tenant(void);
extern void rq_run_verdict(RqRun *run, RqFailure failure);
extern RqJob *rq_run_single_job(RqRun *run);
extern void rq_run_before_unsafe(void);
extern void rq_run_before_setting(void);
extern void rq_run_check_settings(void);
extern void rq_run_peek(int32 queue_id, const text *unique_key);
extern RqJob *rq_run_hidden_job(int64 job_id);
extern void rq_run_peek_job(int64 job_id);
extern bool rq_run_is_under_way(int32 queue_id);
extern bool rq_run_is_calling(int64 job_id);
extern int rq_run_hidden_count(int32 queue_id);

#endif /* RQ_RUN_H */
