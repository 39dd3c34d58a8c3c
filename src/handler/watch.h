/*
 * watch.h
 *		Stopping a handler from outside.
 */
#ifndef RQ_WATCH_H
#define RQ_WATCH_H

#include "handler/run.h"

extern void rq_watch_adopt_slot(int slot_number);
extern void rq_watch_sharing(bool on);
extern bool rq_watch_overdue(void);

extern void rq_watch_begin(RqRun *run);
extern void rq_watch_call(RqRun *run);
extern void rq_watch_stop(RqRun *run, RqStop why);
extern void rq_watch_end(RqRun *run);
extern RqRun *rq_watch_innermost(void);

#endif /* RQ_WATCH_H */
