/*
 * successors.c
 *		Telling those who wait for a job that it has ended.
 *
 * The job's row has been deleted by then, and whoever adds an edge looks at that
 * row afterwards (predecessors.c).  So an edge that is not found here belongs to a
 * transaction that will see the end for itself.  An edge that is found gets its
 * outcome even if it has not committed, since the result may be kept nowhere else.
 *
 * An edge that cancels its waiter is not deleted, so that nobody can take that job
 * for free before it has been cancelled.
 *
 * A dead job can be redriven, and then end again.  A waiter that took its death for
 * its end waits for it again if it still can, and otherwise learns only of a success.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "queue/successors.h"
#include "queue/wait_graph.h"
#include "store/edges.h"
#include "store/history.h"
#include "store/per_job.h"

/* Edges are closed so many at a time, or as many as take up this much memory. */
#define EDGES_AT_ONCE 1024
#define BYTES_AT_ONCE (1024 * 1024)

/* One look in so many starts at the floor in any case, which keeps that close behind. */
#define LOOKS_FROM_FLOOR 16

/* A job that has had edges closed. */
typedef struct Waiter
{
	RqWaiting waiting;
	int nedges;
	int64 last_after_id;
	bool unsettled; /* one of them could not be deleted */
} Waiter;

typedef struct Telling
{
	RqJob **jobs;
	RqEnd end;
	Jsonb **results;
	List *failed; /* of RqWaiting */

	MemoryContext scratch; /* NULL until an edge is found */
	Size bytes;
	int noutcomes;
	HeapTuple outcomes[EDGES_AT_ONCE];
	int nwaiters;
	Waiter waiters[EDGES_AT_ONCE];
} Telling;

/* Returns false if the job needs a review. */
static bool
look_at(const Waiter *waiter)
{
	static uint32 looks;

	if (waiter->unsettled)
		return false;
	return (waiter->nedges > 1 && ++looks % LOOKS_FROM_FLOOR != 0 &&
			rq_wake_is_held_beyond(waiter->waiting.job_id,
								   waiter->last_after_id)) ||
		   rq_wake_try(waiter->waiting, NULL);
}

