/*
 * receive.h
 *		Finding jobs for a pull consumer, and waiting for them.
 */
#ifndef RQ_RECEIVE_H
#define RQ_RECEIVE_H

#include "store/job.h"
#include "store/queues.h"

/* One of the queues that a consumer asks for. */
typedef struct RqSource
{
	const char *name;
	int max_jobs;
	int64 lease;
	const RqQueue *queue; /* in use, or NULL if it is to be passed over */
} RqSource;

typedef struct RqReceive
{
	RqSource *sources; /* with distinct names */
	int nsources;
	int max_jobs;
	int64 wait;
	const text *consumer; /* or NULL */

	/*
	 * "open" checks the caller's rights, sets the queue of each source, and
	 * returns how many it has found.  It is a callback so that the locks which it
	 * takes can be let go while we sleep.
	 */
	int (*open)(const struct RqReceive *receive, bool first_look);
	void (*deliver)(const RqQueue *queue, const RqJob *job, void *arg);
	void *arg;
} RqReceive;

extern void rq_receive(const RqReceive *receive);

#endif /* RQ_RECEIVE_H */
