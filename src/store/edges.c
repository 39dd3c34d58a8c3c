/*
 * edges.c
 *		Which job waits for which, and how the awaited ones ended.
 *
 * A row of job_edge says that a job waits for another.  When the predecessor ends,
 * a row of job_outcome takes its place.  That has a copy of the result, since the
 * predecessor may leave no history, and it stays for as long as the waiter does, in
 * history too.
 *
 * Whoever writes an outcome may be unable to delete the edge, which is then left
 * for later (see queue/wake.c).  So an edge that has an outcome counts as closed,
 * and one pair of jobs may even get two outcomes.  Readers take the first.
 *
 * An outcome whose two ids are equal is a reply to wait_job: see queue/wait_job.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "store/edges.h"
#include "store/per_job.h"
#include "store/write.h"

/* The two tables begin alike. */
StaticAssertDecl((int) Anum_job_edge_after_id == Anum_job_outcome_after_id &&
					 (int) Anum_job_edge_queue_id == Anum_job_outcome_queue_id,
				 "read_pair and set_pair serve both tables");

RqEnded
rq_ended(const RqJob *job, RqEnd end, Jsonb *result)
{
	return (RqEnded){end, rq_job_text(job, RQ_KEY), result,
					 end == RQ_END_DONE ? NULL
										: rq_job_text(job, RQ_LAST_ERROR)};
}

/* As much of that as the waiter of this edge may know. */
RqEnded
rq_ended_for(const RqEdge *edge, const RqJob *job, RqEnded ended)
{
	if (OidIsValid(edge->only_from) &&
		edge->only_from != rq_job_enqueued_by(job))
		return (RqEnded){ended.end};
	return ended;
}

static void
set_pair(RqRow *row, const RqEdge *edge)
{
	rq_row_set(row, Anum_job_edge_job_id, Int64GetDatum(edge->job_id), true);
	rq_row_set(row, Anum_job_edge_after_id, Int64GetDatum(edge->after_id),
			   true);
	rq_row_set(row, Anum_job_edge_queue_id, Int32GetDatum(edge->queue_id),
			   true);
}

static Datum
column(const RqScan *scan, int attnum)
{
	bool isnull;

	return rq_scan_column(scan, attnum, &isnull);
}

static RqEdge
read_pair(const RqScan *scan)
{
	return (RqEdge){DatumGetInt64(column(scan, Anum_job_edge_job_id)),
					DatumGetInt64(column(scan, Anum_job_edge_after_id)),
					DatumGetInt32(column(scan, Anum_job_edge_queue_id))};
}

void
rq_edges_add(const RqEdge *edges, int count)
{
	HeapTuple *tuples = palloc(count * sizeof(HeapTuple));

	for (int i = 0; i < count; i++)
	{
		RqRow row;

		set_pair(&row, &edges[i]);
		rq_row_set(&row, Anum_job_edge_after_queue_id,
				   Int32GetDatum(edges[i].after_queue_id), true);
		rq_row_set(&row, Anum_job_edge_if_failed,
				   Int16GetDatum((int16) edges[i].if_failed), true);
		rq_row_set(&row, Anum_job_edge_only_from,
				   ObjectIdGetDatum(edges[i].only_from),
				   OidIsValid(edges[i].only_from));
		tuples[i] = rq_row_form(RQ_TABLE_EDGE, &row);
	}
	if (count > 0)
		rq_rows_insert(RQ_TABLE_EDGE, tuples, count);
}

RqEdge
rq_edge_at(const RqScan *scan)
{
	RqEdge edge = read_pair(scan);

	edge.after_queue_id =
		DatumGetInt32(column(scan, Anum_job_edge_after_queue_id));
	edge.if_failed = DatumGetInt16(column(scan, Anum_job_edge_if_failed));
	edge.only_from = DatumGetObjectId(column(scan, Anum_job_edge_only_from));
	return edge;
}

/* Open a scan of a waiter's edges, which skips those known to be gone. */
void
rq_edges_scan_of(RqScan *scan, int64 job_id)
{
	rq_scan_open(scan, RQ_EDGE_BY_WAITER);
	rq_scan_from_floor(scan, job_id, NULL);
}

static void
limit_to_predecessor(RqScan *scan, int32 queue_id, int64 after_id)
{
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(scan, 2, Int64GetDatum(after_id));
}

/* Open a scan of the edges to a predecessor. */
void
rq_edges_scan_to(RqScan *scan, int32 queue_id, int64 after_id)
{
	rq_scan_open(scan, RQ_EDGE_BY_PREDECESSOR);
	limit_to_predecessor(scan, queue_id, after_id);
}

static void
limit_to_pair(RqScan *scan, int64 job_id, int64 after_id)
{
	rq_scan_equal(scan, 1, Int64GetDatum(job_id));
	rq_scan_equal(scan, 2, Int64GetDatum(after_id));
}

/* Open a scan of a waiter's edges to a range of predecessors. */
void
rq_edges_scan_between(RqScan *scan, int64 job_id, int64 low, int64 high)
{
	rq_scan_open(scan, RQ_EDGE_BY_WAITER);
	rq_scan_equal(scan, 1, Int64GetDatum(job_id));
	rq_scan_between(scan, 2, low, high);
}

/* Delete a waiter's edges.  False if another transaction is at work on any. */
bool
rq_edges_try_delete(int64 job_id)
{
	RqScan scan;

	rq_edges_scan_of(&scan, job_id);
	return rq_scan_delete_all(&scan);
}