/* Write the outcomes that have been gathered, and look at their waiters. */
static void
flush(Telling *telling)
{
	MemoryContext old = MemoryContextSwitchTo(telling->scratch);

	rq_outcomes_insert(telling->outcomes, telling->noutcomes);
	for (int i = 0; i < telling->nwaiters; i++)
	{
		const Waiter *waiter = &telling->waiters[i];

		if (!look_at(waiter))
			rq_wake_review_later(waiter->waiting);
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(telling->scratch);
	telling->bytes = telling->noutcomes = telling->nwaiters = 0;
}

/* The edges of a fan-in come in a row, and their waiter is looked at once. */
static void
note_waiter(Telling *telling, const RqEdge *edge, bool deleted)
{
	int last = telling->nwaiters - 1;

	if (last < 0 || telling->waiters[last].waiting.job_id != edge->job_id)
	{
		last = telling->nwaiters++;
		telling->waiters[last] = (Waiter){{edge->job_id, edge->queue_id}};
	}
	telling->waiters[last].nedges++;
	telling->waiters[last].last_after_id = edge->after_id;
	telling->waiters[last].unsettled |= !deleted;
}

static MemoryContext
scratch_of(Telling *telling)
{
	if (telling->scratch == NULL)
		telling->scratch = AllocSetContextCreate(
			CurrentMemoryContext, "retry_queue edges", ALLOCSET_DEFAULT_SIZES);
	return telling->scratch;
}

static HeapTuple
outcome_for(const Telling *telling, const RqEdge *edge, int number)
{
	const RqJob *job = telling->jobs[number];
	RqEnded ended = rq_ended_for(
		edge, job,
		rq_ended(job, telling->end,
				 telling->results ? telling->results[number] : NULL));

	return rq_outcome_form(edge, &ended);
}

static void
close_edge(const RqScan *scan, int number, void *arg)
{
	Telling *telling = arg;
	RqEdge edge = rq_edge_at(scan);
	RqEffect effect = rq_effect_of(telling->end, edge.if_failed);
	MemoryContext old;
	HeapTuple outcome;

	if (effect == RQ_HOLDS_WAITER)
		return;

	old = MemoryContextSwitchTo(scratch_of(telling));
	outcome = outcome_for(telling, &edge, number);
	MemoryContextSwitchTo(old);
	telling->outcomes[telling->noutcomes++] = outcome;
	telling->bytes += outcome->t_len;

	if (effect == RQ_FREES_WAITER)
		note_waiter(telling, &edge, rq_scan_try_delete(scan));
	else
		telling->failed = rq_waiting_append(
			telling->failed,
			(RqWaiting){edge.job_id, edge.queue_id, edge.after_id});

	if (telling->noutcomes == EDGES_AT_ONCE || telling->bytes > BYTES_AT_ONCE)
		flush(telling);
}

/* Visit the outcomes that waiters have of these jobs. */
static void
visit_outcomes(RqJob **jobs, int njobs, RqRowVisitor visit, void *arg)
{
	RqScan scan;
	bool any;

	/* As a rule, one look shows that none of them has a waiter. */
	rq_scan_open(&scan, RQ_OUTCOME_BY_PREDECESSOR);
	rq_scan_around_jobs(&scan, jobs, njobs);
	any = rq_scan_next(&scan);

	for (int i = 0; any && i < njobs; i++)
	{
		rq_scan_reset(&scan);
		rq_scan_equal(&scan, 1, Int64GetDatum(jobs[i]->form->id));
		while (rq_scan_next(&scan))
			visit(&scan, i, arg);
	}
	rq_scan_close(&scan);
}

/* Fill in an edge of which the two ids are known.  False if there is none. */
static bool
find_edge(RqEdge *edge)
{
	RqScan scan;
	bool found;

	rq_edges_scan_between(&scan, edge->job_id, edge->after_id, edge->after_id);
	found = rq_scan_next(&scan);
	if (found)
		*edge = rq_edge_at(&scan);
	rq_scan_close(&scan);
	return found;
}

/* The edge that an outcome which says "dead" has taken the place of. */
static RqEdge
edge_before(const RqScan *outcome, const RqJob *job)
{
	RqEdge edge = rq_outcome_edge(outcome);

	edge.after_queue_id = job->form->queue_id;
	edge.if_failed = RQ_IF_FAILED_RUN;

	/* A death has an error, unless that was withheld.  PUBLIC enqueues nothing. */
	edge.only_from = rq_outcome_at(outcome).error != NULL
						 ? rq_job_enqueued_by(job)
						 : RQ_ROLE_PUBLIC;
	return edge;
}

/* A job is done after all.  Tell a waiter that has heard of its death, and is not finished. */
static void
correct(const RqScan *outcome, int number, void *arg)
{
	Telling *telling = arg;
	MemoryContext old;
	RqEdge edge;
	RqPack pack;

	if (rq_outcome_at(outcome).end != RQ_END_DEAD)
		return;

	old = MemoryContextSwitchTo(scratch_of(telling));
	edge = edge_before(outcome, telling->jobs[number]);
	if (edge.job_id != edge.after_id && !find_edge(&edge) &&
		!rq_history_find(edge.job_id, &pack) && rq_scan_try_delete(outcome))
	{
		HeapTuple success = outcome_for(telling, &edge, number);

		/* The review removes it again if the waiter is leaving just now. */
		rq_outcomes_insert(&success, 1);
		rq_wake_review_later((RqWaiting){edge.job_id, edge.queue_id});
	}
	MemoryContextSwitchTo(old);
	MemoryContextReset(telling->scratch);
}

static bool
any_was_redriven(RqJob **jobs, int njobs)
{
	for (int i = 0; i < njobs; i++)
		if (jobs[i]->form->flags & RQ_JOB_REDRIVEN)
			return true;
	return false;
}

/*
 * These jobs of one queue have ended: wake the jobs that waited for nothing else.
 * Returns an RqWaiting for each that may have to be cancelled instead.
 * "results" may be NULL, or hold NULLs.
 */
List *
rq_successors_tell(RqJob **jobs, int njobs, RqEnd end, Jsonb **results)
{
	Telling telling;

	/* Not by an initializer, which would clear the arrays for every job. */
	telling.jobs = jobs;
	telling.end = end;
	telling.results = results;
	telling.failed = NIL;
	telling.scratch = NULL;
	telling.bytes = telling.noutcomes = telling.nwaiters = 0;

	if (end == RQ_END_DONE && any_was_redriven(jobs, njobs))
		visit_outcomes(jobs, njobs, correct, &telling);
	rq_visit_rows_of_jobs(RQ_EDGE_BY_PREDECESSOR, jobs, njobs, close_edge,
						  &telling);
	if (telling.scratch != NULL)
	{
		flush(&telling);
		MemoryContextDelete(telling.scratch);
	}
	return telling.failed;
}

/* Undo an outcome that says "dead", unless its waiter has gone on, or is ahead of the job. */
static void
reopen(const RqScan *outcome, int number, void *jobs)
{
	const RqJob *job = ((RqJob **) jobs)[number];
	RqEdge edge = edge_before(outcome, job);
	RqJob *waiter = rq_job_find(edge.job_id);

	if (find_edge(&edge))
	{
		if (edge.if_failed == RQ_IF_FAILED_RUN)
			rq_scan_try_delete(outcome);
	}
	else if (waiter != NULL && waiter->tuple_status == RQ_TUPLE_LIVE &&
			 ((waiter->form->flags & RQ_JOB_AWAITS_JOBS) ||
			  RQ_IS_DEAD(waiter->form->state)) &&
			 !rq_wait_leads_to(job->form->id, waiter) &&
			 rq_scan_try_delete(outcome))
		rq_edges_add(&edge, 1);
}

/*
 * A dead job is being redriven.  Whoever took its death for its end, and still waits
 * for other jobs, waits for it again.  One that has died of the news gets a fresh outcome.
 */
void
rq_successors_hold_again(RqJob **jobs, int njobs)
{
	visit_outcomes(jobs, njobs, reopen, jobs);
}
