/*
 * receiver.h
 *		Leasing jobs for all the routes on one database.
 */
#ifndef RECEIVER_H
#define RECEIVER_H

#include "job.h"

typedef struct Intake Intake;

/*
 * How a route is given jobs.  A receiver calls these with its lock held, so
 * they must not wait or call rq_receiver_wake.
 */
typedef struct IntakeCalls
{
	/* How many more jobs the route would take.  Only "accept" lowers that. */
	int (*room)(void *argument);

	/* Takes jobs; unless they are "sendable", only to release them. */
	void (*accept)(void *argument, Job **jobs, int count, bool sendable);

	/* Learns that the relay is stopping, and that no more jobs will come. */
	void (*end)(void *argument);
} IntakeCalls;

extern Intake *rq_receiver_add(const Route *route, const IntakeCalls *calls,
							   void *argument);
extern void rq_receivers_start(void);
extern void rq_receiver_wake(Intake *intake);

#endif /* RECEIVER_H */
