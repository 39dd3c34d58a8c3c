/*
 * backends.h
 *		What the server's other processes are doing at this instant.
 */
#ifndef RQ_BACKENDS_H
#define RQ_BACKENDS_H

extern void rq_backends_count_active(int *runnable, int *waiting_for_wal);
extern int rq_backends_count_resident_workers(void);

#endif /* RQ_BACKENDS_H */
