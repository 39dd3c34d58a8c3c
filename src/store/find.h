/*
 * find.h
 *		Finding the unfinished jobs of a unique key.
 */
#ifndef RQ_FIND_H
#define RQ_FIND_H

#include "nodes/pg_list.h"

#include "store/job.h"

/*
 * What is unique within a queue.  A published message's key belongs to its
 * topic, so it meets neither other topics' keys nor those of enqueued jobs.
 */
typedef struct RqUniqueKey
{
	const text *topic; /* NULL if the job was not published */
	const text *key;   /* NULL if it has none */
} RqUniqueKey;

extern bool rq_keys_equal(const text *a, const text *b);
extern RqUniqueKey rq_job_unique_key(const RqJob *job);

extern List *rq_jobs_with_unique_key(int32 queue_id, const text *key);
extern List *rq_jobs_holding(int32 queue_id, RqUniqueKey unique);

#endif /* RQ_FIND_H */
