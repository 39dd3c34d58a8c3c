/*
 * job_waiters.h
 *		Sessions that sleep until one job ends.
 */
#ifndef RQ_JOB_WAITERS_H
#define RQ_JOB_WAITERS_H

#include "shared/shmem.h"

/* For rq_job_waiters_wake: all that wait in this database. */
#define RQ_ANY_JOB 0

extern const RqShmemPart rq_job_waiters_shmem;

extern void rq_job_waiters_join(int64 job_id);
extern void rq_job_waiters_expect(void);
extern void rq_job_waiters_leave(void);
extern bool rq_job_waiters_exist(void);
extern bool rq_job_waiters_include(int64 job_id);
extern void rq_job_waiters_wake(int64 job_id);

#endif /* RQ_JOB_WAITERS_H */
