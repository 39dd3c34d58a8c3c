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
	RqHandler *handler;
	RqVenue venue;
	const RqConstraintModes *constraints;

	int runs;	  /* whose effects have been kept */
	int attempts; /* jobs that have had one */
	bool over;	  /* the transaction should run no more */
} RqExecution;

extern RqPace rq_execute_pace(const RqQueue *queue);
extern void rq_execute_note_multixacts(const RqExecution *execution,
									   TimestampTz began, bool made);
extern void rq_execute(RqExecution *execution, RqJob **jobs, int njobs);

#endif /* RQ_EXECUTE_H */
