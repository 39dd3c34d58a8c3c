/*
 * lane.c
 *		Walking the due jobs of one lane.
 *
 * The walk starts at the lane's mark and moves it to the first job that it
 * does not take, which is also when the lane is next due.  A row that someone
 * else holds is passed for good: its holder lowers the mark if need be.
 *
 * The future can be full of dead rows too, as when most timeouts are
 * cancelled.  So a walk looks only a little past its horizon, and if it finds
 * nothing, leaves a mark that says to look again.  Only a walk from such a
 * mark, which means that the lane has been quiet, looks all the way.
 */
#include "postgres.h"

#include "queue/lane.h"
#include "shared/marks.h"
#include "shared/xact_state.h"

#define LOOK_AGAIN_ID (-1)
#define NEAR_FUTURE RQ_SECOND
#define NEAR_DEAD_ROWS 16
#define FAR_DEAD_ROWS 1000

/* Where each marked lane begins, for this transaction. */
void
rq_lane_fronts(const RqQueue *queue, RqPosition *fronts)
{
	rq_marks_read(queue->entry, fronts);
	rq_xact_lower_marks(queue->entry, fronts);
}

static RqPosition
begin_at_mark(RqLaneScan *scan)
{
	RqPosition fronts[RQ_MARKED_LANES];

	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
		fronts[lane] = RQ_LANE_END;
	fronts[scan->lane] = rq_marks_begin_scan(scan->entry, scan->lane);
	rq_xact_lower_marks(scan->entry, fronts);
	scan->has_own_rows = rq_xact_hand_over_lane(scan->entry, scan->lane);
	return fronts[scan->lane];
}

static void
reset(RqLaneScan *scan)
{
	scan->lookahead = NEAR_DEAD_ROWS;
	scan->ended = scan->finished = false;
	scan->end = scan->current = scan->reached = scan->left = RQ_LANE_END;
}

static void
begin(RqLaneScan *scan, RqQueueEntry *entry, int lane, TimestampTz horizon)
{
	scan->entry = entry;
	scan->lane = lane;
	scan->horizon = horizon;
	reset(scan);

	rq_scan_open(&scan->scan, RQ_JOB_BY_LANE);
	scan->scan.show_gone = true;
}

static void
seek(RqLaneScan *scan, const RqQueue *queue, RqPosition start,
	 TimestampTz limit)
{
	rq_scan_in_lane(&scan->scan, queue->id, scan->lane);
	rq_scan_from(&scan->scan, 3, start);
	rq_scan_where(&scan->scan, 3, BTLessEqualStrategyNumber,
				  Int64GetDatum(limit));
}

/* Walk from the mark, or given a cursor from there, and leave marks alone. */
void
rq_lane_open(RqLaneScan *scan, const RqQueue *queue, int lane,
			 TimestampTz horizon, const RqPosition *cursor)
{
	RqPosition start;
	TimestampTz limit = horizon;

	begin(scan, cursor ? NULL : queue->entry, lane, horizon);
	start = cursor ? *cursor : begin_at_mark(scan);

	if (cursor == NULL && start.id == LOOK_AGAIN_ID && start.at <= horizon)
	{
		limit = RQ_NEVER;
		scan->lookahead = FAR_DEAD_ROWS;
	}
	else if (cursor == NULL)
	{
		limit = horizon + NEAR_FUTURE;
		scan->reached = (RqPosition){limit + 1, LOOK_AGAIN_ID};
	}
	seek(scan, queue, start, limit);
}

/*
 * Open a walk of just the next so many index entries that nobody has reserved; see
 * marks.c.  Returns false, with nothing open, unless more than that are due.  Only
 * the index is read, so this takes a small part of the time that the walk will.
 */
bool
rq_lane_reserve(RqLaneScan *scan, const RqQueue *queue, int lane,
				TimestampTz horizon, int length)
{
	RqPosition start;
	int found = 0;

	begin(scan, queue->entry, lane, horizon);
	scan->has_own_rows = false;
	rq_marks_begin_scan(scan->entry, lane);
	start = rq_marks_frontier();

	seek(scan, queue, start, horizon);
	while (found <= length && rq_scan_skip_entry(&scan->scan))
		found++;
	if (found > length)
		scan->end =
			(RqPosition){DatumGetInt64(rq_scan_entry_column(&scan->scan, 3)),
						 DatumGetInt64(rq_scan_entry_column(&scan->scan, 4))};

	/* A job that is put back again and again has many entries at one position. */
	if (found <= length || !rq_position_precedes(start, scan->end))
	{
		rq_scan_close(&scan->scan);
		rq_marks_abandon_scan();
		return false;
	}

	rq_marks_reserve(start, scan->end);
	scan->reached = scan->end;
	rq_scan_reset(&scan->scan);
	seek(scan, queue, start, scan->end.at);
	return true;
}

/* Prepare to walk any number of tenants' lanes, whose marks the caller keeps. */
void
rq_lane_open_tenants(RqLaneScan *scan, TimestampTz horizon)
{
	scan->entry = NULL;
	scan->horizon = horizon;
	rq_scan_open(&scan->scan, RQ_JOB_BY_TENANT);
	scan->scan.show_gone = true;
}

void
rq_lane_seek_tenant(RqLaneScan *scan, const RqQueue *queue,
					const RqTenantFront *from)
{
	reset(scan);
	rq_tenant_scan_lane(&scan->scan, queue->id, from);
}

/* Step to the next job that is due and free; false if there is none. */
static bool
step(RqLaneScan *scan)
{
	while (!scan->ended && rq_scan_next(&scan->scan))
	{
		bool live = scan->scan.tuple_status == RQ_TUPLE_LIVE;

		scan->current = rq_job_position(rq_job_form(&scan->scan));
		if (!rq_position_precedes(scan->current, scan->end))
			break;
		if (scan->current.at <= scan->horizon)
		{
			if (live)
				return true;
		}
		else if (live || --scan->lookahead == 0)
		{
			scan->reached = scan->current;
			break;
		}
	}
	scan->ended = true;
	return false;
}

/* The caller must try to take the job, or else call rq_lane_leave. */
RqJob *
rq_lane_next(RqLaneScan *scan)
{
	return step(scan) ? rq_job_copy(&scan->scan) : NULL;
}

/* The job last returned stays where it is. */
void
rq_lane_leave(RqLaneScan *scan)
{
	rq_position_lower(&scan->left, scan->current);
}

/* End the walk: find the first job that it did not come to, and the first left. */
void
rq_lane_finish(RqLaneScan *scan)
{
	if (!scan->finished && step(scan))
		scan->reached = scan->current;
	rq_position_lower(&scan->left, scan->reached);
	scan->finished = true;
}

/* Returns the position of the first job that the walk did not come to. */
RqPosition
rq_lane_close(RqLaneScan *scan)
{
	rq_lane_finish(scan);
	rq_scan_close(&scan->scan);

	if (scan->entry != NULL)
	{
		rq_marks_end_scan(scan->left);
		if (scan->has_own_rows)
			rq_xact_note_left(scan->entry, scan->lane, scan->left);
	}
	return scan->reached;
}
