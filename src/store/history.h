/*
 * history.h
 *		Finished jobs.
 */
#ifndef RQ_HISTORY_H
#define RQ_HISTORY_H

#include "store/job.h"

/* The ids in a pack lie less than this far apart. */
#define RQ_PACK_WINDOW 256

/* Jobs of one queue that finished together. */
typedef struct RqPack
{
	int32 queue_id;
	RqOutcome outcome;
	TimestampTz finished_at;
	int njobs;
	RqJob **jobs;

	/*
	 * NULL if there are none.  Neighbours with the same pointer share one stored
	 * copy.  A result that was read from history may still be toasted.
	 */
	Jsonb **results;
	int64 result_id; /* set on reading, if they share a row of "result" */
} RqPack;

typedef bool (*RqPackFilter)(const RqPack *pack, int job, void *arg);

extern void rq_history_add(const RqPack *finished, bool index_unique_keys);
extern void rq_history_forget(RqJob **jobs, int njobs);

extern RqOutcome rq_history_outcome(const RqScan *scan);
extern void rq_history_read(const RqScan *scan, RqPack *pack);
extern void rq_history_seek(RqScan *scan, int64 job_id);
extern bool rq_history_find(int64 job_id, RqPack *pack);
extern int64 rq_history_unique_holder(int32 queue_id, const text *topic,
									  const text *unique_key,
									  TimestampTz since);

/* in prune.c */
extern TimestampTz rq_history_oldest(int32 queue_id, TimestampTz since);
extern int64 rq_history_remove(int32 queue_id, TimestampTz since,
							   TimestampTz until, int64 max_jobs,
							   RqPackFilter filter, void *arg);

#endif /* RQ_HISTORY_H */
