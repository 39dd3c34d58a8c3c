/*
 * execute.h
 *		Running claimed jobs, and settling each.
 */
#ifndef RQ_EXECUTE_H
#define RQ_EXECUTE_H

#include "handler/run.h"

/* A transaction's work on one queue. */
typedef struct RqExecution
{
	/* The caller sets these, and zeroes the rest. */
	const RqQueue *queue;
	RqHandler *handler; /* which must have been found */
	RqExecMode mode;
	const RqConstraintModes *constraints;
	int uncharged_attempts; /* that try_now has made already */

	int kept_runs;
	int attempts;	 /* jobs that have had one */
	bool over;		 /* the transaction should run no more */
	bool did_unsafe; /* so a worker must clean its session afterwards */

	/* What became of the last job to be done, and of the last to fail. */
	bool done;
	Jsonb *result;
	bool failed;
	RqFailure failure;
} RqExecution;

extern void rq_execute(RqExecution *execution, RqJob **jobs, int njobs);

#endif /* RQ_EXECUTE_H */
