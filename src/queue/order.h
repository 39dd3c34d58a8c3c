/*
 * order.h
 *		Running the jobs of an ordering key one at a time, in order.
 */
#ifndef RQ_ORDER_H
#define RQ_ORDER_H

#include "queue/park.h"

/* A transaction that has locked so many keys should not lock many more. */
#define RQ_MAX_ORDERING_LOCKS 256

/* Scans to use for one job after another.  Zero all but the queue. */
typedef struct RqOrder
{
	const RqQueue *queue;
	RqScan *jobs;
	RqScan *leases;
	int64 blocker; /* the job last found ahead of another */
	bool blocker_runs;
	int blocker_lane;
	RqPosition blocker_position;
	TransactionId holder; /* of the job that the last look found changing */
	uint64 blocker_hash;  /* of that one's key */
} RqOrder;

extern bool rq_order_follows(const RqJob *job, const RqJob *claimed);
extern RqJob *rq_order_previous(RqOrder *order, RqJob *job, RqJob **claimed,
								int nclaimed);
extern bool rq_order_is_backed_up(const RqQueue *queue, const RqJob *job);
extern RqTurn rq_order_ask(RqOrder *order, RqJob *job, RqJob **claimed,
						   int nclaimed);
extern void rq_order_park(RqOrder *order, RqJob *job);
extern void rq_order_close(RqOrder *order);
extern void rq_order_unlock(RqJob *job);
extern void rq_order_unlock_excess(RqJob *job);

extern void rq_order_removed(const RqQueue *queue, const RqJob *job);
extern bool rq_order_review(const RqQueue *queue, const text *key);
extern void rq_order_rewind_to_next(const RqQueue *queue, const RqJob *job,
									RqPosition *cursors);

extern RqJob *rq_order_head(const RqQueue *queue, const text *key);
extern bool rq_order_has_later(const RqQueue *queue, const text *key,
							   int64 id);
extern int64 rq_order_blocker(const RqQueue *queue, const RqJob *job);

#endif /* RQ_ORDER_H */
