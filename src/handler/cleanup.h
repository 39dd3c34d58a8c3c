/*
 * cleanup.h
 *		Keeping what one job leaves in a worker's session from the next.
 */
#ifndef RQ_CLEANUP_H
#define RQ_CLEANUP_H

extern void rq_cleanup_after_call(void);
extern void rq_cleanup_session(void);

#endif /* RQ_CLEANUP_H */
