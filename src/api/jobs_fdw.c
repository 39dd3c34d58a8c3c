/*
 * jobs_fdw.c
 *		The foreign table behind the view "jobs".
 *
 * No view could find a job in packed history by its id, or tell a running job
 * from a ready one.  This hands the values that the plan has for id, queue,
 * state and key to store/listing.c, which chooses index ranges by them.  The
 * executor still checks every condition.
 *
 * Only the jobs of queues that the current user may read are ever listed.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/qunique.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/job_row.h"
#include "api/jobs_plan.h"
#include "store/listing.h"

/* The distinct values that a column may have; "values" is NULL for any. */
typedef struct Allowed
{
	Datum *values;
	int count;
} Allowed;

typedef struct JobScan
{
	List *conditions; /* an ExprState for each column in fdw_private */
	MemoryContext context;

	RqListing *listing; /* NULL until the first row is asked for */
	Allowed ids;
	Allowed keys;
	List *queue_ids;
	int64 next; /* id, or pair of queue and key */
} JobScan;

static ForeignScan *
plan_of(const ForeignScanState *node)
{
	return (ForeignScan *) node->ss.ps.plan;
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	JobScan *scan = palloc0(sizeof(JobScan));

	rq_catalog_enter();
	if (node->ss.ss_ScanTupleSlot->tts_tupleDescriptor->natts !=
		RQ_JOBS_COLUMNS)
		ereport(
			ERROR, errcode(ERRCODE_FDW_INVALID_COLUMN_NUMBER),
			errmsg(
				"this foreign-data wrapper serves only the view retry_queue.jobs"));

	scan->conditions =
		ExecInitExprList(plan_of(node)->fdw_exprs, &node->ss.ps);
	scan->context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue jobs", ALLOCSET_DEFAULT_SIZES);
	node->fdw_state = scan;
}

static int
compare_ids(const void *a, const void *b)
{
	return DatumGetInt32(DirectFunctionCall2(btint8cmp, *(const Datum *) a,
											 *(const Datum *) b));
}

static int
compare_texts(const void *a, const void *b)
{
	return DatumGetInt32(DirectFunctionCall2Coll(
		bttextcmp, C_COLLATION_OID, *(const Datum *) a, *(const Datum *) b));
}

/* A copy of a value, as bigint or text. */
static Datum
normalize(Datum value, Oid type, int column)
{
	if (column != RQ_JOBS_ID)
		return PointerGetDatum(DatumGetTextPCopy(value));
	if (type == INT2OID)
		return Int64GetDatum(DatumGetInt16(value));
	return type == INT4OID ? Int64GetDatum(DatumGetInt32(value)) : value;
}

static Allowed
allowed_values(ForeignScanState *node, int column)
{
	JobScan *scan = node->fdw_state;
	int (*compare)(const void *, const void *) =
		column == RQ_JOBS_ID ? compare_ids : compare_texts;
	ListCell *column_cell;
	ListCell *condition_cell;

	forboth(column_cell, linitial(plan_of(node)->fdw_private), condition_cell,
			scan->conditions)
	{
		ExprState *condition = lfirst(condition_cell);
		Oid type = getBaseType(exprType((Node *) condition->expr));
		Allowed allowed = {0};
		bool isnull;
		Datum value;
		Datum *values = &value;
		bool *nulls = &isnull;
		int count = 1;

		if (lfirst_int(column_cell) != column)
			continue;

		value = ExecEvalExprSwitchContext(condition,
										  node->ss.ps.ps_ExprContext, &isnull);
		if (!isnull && type_is_array(type))
		{
			RqArray array = rq_array_elements(DatumGetArrayTypeP(value));

			type = getBaseType(get_element_type(type));
			values = array.values;
			nulls = array.nulls;
			count = array.length;
		}

		allowed.values = palloc(count * sizeof(Datum));
		for (int i = 0; i < count; i++)
			if (!nulls[i])
				allowed.values[allowed.count++] =
					normalize(values[i], type, column);
		qsort(allowed.values, allowed.count, sizeof(Datum), compare);
		allowed.count = (int) qunique(allowed.values, allowed.count,
									  sizeof(Datum), compare);
		return allowed;
	}
	return (Allowed){0};
}

