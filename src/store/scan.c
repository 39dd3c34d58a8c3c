/*
 * scan.c
 *		Index scans that can tell who is doing what to each row.
 *
 * rq_scan_open_visible is an ordinary MVCC scan.  rq_scan_open returns every
 * row that matters right now, whatever the transaction's isolation level, with
 * its RqTupleStatus.  It takes no predicate locks.
 *
 * A job changes by a delete and an insert, so a scan that looked only at the
 * present could miss it: the old row is dead by the time it is reached, and
 * the new one went into a page already read.  Hence the scan takes a snapshot
 * first, and calls a row gone only if its deletion is visible to that.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "store/scan.h"

#define PLAINLY_LIVE (HEAP_XMIN_COMMITTED | HEAP_XMAX_INVALID)

/* Scan the rows visible to a snapshot, or with NULL to a fresh one. */
void
rq_scan_open_visible(RqScan *scan, RqIndex index, Snapshot snapshot)
{
	scan->which = index;
	scan->heap = rq_table_open(rq_index_table(index), AccessShareLock);
	scan->index = index_open(rq_catalog.indexes[index], AccessShareLock);
	scan->snapshot =
		RegisterSnapshot(snapshot ? snapshot : rq_fresh_snapshot());
	scan->context = CurrentMemoryContext;
	scan->desc = NULL;
	scan->slot = NULL;
	scan->direction = ForwardScanDirection;
	scan->all_rows = scan->show_gone = scan->floored = false;
	rq_scan_reset(scan);
}

void
rq_scan_open(RqScan *scan, RqIndex index)
{
	rq_scan_open_as_of(scan, index, NULL);
}

/* The same, but a row is gone only if this snapshot sees its deletion. */
void
rq_scan_open_as_of(RqScan *scan, RqIndex index, Snapshot snapshot)
{
	rq_scan_open_visible(scan, index, snapshot);
	scan->all_rows = true;
	InitNonVacuumableSnapshot(scan->nonvacuumable,
							  GlobalVisTestFor(scan->heap));
}

static void
init_key(const RqScan *scan, ScanKey key, int flags, int column,
		 StrategyNumber strategy, Datum value)
{
	static const RegProcedure int2[] = {F_INT2LT, F_INT2LE, F_INT2EQ, F_INT2GE,
										F_INT2GT};
	static const RegProcedure int4[] = {F_INT4LT, F_INT4LE, F_INT4EQ, F_INT4GE,
										F_INT4GT};
	static const RegProcedure int8[] = {F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE,
										F_INT8GT};
	RegProcedure procedure;

	switch (scan->index->rd_opcintype[column - 1])
	{
		case INT2OID:
			procedure = int2[strategy - 1];
			break;
		case INT4OID:
			procedure = int4[strategy - 1];
			break;
		case TEXTOID:
			Assert(strategy == BTEqualStrategyNumber);
			procedure = F_TEXTEQ;
			break;
		default: /* timestamptz compares as bigint does */
			procedure = int8[strategy - 1];
			break;
	}
	ScanKeyEntryInitialize(key, flags, (AttrNumber) column, strategy,
						   InvalidOid, C_COLLATION_OID, procedure, value);
}

/* Add a condition on a column of the index, in the order of the columns. */
void
rq_scan_where(RqScan *scan, int column, StrategyNumber strategy, Datum value)
{
	Assert(scan->nkeys < RQ_SCAN_MAX_KEYS);
	init_key(scan, &scan->keys[scan->nkeys++], 0, column, strategy, value);
}

