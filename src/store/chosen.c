/*
 * chosen.c
 *		Going through the selected jobs of a queue, by id.
 *
 * max_jobs keeps those that are listed first, so that a small selection is quick
 * in a large backlog.  The ids of the selected jobs are sorted, within work_mem,
 * and each job is then found again through the same snapshot.  That gives the order,
 * and the number before the first is changed.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "store/chosen.h"

/* Stepping over this many ids costs about as much as a descent of the index. */
#define MAX_GAP 16

#define MAX_BYTES_AT_ONCE ((Size) 4 * 1024 * 1024)

static void
consider(RqChosen *chosen, const RqSelection *selection,
		 const RqListed *listed, bool (*is_fit)(const RqJob *job))
{
	MemoryContext old = MemoryContextSwitchTo(chosen->scratch);

	if (rq_selection_includes(selection, listed) &&
		(is_fit == NULL || is_fit(listed->job)))
	{
		tuplesort_putdatum(chosen->ids, Int64GetDatum(listed->job->form->id),
						   false);
		chosen->count++;
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(chosen->scratch);
}

/*
 * Choose the selected jobs that pass is_fit, if that is given.  The selection is of
 * finished jobs or of others, and any ids in it are of this queue's jobs.
 */
void
rq_chosen_begin(RqChosen *chosen, const RqQueue *queue,
				const RqSelection *selection, ScanDirection direction,
				bool (*is_fit)(const RqJob *job))
{
	Oid order = ScanDirectionIsForward(direction)
					? Int8LessOperator
					: get_commutator(Int8LessOperator);
	RqListed *listed;

	*chosen = (RqChosen){
		.snapshot = RegisterSnapshot(rq_fresh_snapshot()),
		.ids = tuplesort_begin_datum(INT8OID, order, InvalidOid, false,
									 work_mem, NULL, TUPLESORT_NONE),
		.are_finished = (selection->statuses & RQ_ANY_OUTCOME) != 0,
		.caller = CurrentMemoryContext,
		.scratch = AllocSetContextCreate(
			CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES)};
	Assert(!chosen->are_finished ||
		   (selection->statuses & ~RQ_ANY_OUTCOME) == 0);

	chosen->listing = rq_listing_begin(chosen->snapshot, selection->statuses);
	if (selection->ids == NULL)
		rq_listing_by_queue(chosen->listing, queue, NULL);
	while (chosen->count < selection->max_jobs &&
		   (listed = rq_listing_next(chosen->listing)) != NULL)
		consider(chosen, selection, listed, is_fit);

	for (int i = 0; i < selection->nids; i++)
	{
		rq_listing_by_id(chosen->listing, selection->ids[i]);
		if ((listed = rq_listing_next(chosen->listing)) != NULL)
			consider(chosen, selection, listed, is_fit);
	}
	tuplesort_performsort(chosen->ids);

	rq_scan_open_visible(&chosen->by_id, RQ_JOB_BY_ID, chosen->snapshot);
	chosen->by_id.direction = direction;
}

static RqJob *
find_unfinished(RqChosen *chosen, int64 id)
{
	RqScan *scan = &chosen->by_id;

	if (chosen->last_id == 0 ||
		Max(id, chosen->last_id) - Min(id, chosen->last_id) > MAX_GAP)
	{
		rq_scan_reset(scan);
		rq_scan_where(scan, 1,
					  ScanDirectionIsForward(scan->direction)
						  ? BTGreaterEqualStrategyNumber
						  : BTLessEqualStrategyNumber,
					  Int64GetDatum(id));
	}
	chosen->last_id = id;
	while (rq_scan_next(scan))
		if (rq_job_form(scan)->id == id)
			return rq_job_copy(scan);
	elog(ERROR, "could not find job " INT64_FORMAT " again", id);
}

/*
 * The next job as it was when it was chosen, or NULL.  A finished one is good until the
 * next call.  Any other is in the current memory context, and may have changed since.
 */
RqJob *
rq_chosen_next(RqChosen *chosen)
{
	while (chosen->visited < chosen->count)
	{
		RqListed *listed;
		Datum id;
		bool isnull;

		rq_tuplesort_getdatum(chosen->ids, &id, &isnull);
		chosen->visited++;
		if (!chosen->are_finished)
			return find_unfinished(chosen, DatumGetInt64(id));

		/* This finds nothing if keep_history has been shortened meanwhile. */
		rq_listing_by_id(chosen->listing, DatumGetInt64(id));
		if ((listed = rq_listing_next(chosen->listing)) != NULL)
			return listed->job;
	}
	return NULL;
}

/*
 * Up to RQ_CHOSEN_AT_ONCE unfinished jobs; returns their number.  This switches to a
 * memory context whose contents last until the next call.
 */
int
rq_chosen_next_many(RqChosen *chosen, RqJob **jobs)
{
	int njobs = 0;

	Assert(!chosen->are_finished);

	MemoryContextSwitchTo(chosen->scratch);
	MemoryContextReset(chosen->scratch);
	while (njobs < RQ_CHOSEN_AT_ONCE &&
		   MemoryContextMemAllocated(chosen->scratch, false) <
			   MAX_BYTES_AT_ONCE &&
		   (jobs[njobs] = rq_chosen_next(chosen)) != NULL)
		njobs++;
	return njobs;
}

void
rq_chosen_end(RqChosen *chosen)
{
	MemoryContextSwitchTo(chosen->caller);
	rq_scan_close(&chosen->by_id);
	rq_listing_end(chosen->listing);
	tuplesort_end(chosen->ids);
	UnregisterSnapshot(chosen->snapshot);
	MemoryContextDelete(chosen->scratch);
}
