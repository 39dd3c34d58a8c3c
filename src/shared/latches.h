/*
 * latches.h
 *		Waking another process, but not in the middle of our commit.
 */
#ifndef RQ_LATCHES_H
#define RQ_LATCHES_H

#include "storage/latch.h"

extern void rq_latch_set(Latch *latch);
extern void rq_latches_hold_back(void);
extern void rq_latches_install(void);

#endif /* RQ_LATCHES_H */