/* This column and the next are at a position, or past it in that direction. */
void
rq_scan_onward(RqScan *scan, int column, RqPosition position,
			   ScanDirection direction)
{
	StrategyNumber strategy = ScanDirectionIsForward(direction)
								  ? BTGreaterEqualStrategyNumber
								  : BTLessEqualStrategyNumber;

	Assert(scan->nkeys < RQ_SCAN_MAX_KEYS);

	for (int i = 0; i < 2; i++)
	{
		ScanKey key = &scan->row_keys[i];

		/* The members of a row comparison use the three-way function. */
		ScanKeyEntryInitialize(
			key, SK_ROW_MEMBER | (i == 1 ? SK_ROW_END : 0),
			(AttrNumber) (column + i), strategy, InvalidOid, InvalidOid,
			F_BTINT8CMP, Int64GetDatum(i == 0 ? position.at : position.id));
	}
	scan->keys[scan->nkeys++] = (ScanKeyData){
		.sk_flags = SK_ROW_HEADER,
		.sk_attno = (AttrNumber) column,
		.sk_strategy = strategy,
		.sk_argument = PointerGetDatum(scan->row_keys),
	};
}

static void
start(RqScan *scan, bool index_only)
{
	MemoryContext old = MemoryContextSwitchTo(scan->context);

	if (scan->desc != NULL && scan->desc->numberOfKeys != scan->nkeys)
	{
		index_endscan(scan->desc);
		scan->desc = NULL;
	}
	if (scan->desc == NULL)
		scan->desc = rq_index_beginscan(scan->heap, scan->index,
										scan->all_rows ? &scan->nonvacuumable
													   : scan->snapshot,
										scan->nkeys);
	if (scan->slot == NULL)
		scan->slot = MakeSingleTupleTableSlot(
			rq_table_desc(rq_index_table(scan->which)),
			&TTSOpsBufferHeapTuple);
	scan->desc->xs_want_itup = index_only;
	index_rescan(scan->desc, scan->keys, scan->nkeys, NULL, 0);
	scan->started = true;
	MemoryContextSwitchTo(old);
}

/* Get the next row, or else that of the index entry which the scan is at. */
static pg_attribute_always_inline bool
fetch(RqScan *scan, bool next)
{
	MemoryContext old = MemoryContextSwitchTo(scan->context);
	BufferHeapTupleTableSlot *slot = (BufferHeapTupleTableSlot *) scan->slot;
	bool found =
		next ? index_getnext_slot(scan->desc, scan->direction, scan->slot)
			 : index_fetch_heap(scan->desc, scan->slot);

	MemoryContextSwitchTo(old);
	if (!found)
		return false;

	scan->tuple = slot->base.tuple;
	scan->holder = InvalidTransactionId;

	/* The usual case can be told from one read of the hint bits. */
	if ((scan->tuple->t_data->t_infomask & PLAINLY_LIVE) == PLAINLY_LIVE)
	{
		scan->tuple_status = RQ_TUPLE_LIVE;
		scan->mine = false;
		return true;
	}

	LockBuffer(slot->buffer, BUFFER_LOCK_SHARE);
	scan->tuple_status = rq_tuple_status(scan->tuple->t_data, scan->snapshot,
										 &scan->holder, &scan->mine);
	LockBuffer(slot->buffer, BUFFER_LOCK_UNLOCK);
	return true;
}

/* Note the position of the current row, for raise_floor. */
static void
track_floor(RqScan *scan)
{
	bool isnull;
	int attnum =
		scan->index->rd_index->indkey
			.values[IndexRelationGetNumberOfKeyAttributes(scan->index) - 1];
	int64 position = DatumGetInt64(rq_scan_column(scan, attnum, &isnull));

	scan->last_position = position;
	if (scan->tuple_status != RQ_TUPLE_GONE)
		scan->floor = Min(scan->floor, position);
	if (scan->tuple_status > RQ_TUPLE_SELF_DELETED)
		scan->own_floor = Min(scan->own_floor, position);
}

/* Raise the floor to the first row that the scan did not see to be gone. */
static void
raise_floor(const RqScan *scan)
{
	int64 seen = scan->exhausted ? Max(scan->ceiling, scan->last_position)
								 : scan->last_position;

	rq_floors_end_scan(&scan->floor_scan, Min(scan->floor, seen),
					   Min(scan->own_floor, seen));
}

