/*
 * receive.h
 *		Finding jobs for a pull consumer, and waiting for them.
 */
#ifndef RQ_RECEIVE_H
#define RQ_RECEIVE_H

#include "store/job.h"
#include "store/queues.h"

typedef struct RqReceive
{
	int max_jobs;
	int64 lease;
	int64 wait;

	/*
	 * "open" checks the caller's rights and returns the queue, in use.  It is a
	 * callback so that the locks which it takes can be let go while we sleep.
	 */
	RqQueue *(*open)(void *arg);
	void (*deliver)(const RqJob *job, void *arg);
	void *arg;
} RqReceive;

extern void rq_receive(const RqReceive *receive);

#endif /* RQ_RECEIVE_H */
