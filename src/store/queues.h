/*
 * queues.h
 *		The configuration of queues, cached.
 */
#ifndef RQ_QUEUES_H
#define RQ_QUEUES_H

#include "datatype/timestamp.h"

#include "policy/backoff.h"
#include "shared/limits.h"
#include "store/acl.h"
#include "store/columns.h"

#define RQ_MAX_NAME 128

/* Good until the transaction ends.  An option that is not set is 0 or NULL. */
typedef struct RqQueue
{
	int32 id;
	char *name;
	RqAcl acl;
	bool active;

	RQ_QUEUE_COLUMNS(RQ_SKIP, RQ_FIELD)

	/* These follow from the options. */
	bool retries_any_error;
	RqLimits limits;
	RqLimits tenant_limits;
	bool relaxed;

	TimestampTz paused_until; /* RQ_ALWAYS if not paused */

	RqQueueKey key;
	RqQueueEntry *entry; /* set by rq_queue_use */
	uint32 generation;	 /* the entry's, before this was read */
} RqQueue;

/* How long history is kept, seen or not. */
static inline int64
rq_queue_retention(const RqQueue *queue)
{
	return Max(queue->keep_history, queue->unique_for);
}

extern int64 rq_interval_to_duration(const Interval *interval);

extern RqQueue *rq_queue_by_id(int32 id);
extern RqQueue *rq_queue_by_name(const char *name);
extern List *rq_queue_ids(void);

extern RqQueueKey rq_queue_key(int32 id);
extern RqQueueEntry *rq_queue_attach(int32 id);
extern RqQueue *rq_queue_use(int32 id);
extern RqQueue *rq_queue_try_use(int32 id, bool *busy);

#endif /* RQ_QUEUES_H */