/* Step to the next row, which is good until the next step. */
bool
rq_scan_next(RqScan *scan)
{
	if (!scan->started && !scan->exhausted)
		start(scan, false);

	while (!scan->exhausted)
	{
		CHECK_FOR_INTERRUPTS();

		if (!fetch(scan, true))
			scan->exhausted = true;
		else
		{
			if (scan->floored)
				track_floor(scan);
			if (scan->tuple_status > RQ_TUPLE_SELF_DELETED ||
				!scan->all_rows || scan->show_gone)
				return true;
		}
	}
	return false;
}

static bool
step_entry(RqScan *scan, ScanDirection direction)
{
	MemoryContext old;
	bool found;

	if (!scan->started)
		start(scan, true);
	old = MemoryContextSwitchTo(scan->context);
	found = index_getnext_tid(scan->desc, direction) != NULL;
	MemoryContextSwitchTo(old);
	return found;
}

/* In place of rq_scan_next: step to the next index entry, live or not. */
bool
rq_scan_skip_entry(RqScan *scan)
{
	return step_entry(scan, scan->direction);
}

/* The same, and get its last column.  *value is left alone at the end. */
bool
rq_scan_next_entry(RqScan *scan, ScanDirection direction, int64 *value)
{
	if (!step_entry(scan, direction))
		return false;
	*value = DatumGetInt64(
		rq_scan_entry_column(scan, scan->desc->xs_itupdesc->natts));
	return true;
}

/* A column of that entry, which must not be NULL. */
Datum
rq_scan_entry_column(const RqScan *scan, int column)
{
	bool isnull;

	return index_getattr(scan->desc->xs_itup, column, scan->desc->xs_itupdesc,
						 &isnull);
}

/* Make that entry's row the current one.  Returns false if the snapshot sees none. */
bool
rq_scan_entry_row(RqScan *scan)
{
	Assert(!scan->all_rows);
	return fetch(scan, false);
}

/*
 * Like rq_scan_next, but take each index entry passed, live or not, from *allowance.
 * The scan ends early if that turns negative.  NULL allows any number.
 */
bool
rq_scan_next_within(RqScan *scan, int64 *allowance)
{
	if (allowance == NULL)
		return rq_scan_next(scan);

	while (rq_scan_skip_entry(scan) && --*allowance >= 0)
		if (rq_scan_entry_row(scan))
			return true;
	return false;
}

Datum
rq_scan_column(const RqScan *scan, int attnum, bool *isnull)
{
	return heap_getattr(scan->tuple, attnum, RelationGetDescr(scan->heap),
						isnull);
}

/* Was the current row committed too late for this snapshot? */
bool
rq_scan_row_is_new(const RqScan *scan, Snapshot snapshot)
{
	return !scan->mine &&
		   XidInMVCCSnapshot(HeapTupleHeaderGetXmin(scan->tuple->t_data),
							 snapshot);
}

/* Drop the conditions, to scan again with others. */
void
rq_scan_reset(RqScan *scan)
{
	if (scan->floored)
		raise_floor(scan);
	scan->nkeys = 0;
	scan->started = scan->exhausted = scan->floored = false;
}

/* Like rq_scan_reset, and also take a fresh snapshot. */
void
rq_scan_refresh(RqScan *scan)
{
	Assert(scan->all_rows);

	rq_scan_reset(scan);
	UnregisterSnapshot(scan->snapshot);
	scan->snapshot = RegisterSnapshot(rq_fresh_snapshot());
}

void
rq_scan_close(RqScan *scan)
{
	rq_scan_reset(scan);
	if (scan->slot != NULL)
		ExecDropSingleTupleTableSlot(scan->slot);
	if (scan->desc != NULL)
		index_endscan(scan->desc);
	UnregisterSnapshot(scan->snapshot);
	index_close(scan->index, NoLock);
	rq_table_close(scan->heap);
}
