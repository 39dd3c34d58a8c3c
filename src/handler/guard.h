/*
 * guard.h
 *		Doing something whose failure must not fail the caller.
 */
#ifndef RQ_GUARD_H
#define RQ_GUARD_H

extern ErrorData *rq_guard_all(void (*function)(void *arg), void *arg);
extern ErrorData *rq_guard(void (*function)(void *arg), void *arg);

#endif /* RQ_GUARD_H */
