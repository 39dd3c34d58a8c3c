/*
 * wake.h
 *		Waking another process, but not in the middle of our commit.
 */
#ifndef RQ_WAKE_H
#define RQ_WAKE_H

#include "storage/latch.h"

extern void rq_wake(Latch *latch);
extern void rq_wake_after_commit(void);
extern void rq_wake_install(void);

#endif /* RQ_WAKE_H */
