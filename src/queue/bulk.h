/*
 * bulk.h
 *		What operators do to many jobs at once.
 */
#ifndef RQ_BULK_H
#define RQ_BULK_H

#include "queue/steer.h"
#include "store/selection.h"

/* The selected jobs of one queue, and what the actions need to know. */
typedef struct RqBulk
{
	const RqQueue *queue;
	RqSelection selection;
	const char *reason;
	int64 spread;		   /* to redrive or retry */
	const RqQueue *target; /* to replay */
	Jsonb *payload;		   /* the same; NULL for each job's own */
	int64 last_id;		   /* set by a replay, to that of its last new job */
	RqSteer steer;
} RqBulk;

/* Each returns the number of jobs. */
extern int64 rq_bulk_redrive(RqBulk *bulk);
extern int64 rq_bulk_retry(RqBulk *bulk);
extern int64 rq_bulk_replay(RqBulk *bulk);
extern int64 rq_bulk_purge(RqBulk *bulk);
extern int64 rq_bulk_steer(RqBulk *bulk);

#endif /* RQ_BULK_H */
