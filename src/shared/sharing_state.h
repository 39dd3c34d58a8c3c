/*
 * sharing_state.h
 *		What workers have learned about running a queue's jobs together.
 */
#ifndef RQ_SHARING_STATE_H
#define RQ_SHARING_STATE_H

#include "policy/pace.h"
#include "shared/queue_entry.h"

extern RqPace rq_sharing_state_read(RqQueueEntry *entry);
extern RqPace *rq_sharing_state_lock(RqQueueEntry *entry);
extern bool rq_sharing_state_take_turns(RqQueueEntry *entry, TimestampTz until,
										bool only_if_contended);
extern void rq_sharing_state_unlock(RqQueueEntry *entry);

extern int64 rq_sharing_state_time_stuck(RqQueueEntry *entry, int64 obstacle);

#endif /* RQ_SHARING_STATE_H */
