/*
 * ranges.c
 *		Ranges of indexes, read in the order of a search.
 *
 * Four indexes have a queue's jobs by time:
 *
 *		RQ_JOB_BY_LANE		queue, lane, claim_at, id
 *		RQ_JOB_BY_TENANT	queue, tenant, lane, claim_at, id
 *		RQ_JOB_BY_TIMER		queue, state, claim_at
 *		RQ_HISTORY_BY_AGE	queue, finished_at
 *
 * A search has thousands of ranges, too many to keep a scan open on each.  So a range
 * is only the position of its next entry, and is sought again if another range has had
 * the scan since.  An entry of the last two indexes has no id, and stands before all
 * jobs of its time.  All the entries of one position must be read in one turn.
 *
 * Positions come from the index alone, so that passing the entries of dead rows, of
 * which there may be millions, is progress like any other.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/ranges.h"

/* A scan of any index, with no conditions yet. */
RqScan *
rq_range_scan(RqRangeReader *reader, RqIndex index)
{
	if (reader->scans[index] == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(reader->context);

		reader->scans[index] = palloc(sizeof(RqScan));
		rq_scan_open_visible(reader->scans[index], index, reader->snapshot);
		MemoryContextSwitchTo(old);
	}
	reader->current[index] = NULL;
	rq_scan_reset(reader->scans[index]);
	return reader->scans[index];
}

static bool
has_ids(RqIndex index)
{
	return index == RQ_JOB_BY_LANE || index == RQ_JOB_BY_TENANT;
}

/* A scan of one queue's entries.  Its next column is the one after its keys. */
static RqScan *
scan_queue(RqRangeReader *reader, RqIndex index, int32 queue_id)
{
	RqScan *scan = rq_range_scan(reader, index);

	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	if (index == RQ_JOB_BY_TENANT)
		rq_scan_equal(scan, 2, Int64GetDatum(reader->tenant));
	return scan;
}

/* Move a range on to the first lane, up to "last", that has any entry; false if none has. */
bool
rq_range_find_lane(RqRangeReader *reader, RqRange *range, int last)
{
	RqScan *scan = scan_queue(reader, range->index, range->queue_id);
	int column = scan->nkeys + 1;
	int64 id;

	Assert(has_ids(range->index));

	rq_scan_where(scan, column, BTGreaterEqualStrategyNumber,
				  Int16GetDatum((int16) range->part));
	rq_scan_where(scan, column, BTLessEqualStrategyNumber,
				  Int16GetDatum((int16) last));
	if (!rq_scan_next_entry(scan, ForwardScanDirection, &id))
		return false;
	range->part = DatumGetInt16(rq_scan_entry_column(scan, column));
	return true;
}

static void
seek(RqRangeReader *reader, const RqRange *range)
{
	RqScan *scan = scan_queue(reader, range->index, range->queue_id);

	if (range->index != RQ_HISTORY_BY_AGE)
		rq_scan_equal(scan, scan->nkeys + 1,
					  Int16GetDatum((int16) range->part));

	if (has_ids(range->index))
		rq_scan_onward(scan, scan->nkeys + 1, range->next, reader->direction);
	else
		rq_scan_where(scan, scan->nkeys + 1,
					  ScanDirectionIsForward(reader->direction)
						  ? BTGreaterEqualStrategyNumber
						  : BTLessEqualStrategyNumber,
					  TimestampTzGetDatum(range->next.at));
	reader->current[range->index] = range;
}

/* Go on to the range's next entry, or return false at its end. */
bool
rq_range_step(RqRangeReader *reader, RqRange *range)
{
	RqScan *scan = reader->scans[range->index];
	int64 last_column;

	Assert(reader->current[range->index] == range);
	CHECK_FOR_INTERRUPTS();

	if (rq_scan_next_entry(scan, reader->direction, &last_column))
	{
		range->next =
			has_ids(range->index)
				? (RqPosition){DatumGetTimestampTz(
								   rq_scan_entry_column(scan, scan->nkeys)),
							   last_column}
				: rq_range_start_of(reader, last_column);
		if (range->next.at >= range->low && range->next.at <= range->high)
			return true;
	}
	reader->current[range->index] = NULL;
	return false;
}

/* Find the range's first entry from a position on.  Returns false if it has none. */
bool
rq_range_start(RqRangeReader *reader, RqRange *range, RqPosition from)
{
	RqPosition first = rq_range_start_of(
		reader,
		ScanDirectionIsForward(reader->direction) ? range->low : range->high);

	range->next = rq_range_precedes(reader, from, first) ? first : from;
	seek(reader, range);
	return rq_range_step(reader, range);
}

/*
 * A scan that is at the range's next entry.  Vacuum may have removed the one that was
 * seen, so range->next may move on, and NULL is returned if there is none left.
 */
RqScan *
rq_range_entry(RqRangeReader *reader, RqRange *range)
{
	if (reader->current[range->index] != range &&
		!rq_range_start(reader, range, range->next))
		return NULL;
	return reader->scans[range->index];
}

void
rq_range_reader_end(RqRangeReader *reader)
{
	for (int index = 0; index < RQ_INDEXES; index++)
		if (reader->scans[index] != NULL)
			rq_scan_close(reader->scans[index]);
}