/* The same, but wait for such transactions. */
void
rq_edges_delete(int64 job_id)
{
	while (!rq_edges_try_delete(job_id))
	{
		TransactionId other = InvalidTransactionId;
		RqScan scan;

		rq_edges_scan_of(&scan, job_id);
		if (rq_scan_next(&scan) && scan.tuple_status != RQ_TUPLE_LIVE)
			other = scan.holder;
		rq_scan_close(&scan);
		if (TransactionIdIsValid(other))
			XactLockTableWait(other, NULL, NULL, XLTW_None);
	}
}

HeapTuple
rq_outcome_form(const RqEdge *edge, const RqEnded *ended)
{
	RqRow row;

	set_pair(&row, edge);
	rq_row_set(&row, Anum_job_outcome_ending,
			   Int16GetDatum((int16) ended->end), true);
	rq_row_set_pointer(&row, Anum_job_outcome_key, ended->key);
	rq_row_set_pointer(&row, Anum_job_outcome_result, ended->result);
	rq_row_set_pointer(&row, Anum_job_outcome_error, ended->error);
	return rq_row_form(RQ_TABLE_OUTCOME, &row);
}

void
rq_outcomes_insert(HeapTuple *outcomes, int count)
{
	if (count > 0)
		rq_rows_insert(RQ_TABLE_OUTCOME, outcomes, count);
}

/* Only the two ids and the waiter's queue are filled in. */
RqEdge
rq_outcome_edge(const RqScan *scan)
{
	return read_pair(scan);
}

/* The values may be toasted, and are good until the scan moves. */
RqEnded
rq_outcome_at(const RqScan *scan)
{
	return (RqEnded){
		DatumGetInt16(column(scan, Anum_job_outcome_ending)),
		(text *) DatumGetPointer(column(scan, Anum_job_outcome_key)),
		(Jsonb *) DatumGetPointer(column(scan, Anum_job_outcome_result)),
		(text *) DatumGetPointer(column(scan, Anum_job_outcome_error))};
}

/*
 * Step an open scan of RQ_OUTCOME_BY_WAITER to the outcome of a pair of jobs, if it
 * has one that has committed or is our own.
 */
bool
rq_outcome_seek(RqScan *scan, int64 job_id, int64 after_id)
{
	rq_scan_reset(scan);
	limit_to_pair(scan, job_id, after_id);
	while (rq_scan_next(scan))
		if (scan->tuple_status != RQ_TUPLE_INSERTING)
			return true;
	return false;
}

/* Delete a waiter's outcomes.  False if another transaction is at work on any. */
bool
rq_outcomes_try_delete(int64 job_id)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_OUTCOME_BY_WAITER);
	rq_scan_equal(&scan, 1, Int64GetDatum(job_id));
	return rq_scan_delete_all(&scan);
}

/* The same for just its reply to wait_job. */
bool
rq_outcomes_try_delete_reply(int64 job_id)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_OUTCOME_BY_WAITER);
	limit_to_pair(&scan, job_id, job_id);
	return rq_scan_delete_all(&scan);
}

/* The next predecessor that a scan has beyond this one, or RQ_NEVER. */
static int64
next_beyond(RqScan *scan, int64 after_id)
{
	while (rq_scan_next(scan))
	{
		RqEdge edge = read_pair(scan);

		if (edge.after_id > after_id && edge.after_id != edge.job_id)
			return edge.after_id;
	}
	return RQ_NEVER;
}

/*
 * Visit each job that this one waits or has waited for, once and in the order of
 * their ids.  What the visitor allocates is freed after each call.
 */
void
rq_edges_list_predecessors(Snapshot snapshot, int64 job_id,
						   RqEdgeVisitor visit, void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue edge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	RqScan edges;
	RqScan outcomes;
	int64 open = RQ_ALWAYS;
	int64 closed = RQ_ALWAYS;
	int64 id = RQ_ALWAYS;
	RqEnded ended;

	rq_scan_open_visible(&edges, RQ_EDGE_BY_WAITER, snapshot);
	rq_scan_equal(&edges, 1, Int64GetDatum(job_id));
	rq_scan_open_visible(&outcomes, RQ_OUTCOME_BY_WAITER, snapshot);
	rq_scan_equal(&outcomes, 1, Int64GetDatum(job_id));

	old = MemoryContextSwitchTo(scratch);
	do
	{
		MemoryContextReset(scratch);
		if (open == id)
			open = next_beyond(&edges, id);
		if (closed == id)
			closed = next_beyond(&outcomes, id);
		id = Min(open, closed);
		if (id == closed && id != RQ_NEVER)
			ended = rq_outcome_at(&outcomes);
	} while (id != RQ_NEVER &&
			 visit(job_id, id, id == closed ? &ended : NULL, arg));
	MemoryContextSwitchTo(old);

	rq_scan_close(&outcomes);
	rq_scan_close(&edges);
	MemoryContextDelete(scratch);
}

/* Visit the jobs that wait or have waited for this one, some perhaps twice. */
void
rq_edges_list_waiters(Snapshot snapshot, const RqJob *job, RqEdgeVisitor visit,
					  void *arg)
{
	int64 id = job->form->id;
	bool go_on = true;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_OUTCOME_BY_PREDECESSOR, snapshot);
	rq_scan_equal(&scan, 1, Int64GetDatum(id));
	while (go_on && rq_scan_next(&scan))
	{
		RqEnded ended = rq_outcome_at(&scan);
		int64 waiter = read_pair(&scan).job_id;

		go_on = waiter == id || visit(waiter, id, &ended, arg);
	}
	rq_scan_close(&scan);

	rq_scan_open_visible(&scan, RQ_EDGE_BY_PREDECESSOR, snapshot);
	limit_to_predecessor(&scan, job->form->queue_id, id);
	while (go_on && rq_scan_next(&scan))
		go_on = visit(read_pair(&scan).job_id, id, NULL, arg);
	rq_scan_close(&scan);
}
