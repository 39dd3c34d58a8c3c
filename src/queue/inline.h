/*
 * inline.h
 *		Running jobs in the caller's own transaction.
 */
#ifndef RQ_INLINE_H
#define RQ_INLINE_H

#include "queue/enqueue.h"

typedef struct RqTry
{
	int attempts;
	const RqBackoff *backoff; /* NULL for no wait */

	/* The outcome. */
	bool done;
	Jsonb *result;
	int64 job_id;	   /* if not done */
	const char *error; /* of the last attempt, if any was made */
} RqTry;

extern int rq_inline_dispatch(List *queue_ids, int max_jobs,
							  TimestampTz as_of);
extern void rq_inline_try(const RqQueue *queue, RqProducer *producer,
						  const RqJobSpec *spec, RqTry *try);

#endif /* RQ_INLINE_H */
