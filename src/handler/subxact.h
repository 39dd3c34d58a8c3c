/*
 * subxact.h
 *		Doing something whose failure must not fail the caller.
 */
#ifndef RQ_SUBXACT_H
#define RQ_SUBXACT_H

extern ErrorData *rq_subxact_try_all(void (*function)(void *arg), void *arg);
extern ErrorData *rq_subxact_try(void (*function)(void *arg), void *arg);
extern void rq_subxact_look(void (*function)(void *arg), void *arg);

#endif /* RQ_SUBXACT_H */
