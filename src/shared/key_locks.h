/*
 * key_locks.h
 *		Locks on the ordering keys whose jobs are running.
 */
#ifndef RQ_KEY_LOCKS_H
#define RQ_KEY_LOCKS_H

#include "storage/lock.h"

#include "shared/shmem.h"

extern const RqShmemPart rq_key_locks_shmem;

extern LockAcquireResult rq_key_try_lock(uint64 hash);
extern void rq_key_unlock(uint64 hash);
extern int rq_key_locks_held(void);

#endif /* RQ_KEY_LOCKS_H */
