/*
 * queue_locks.h
 *		Keeping a queue from being dropped while it is in use.
 */
#ifndef RQ_QUEUE_LOCKS_H
#define RQ_QUEUE_LOCKS_H

extern bool rq_queue_lock_to_use(int32 id, bool wait);
extern void rq_queue_unlock_use(int32 id);
extern void rq_queue_lock_to_drop(int32 id);
extern bool rq_queue_try_lock_to_drop(int32 id);

#endif /* RQ_QUEUE_LOCKS_H */
