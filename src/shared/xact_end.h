/*
 * xact_end.h
 *		Bringing shared memory up to date when a transaction ends.
 */
#ifndef RQ_XACT_END_H
#define RQ_XACT_END_H

extern void rq_xact_install(void);

#endif /* RQ_XACT_END_H */
