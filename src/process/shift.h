/*
 * shift.h
 *		One transaction of a worker, on one queue.
 */
#ifndef RQ_SHIFT_H
#define RQ_SHIFT_H

#include "shared/board.h"

typedef struct RqShift
{
	RqEntry *entry;
	RqEntryKey key;
	RqEntry *runner_up; /* another queue that is due, if any */
	int64 min_priority; /* that one's */

	bool blocked; /* it got nowhere, and should not try again at once */
} RqShift;

extern void rq_shift_work(RqShift *shift);

#endif /* RQ_SHIFT_H */
