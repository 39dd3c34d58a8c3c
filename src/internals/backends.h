/*
 * backends.h
 *		What the clients' backends are doing at this instant.
 */
#ifndef RQ_BACKENDS_H
#define RQ_BACKENDS_H

extern void rq_backends_count_active(int *runnable, int *waiting_for_wal);

#endif /* RQ_BACKENDS_H */
