/*
 * search_state.h
 *		What search.c shares with search_plan.c.
 */
#ifndef RQ_SEARCH_STATE_H
#define RQ_SEARCH_STATE_H

#include "lib/pairingheap.h"

#include "store/ranges.h"
#include "store/search.h"

struct RqSearch
{
	const RqSelection *selection;
	RqRangeReader reader;
	RqIndex lane_index;
	TimestampTz now;
	List *worker_jobs;
	pairingheap *heap;

	RqPosition start;
	RqPosition position; /* all up to here has been looked at */
	int64 gathered;
	int64 work;
	int64 deadline;

	struct RqSearchBatch
		*batch; /* that is being read, or of the job last returned */
	MemoryContext
		scratch; /* for one job's tests, and for the caller's use of it */
	MemoryContext caller;
};

static inline bool
rq_search_wants(const RqSearch *search, uint32 statuses)
{
	return (search->selection->statuses & statuses) != 0;
}

extern bool rq_search_gather(RqSearch *search, RqScan *scan, int32 queue_id);
extern void rq_search_add_range(RqSearch *search, RqRange range);
extern void rq_search_add_claimable_lanes(RqSearch *search, int32 queue_id,
										  TimestampTz low, TimestampTz high);

#endif /* RQ_SEARCH_STATE_H */
