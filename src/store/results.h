/*
 * results.h
 *		Results that many finished jobs share.
 */
#ifndef RQ_RESULTS_H
#define RQ_RESULTS_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"
#include "utils/snapshot.h"

typedef struct RqResultKey
{
	int32 queue_id;
	TimestampTz finished_at;
	int64 id; /* that of the first job it was stored for */
} RqResultKey;

extern void rq_results_add(RqResultKey key, const Jsonb *value);
extern Jsonb *rq_results_find(RqResultKey key, Snapshot snapshot);
extern void rq_results_remove_unused(int32 queue_id, TimestampTz since,
									 TimestampTz until);

#endif /* RQ_RESULTS_H */