static uint32
allowed_statuses(ForeignScanState *node)
{
	Allowed names = allowed_values(node, RQ_JOBS_STATE);
	uint32 statuses = names.values ? 0 : RQ_ANY_STATUS;

	for (int i = 0; i < names.count; i++)
	{
		int status = rq_status_named(TextDatumGetCString(names.values[i]));

		if (status >= 0)
			statuses |= RQ_STATUS_BIT(status);
	}
	return statuses;
}

static List *
allowed_queues(ForeignScanState *node)
{
	Allowed names = allowed_values(node, RQ_JOBS_QUEUE);
	List *ids = names.values ? NIL : rq_queue_ids();

	for (int i = 0; i < names.count; i++)
	{
		RqQueue *queue =
			rq_queue_by_name(TextDatumGetCString(names.values[i]));

		if (queue != NULL)
			ids = lappend_int(ids, queue->id);
	}
	return ids;
}

static void
start_listing(ForeignScanState *node)
{
	JobScan *scan = node->fdw_state;
	MemoryContext old = MemoryContextSwitchTo(scan->context);

	scan->ids = allowed_values(node, RQ_JOBS_ID);
	scan->keys = allowed_values(node, RQ_JOBS_KEY);
	scan->queue_ids = scan->ids.values ? NIL : allowed_queues(node);
	scan->next = 0;
	scan->listing = rq_listing_begin(node->ss.ps.state->es_snapshot,
									 allowed_statuses(node));
	MemoryContextSwitchTo(old);
}

static const RqQueue *
readable_queue(int32 id)
{
	RqQueue *queue = rq_queue_by_id(id);

	return queue != NULL && rq_access_reads(queue) ? queue : NULL;
}

/* Have the listing go on with what is next.  Returns false if nothing is. */
static bool
list_more(JobScan *scan)
{
	int nkeys = scan->keys.values ? scan->keys.count : 1;
	int64 next = scan->next++;
	const RqQueue *queue;

	if (scan->ids.values != NULL)
	{
		if (next >= scan->ids.count)
			return false;
		rq_listing_by_id(scan->listing, DatumGetInt64(scan->ids.values[next]));
		return true;
	}

	if (next >= (int64) list_length(scan->queue_ids) * nkeys)
		return false;
	queue =
		readable_queue(list_nth_int(scan->queue_ids, (int) (next / nkeys)));
	if (queue != NULL)
		rq_listing_by_queue(
			scan->listing, queue,
			scan->keys.values ? DatumGetTextPP(scan->keys.values[next % nkeys])
							  : NULL);
	return true;
}

static void
fill_slot(TupleTableSlot *slot, const RqQueue *queue, const RqListed *listed,
		  List *wanted)
{
	RqResultRow row;

	row.count = 0;
	rq_add_job(
		&row, queue, listed,
		(list_member_int(wanted, RQ_JOBS_PAYLOAD) ? RQ_WITH_PAYLOAD : 0) |
			(list_member_int(wanted, RQ_JOBS_HEADERS) ? RQ_WITH_HEADERS : 0) |
			RQ_WITH_OUTPUT);
	memcpy(slot->tts_values, row.values, RQ_JOBS_COLUMNS * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, RQ_JOBS_COLUMNS * sizeof(bool));
	ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	JobScan *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);

	if (scan->listing == NULL)
		start_listing(node);

	for (;;)
	{
		RqListed *listed = rq_listing_next(scan->listing);
		const RqQueue *queue =
			listed ? readable_queue(listed->job->form->queue_id) : NULL;

		if (queue != NULL)
			fill_slot(slot, queue, listed,
					  lsecond(plan_of(node)->fdw_private));
		if (queue != NULL || (listed == NULL && !list_more(scan)))
			return slot;
	}
}

static void
stop_listing(ForeignScanState *node)
{
	JobScan *scan = node->fdw_state;

	if (scan->listing != NULL)
		rq_listing_end(scan->listing);
	scan->listing = NULL;
	MemoryContextReset(scan->context);
}

RQ_SQL_FUNCTION(jobs_handler)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = rq_jobs_plan_size;
	routine->GetForeignPaths = rq_jobs_plan_paths;
	routine->GetForeignPlan = rq_jobs_plan_scan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = stop_listing;
	routine->EndForeignScan = stop_listing;
	PG_RETURN_POINTER(routine);
}
