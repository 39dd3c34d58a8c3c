/*
 * scan.h
 *		Index scans that can tell who is doing what to each row.
 */
#ifndef RQ_SCAN_H
#define RQ_SCAN_H

#include "access/genam.h"
#include "access/stratnum.h"
#include "executor/tuptable.h"
#include "utils/snapshot.h"

#include "internals/visibility.h"
#include "policy/states.h"
#include "shared/floors.h"
#include "store/catalog.h"

#define RQ_SCAN_MAX_KEYS 4

typedef struct RqScan
{
	/* The current row. */
	HeapTuple tuple;
	RqTupleStatus tuple_status;
	TransactionId holder; /* who is inserting, locking or deleting it */
	bool mine;			  /* inserted by this transaction */

	/* The caller may set these. */
	bool show_gone; /* also return rows that are gone or self-deleted */
	ScanDirection direction; /* not of a scan from a floor */

	RqIndex which;
	Relation heap;
	Relation index;
	IndexScanDesc desc;
	TupleTableSlot *slot;
	Snapshot snapshot;
	bool all_rows;
	SnapshotData nonvacuumable;
	MemoryContext context;

	bool started;
	bool exhausted;
	int nkeys;
	ScanKeyData keys[RQ_SCAN_MAX_KEYS];
	ScanKeyData row_keys[2];

	/* Set by rq_scan_from_floor; the scan raises the floor when it ends. */
	bool floored;
	RqFloorScan floor_scan;
	int64 floor;
	int64 own_floor;
	int64 last_position;
	int64 ceiling;
} RqScan;

extern void rq_scan_open(RqScan *scan, RqIndex index);
extern void rq_scan_open_as_of(RqScan *scan, RqIndex index, Snapshot snapshot);
extern void rq_scan_open_visible(RqScan *scan, RqIndex index,
								 Snapshot snapshot);
extern void rq_scan_where(RqScan *scan, int column, StrategyNumber strategy,
						  Datum value);
extern void rq_scan_onward(RqScan *scan, int column, RqPosition position,
						   ScanDirection direction);
extern bool rq_scan_next(RqScan *scan);
extern bool rq_scan_next_within(RqScan *scan, int64 *allowance);
extern bool rq_scan_skip_entry(RqScan *scan);
extern bool rq_scan_next_entry(RqScan *scan, ScanDirection direction,
							   int64 *value);
extern Datum rq_scan_entry_column(const RqScan *scan, int column);
extern bool rq_scan_entry_row(RqScan *scan);
extern Datum rq_scan_column(const RqScan *scan, int attnum, bool *isnull);
extern bool rq_scan_row_is_new(const RqScan *scan, Snapshot snapshot);
extern void rq_scan_reset(RqScan *scan);
extern void rq_scan_refresh(RqScan *scan);
extern void rq_scan_close(RqScan *scan);

static inline void
rq_scan_equal(RqScan *scan, int column, Datum value)
{
	rq_scan_where(scan, column, BTEqualStrategyNumber, value);
}

static inline void
rq_scan_between(RqScan *scan, int column, int64 low, int64 high)
{
	rq_scan_where(scan, column, BTGreaterEqualStrategyNumber,
				  Int64GetDatum(low));
	rq_scan_where(scan, column, BTLessEqualStrategyNumber,
				  Int64GetDatum(high));
}

static inline void
rq_scan_from(RqScan *scan, int column, RqPosition position)
{
	rq_scan_onward(scan, column, position, ForwardScanDirection);
}

/* For RQ_JOB_BY_LANE. */
static inline void
rq_scan_in_lane(RqScan *scan, int32 queue_id, int lane)
{
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(scan, 2, Int16GetDatum((int16) lane));
}

#endif /* RQ_SCAN_H */
