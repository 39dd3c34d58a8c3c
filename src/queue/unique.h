/*
 * unique.h
 *		One job at a time for each unique key.
 */
#ifndef RQ_UNIQUE_H
#define RQ_UNIQUE_H

#include "queue/unique_wait.h"
#include "store/find.h"

/* What a producer finds of a key. */
typedef struct RqKeyHolders
{
	RqJob *waiting; /* the newest that nobody holds, or NULL */
	RqJob *running; /* the newest that is leased or held, or NULL */
	int64 stand_in; /* the id of one that will do a new job's work, or 0 */
	bool own;		/* the caller is itself running one */
} RqKeyHolders;

extern TransactionId rq_unique_try_lock(const RqQueue *queue,
										RqUniqueKey unique, bool replacing,
										RqKeyHolders *holders);
extern void rq_unique_unlock(const RqQueue *queue, RqUniqueKey unique);
extern int64 rq_unique_done_since(const RqQueue *queue, RqUniqueKey unique,
								  TimestampTz since);

extern bool rq_unique_admit(const RqQueue *queue, RqJob *job, RqJob **claimed,
							int nclaimed);

#endif /* RQ_UNIQUE_H */
