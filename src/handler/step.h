/*
 * step.h
 *		What a handler has asked to be done with its job when it returns.
 */
#ifndef RQ_STEP_H
#define RQ_STEP_H

#include "handler/run.h"

/* What a job is suspended until: whichever comes first. */
typedef struct RqSuspension
{
	bool for_jobs;	   /* those that it has edges to */
	text *signal_name; /* or NULL */
	int64 timeout;	   /* or RQ_NO_DELAY */
} RqSuspension;

typedef struct RqStep
{
	Jsonb *checkpoint; /* NULL to leave it */
	bool suspends;
	RqSuspension suspension;

	int level; /* of the subtransaction that asked */
	struct RqStep *outer;
} RqStep;

extern void rq_step_checkpoint(RqRun *run, const Jsonb *value);
extern void rq_step_suspend(RqRun *run, RqSuspension suspension);

#endif /* RQ_STEP_H */
