/*
 * bulk.c
 *		What operators do to many jobs at once.
 *
 * max_jobs keeps those that are listed first, so that a small selection is quick
 * in a large backlog.  The ids of the selected jobs are sorted, within work_mem,
 * and each job is then found again.  That gives the order, and the number to
 * spread over.  A job that someone else holds or has changed in between is left
 * out.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "queue/bulk.h"
#include "queue/dead.h"
#include "queue/enqueue.h"
#include "queue/settle.h"
#include "queue/supersede.h"
#include "queue/transition.h"
#include "store/tenants.h"

typedef struct Chosen
{
	Snapshot snapshot;
	Tuplesortstate *ids;
	int64 count;
	int64 visited;
	RqListing *listing;
	MemoryContext caller;
	MemoryContext scratch;
} Chosen;

static bool
is_selected(const RqSelection *selection, const RqJob *job, TimestampTz time)
{
	text *error;

	if (time < selection->since || time >= selection->until)
		return false;
	if (selection->tenant != NULL &&
		rq_job_tenant(job) != rq_tenant_named(selection->tenant))
		return false;
	if (selection->error_like == NULL)
		return true;
	error = rq_job_text(job, RQ_LAST_ERROR);
	return error != NULL &&
		   DatumGetBool(DirectFunctionCall2Coll(
			   textlike, C_COLLATION_OID, PointerGetDatum(error),
			   PointerGetDatum(selection->error_like)));
}

/* A redrive takes the newest first, and none that a replacement has superseded. */
static void
choose(Chosen *chosen, const RqQueue *queue, const RqSelection *selection,
	   RqStatus status, bool redriving)
{
	RqListed *listed;
	Oid order =
		redriving ? get_commutator(Int8LessOperator) : Int8LessOperator;

	*chosen = (Chosen){
		.snapshot = RegisterSnapshot(rq_fresh_snapshot()),
		.ids = tuplesort_begin_datum(INT8OID, order, InvalidOid, false,
									 work_mem, NULL, TUPLESORT_NONE),
		.caller = CurrentMemoryContext,
		.scratch = AllocSetContextCreate(
			CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES)};

	chosen->listing =
		rq_listing_begin(chosen->snapshot, RQ_STATUS_BIT(status));
	rq_listing_by_queue(chosen->listing, queue, NULL);
	while (chosen->count < selection->max_jobs &&
		   (listed = rq_listing_next(chosen->listing)) != NULL)
		if (is_selected(selection, listed->job, rq_listed_time(listed)) &&
			!(redriving && (listed->job->form->flags & RQ_JOB_SUPERSEDED)))
		{
			tuplesort_putdatum(chosen->ids,
							   Int64GetDatum(listed->job->form->id), false);
			chosen->count++;
		}
	tuplesort_performsort(chosen->ids);
}

/* The next chosen job, or NULL. */
static RqJob *
next_chosen(Chosen *chosen)
{
	while (chosen->visited < chosen->count)
	{
		RqListed *listed;
		Datum id;
		bool isnull;

		rq_tuplesort_getdatum(chosen->ids, &id, &isnull);
		chosen->visited++;
		rq_listing_by_id(chosen->listing, DatumGetInt64(id));
		if ((listed = rq_listing_next(chosen->listing)) != NULL)
			return listed->job;
	}
	return NULL;
}

/* The next one that can be taken.  Memory allocated since the last is freed. */
static RqJob *
take_chosen(Chosen *chosen, const RqQueue *queue)
{
	RqJob *job;

	MemoryContextSwitchTo(chosen->scratch);
	MemoryContextReset(chosen->scratch);
	while ((job = next_chosen(chosen)) != NULL)
		if (rq_take(queue, job))
			break;
	return job;
}

static void
end_chosen(Chosen *chosen)
{
	MemoryContextSwitchTo(chosen->caller);
	rq_listing_end(chosen->listing);
	tuplesort_end(chosen->ids);
	UnregisterSnapshot(chosen->snapshot);
	MemoryContextDelete(chosen->scratch);
}

/*
 * Returns the number redriven.  A job whose work another has taken over is
 * superseded instead.  The newest go first, so that of several dead jobs with
 * one unique key it is the newest that runs; their starts are still in id order.
 */
int64
rq_bulk_redrive(const RqQueue *queue, const RqSelection *selection,
				int64 spread, const char *reason)
{
	TimestampTz start = rq_now();
	int64 count = 0;
	Chosen chosen;
	RqJob *job;

	choose(&chosen, queue, selection, RQ_STATUS_DEAD, true);
	while ((job = take_chosen(&chosen, queue)) != NULL)
	{
		double share =
			(double) (chosen.count - chosen.visited) / (double) chosen.count;
		int64 rival =
			rq_dead_redrive(queue, job, NULL,
							start + (int64) ((double) spread * share), reason);

		if (rival == 0)
			count++;
		else
			rq_supersede(queue, job, rival);
	}
	end_chosen(&chosen);
	return count;
}

/* A replayed job has no unique key: it must run, whatever else holds that. */
int64
rq_bulk_replay(const RqQueue *queue, const RqSelection *selection,
			   const RqQueue *target)
{
	RqProducer producer;
	int64 count = 0;
	Chosen chosen;
	RqJob *job;

	choose(&chosen, queue, selection, RQ_STATUS_DONE, false);
	rq_producer_begin(&producer);
	for (; (job = next_chosen(&chosen)) != NULL; count++)
	{
		RqJobSpec spec;

		rq_producer_step(&producer);
		rq_job_unpack(job, &spec);
		spec.form.run_at = RQ_ALWAYS;
		spec.expires_at = RQ_NEVER;
		spec.texts[RQ_UNIQUE_KEY] = NULL;
		rq_enqueue(&producer, target, &spec);
	}
	rq_producer_end(&producer);
	end_chosen(&chosen);
	return count;
}

typedef struct Purge
{
	const RqSelection *selection;
	RqOutcome outcome;
} Purge;

static bool
is_purged(const RqPack *pack, int job, void *arg)
{
	const Purge *purge = arg;

	return pack->outcome == purge->outcome &&
		   is_selected(purge->selection, pack->jobs[job], pack->finished_at);
}

int64
rq_bulk_purge(const RqQueue *queue, const RqSelection *selection,
			  RqStatus status)
{
	int64 count = 0;
	Chosen chosen;
	RqJob *job;

	if (RQ_STATUS_BIT(status) & RQ_ANY_OUTCOME)
		return rq_history_remove(queue->id, selection->since, selection->until,
								 selection->max_jobs, is_purged,
								 &(Purge){selection, (RqOutcome) status});

	choose(&chosen, queue, selection, status, false);
	for (; (job = take_chosen(&chosen, queue)) != NULL; count++)
		rq_settle_discard(queue, job);
	end_chosen(&chosen);
	return count;
}
