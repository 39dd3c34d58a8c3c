/*
 * interrupt.h
 *		Stopping a handler from outside.
 */
#ifndef RQ_INTERRUPT_H
#define RQ_INTERRUPT_H

#include "handler/run.h"

extern void rq_interrupt_install_handlers(void);
extern void rq_interrupt_sharing(bool on);
extern bool rq_interrupt_overdue(void);

extern void rq_interrupt_begin(RqRun *run);
extern void rq_interrupt_note_call(RqRun *run);
extern void rq_interrupt_stop(RqRun *run, RqStop why);
extern void rq_interrupt_end(RqRun *run);
extern RqRun *rq_interrupt_innermost(void);

#endif /* RQ_INTERRUPT_H */
