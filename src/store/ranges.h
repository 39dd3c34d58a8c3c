/*
 * ranges.h
 *		Ranges of indexes, read in the order of a search.
 */
#ifndef RQ_RANGES_H
#define RQ_RANGES_H

#include "store/history.h"

/* Part of one queue's jobs, by time.  The index is one of those below. */
typedef struct RqRange
{
	RqIndex index;
	int32 queue_id;
	int part;		 /* a lane, or in RQ_JOB_BY_TIMER a state */
	TimestampTz low; /* both included */
	TimestampTz high;
	RqPosition next; /* no job that is left in it comes before this */
} RqRange;

/* Reads any number of ranges by turns, with one scan of each index. */
typedef struct RqRangeReader
{
	Snapshot snapshot;
	ScanDirection direction;
	int64 tenant; /* for RQ_JOB_BY_TENANT */
	MemoryContext context;
	RqScan *scans[RQ_INDEXES];
	const RqRange *current[RQ_INDEXES]; /* at whose next entry each is */
} RqRangeReader;

/* Does one position come before another, in the order of the search? */
static inline bool
rq_range_precedes(const RqRangeReader *reader, RqPosition a, RqPosition b)
{
	return ScanDirectionIsForward(reader->direction)
			   ? rq_position_precedes(a, b)
			   : rq_position_precedes(b, a);
}

/* The position before those of all jobs of that time. */
static inline RqPosition
rq_range_start_of(const RqRangeReader *reader, TimestampTz at)
{
	return (RqPosition){
		at, ScanDirectionIsForward(reader->direction) ? 0 : PG_INT64_MAX};
}

extern RqScan *rq_range_scan(RqRangeReader *reader, RqIndex index);
extern bool rq_range_find_lane(RqRangeReader *reader, RqRange *range,
							   int last);
extern bool rq_range_start(RqRangeReader *reader, RqRange *range,
						   RqPosition from);
extern RqScan *rq_range_entry(RqRangeReader *reader, RqRange *range);
extern bool rq_range_step(RqRangeReader *reader, RqRange *range);
extern void rq_range_reader_end(RqRangeReader *reader);

#endif /* RQ_RANGES_H */
