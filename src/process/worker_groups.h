/*
 * worker_groups.h
 *		The launcher's record of each group and its processes.
 */
#ifndef RQ_WORKER_GROUPS_H
#define RQ_WORKER_GROUPS_H

#include "postmaster/bgworker.h"

#include "shared/pool.h"

/* The parts of the pool. */
typedef enum RqPartition
{
	RQ_PARTITION_SHARED,
	RQ_PARTITION_RESERVED,
	RQ_PARTITION_KEEPER,
	RQ_PARTITIONS
} RqPartition;

typedef struct RqWorkerGroup
{
	RqGroupKey id;
	int failures;  /* to start, in a row */
	int64 setback; /* the wait after the last of those */
	TimestampTz retry_at;
	TimestampTz started_at; /* its latest process */

	/* These hold for one pass. */
	int processes;
	bool has_free; /* an idle or starting process */
	bool wanting;  /* another process */
	bool urgent;   /* for work that is due already */
} RqWorkerGroup;

/* The slots of each partition, as counted at the start of a pass. */
typedef struct RqSlotCounts
{
	int occupied[RQ_PARTITIONS];
	int leaving[RQ_PARTITIONS];
} RqSlotCounts;

extern RqSlotCounts rq_slot_counts;

extern BackgroundWorker rq_groups_describe(const char *kind);
extern RqPartition rq_groups_partition(RqGroupKey id);
extern RqWorkerGroup *rq_groups_find(RqGroupKey id);
extern void rq_groups_count_slots(TimestampTz now);
extern void rq_groups_forget_failures(void);
extern bool rq_groups_start_process(RqWorkerGroup *group, TimestampTz now);

#endif /* RQ_WORKER_GROUPS_H */
