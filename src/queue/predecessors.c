/*
 * predecessors.c
 *		Making a job wait for others.
 *
 * A predecessor may be ending just as its edge is written.  Whoever ends it deletes
 * its row and then looks for edges, so we write the edge and then look at the row
 * again.  If that is still there, locked by a handler or not, our edge will be seen.
 * If another transaction has deleted it, that may have looked already, and then only
 * its commit can tell us the outcome.  So we wait for it, as a foreign key's check
 * would.
 *
 * The queue of each predecessor is kept from being dropped meanwhile.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "handler/run.h"
#include "queue/predecessors.h"
#include "store/history.h"
#include "store/per_job.h"

#define EDGES_AT_ONCE 1024

typedef struct Linking
{
	RqWaiting waiting;
	RqIfFailed if_failed;
	bool has_waited;	  /* so it may have outcomes already */
	const RqQueue *queue; /* of the last predecessor */
	RqScan by_id;
	RqScan outcomes;

	int nedges;
	RqEdge edges[EDGES_AT_ONCE];
	bool may_race[EDGES_AT_ONCE];
} Linking;

/* Returns false if there is no trace of it.  "by_id" is a scan of RQ_JOB_BY_ID. */
bool
rq_awaited_find(RqScan *by_id, int64 id, RqAwaited *awaited)
{
	RqJob *job = rq_job_find_with(by_id, id);
	RqPack pack;

	/* The job being called is sure to be settled later, unlike others claimed here. */
	if (job == NULL && rq_run_is_calling(id))
		job = rq_run_hidden_job(id);
	else if (job == NULL)
		rq_run_peek_job(id);

	*awaited = (RqAwaited){job, job != NULL};
	if (job != NULL)
	{
		awaited->has_ended = RQ_IS_DEAD(job->form->state);
		if (awaited->has_ended)
			awaited->ended = rq_ended(job, RQ_END_DEAD, NULL);
	}
	else if (rq_history_find(id, &pack))
	{
		Jsonb *result = pack.results ? pack.results[0] : NULL;

		awaited->job = pack.jobs[0];
		awaited->has_ended = true;
		awaited->ended =
			rq_ended(awaited->job, (RqEnd) pack.outcome,
					 result ? DatumGetJsonbP(PointerGetDatum(result)) : NULL);
	}
	return awaited->job != NULL;
}

/*
 * Did the current user enqueue the job, or has it this privilege on the queue?  To
 * see how far a job has come takes RQ_MAY_READ.  To wait for it takes RQ_MAY_MANAGE,
 * because a waiter keeps a cascade from cancelling it.
 */
bool
rq_awaited_allows(const RqJob *job, RqPrivilege privilege)
{
	const RqQueue *queue = rq_queue_by_id(job->form->queue_id);
	Oid producer = rq_job_enqueued_by(job);

	return queue != NULL &&
		   (rq_acl_allows(&queue->acl, GetUserId(), privilege) ||
			(OidIsValid(producer) &&
			 has_privs_of_role(GetUserId(), producer)));
}

void
rq_awaited_check(const RqJob *job, RqPrivilege privilege)
{
	if (!rq_awaited_allows(job, privilege))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for job " INT64_FORMAT, job->form->id),
			errhint(
				"This is for the role that enqueued the job, and for roles with the privilege \"%s\" on its queue.",
				rq_privilege_name(privilege)));
}

/* Record how a predecessor has ended, unless that leaves its edge open. */
static RqEffect
note_end(Linking *linking, const RqEdge *edge, const RqAwaited *awaited)
{
	RqEffect effect = awaited->has_ended
						  ? rq_effect_of(awaited->ended.end, edge->if_failed)
						  : RQ_HOLDS_WAITER;

	if (effect != RQ_HOLDS_WAITER)
	{
		RqEnded ended = rq_ended_for(edge, awaited->job, awaited->ended);
		HeapTuple outcome = rq_outcome_form(edge, &ended);

		rq_outcomes_insert(&outcome, 1);
		heap_freetuple(outcome);
	}
	if (effect == RQ_CANCELS_WAITER)
		linking->waiting.failed_id = edge->after_id;
	return effect;
}

/* Does the outcome of an earlier wait stand?  A dead job may have come back. */
static bool
is_known_to_have_ended(Linking *linking, int64 id, bool found)
{
	RqScan *scan = &linking->outcomes;

	if (!linking->has_waited ||
		!rq_outcome_seek(scan, linking->waiting.job_id, id))
		return false;
	return !found || rq_outcome_at(scan).end != RQ_END_DEAD ||
		   !rq_scan_try_delete(scan);
}

static void
look_first(Linking *linking, int64 id)
{
	RqEdge *edge = &linking->edges[linking->nedges];
	RqAwaited awaited;
	bool found = rq_awaited_find(&linking->by_id, id, &awaited);
	int32 queue_id;

	if (is_known_to_have_ended(linking, id, found))
		return;
	if (!found)
		rq_no_such_job(id);
	rq_awaited_check(awaited.job, RQ_MAY_MANAGE);

	queue_id = awaited.job->form->queue_id;
	if (linking->queue == NULL || linking->queue->id != queue_id)
		linking->queue = rq_queue_use(queue_id);
	if (linking->queue == NULL)
		rq_no_such_job(id);

	*edge = (RqEdge){linking->waiting.job_id, id, linking->waiting.queue_id,
					 queue_id, linking->if_failed};
	if (!rq_acl_allows(&linking->queue->acl, GetUserId(), RQ_MAY_MANAGE))
		edge->only_from = rq_job_enqueued_by(awaited.job);
	switch (note_end(linking, edge, &awaited))
	{
		case RQ_HOLDS_WAITER:
			/* Nobody else can end a job whose row we have written. */
			linking->may_race[linking->nedges++] = !awaited.job->mine;
			break;
		case RQ_CANCELS_WAITER:
			linking->may_race[linking->nedges++] = false;
			break;
		case RQ_FREES_WAITER:
			break;
	}
}

/* If the predecessor has ended since, wake.c will find its outcome and the edge. */
static void
look_again(Linking *linking, const RqEdge *edge)
{
	RqAwaited awaited;
	bool found;

	while (
		(found = rq_awaited_find(&linking->by_id, edge->after_id, &awaited)) &&
		awaited.job->tuple_status == RQ_TUPLE_DELETING)
		XactLockTableWait(awaited.job->holder, NULL, NULL, XLTW_None);

	if (found && !awaited.has_ended)
		return;

	if (rq_outcome_seek(&linking->outcomes, edge->job_id, edge->after_id))
	{
		if (rq_effect_of(rq_outcome_at(&linking->outcomes).end,
						 edge->if_failed) == RQ_CANCELS_WAITER)
			linking->waiting.failed_id = edge->after_id;
	}
	else if (found)
		note_end(linking, edge, &awaited);
	else
		rq_no_such_job(edge->after_id);
}

static void
link_some(Linking *linking, const int64 *ids, int count)
{
	MemoryContext scratch = CurrentMemoryContext;

	linking->nedges = 0;
	for (int i = 0; i < count; i++)
	{
		look_first(linking, ids[i]);
		MemoryContextReset(scratch);
	}
	rq_edges_add(linking->edges, linking->nedges);
	for (int i = 0; i < linking->nedges; i++)
	{
		if (linking->may_race[i])
			look_again(linking, &linking->edges[i]);
		MemoryContextReset(scratch);
	}
}

/*
 * Give a job edges to these predecessors, in place of any that it has.  Once its row
 * says that it waits, the caller must pass what this returns to rq_leave_or_wake.
 */
RqWaiting
rq_predecessors_add(const RqJob *waiter, const RqAfter *after)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue edges", ALLOCSET_DEFAULT_SIZES);
	Linking *linking = palloc(sizeof(Linking));
	MemoryContext old;
	RqWaiting waiting = {waiter->form->id, waiter->form->queue_id};

	linking->waiting = waiting;
	linking->if_failed = after->if_failed;
	linking->queue = NULL;

	/* Only a job that has run can have waited before. */
	linking->has_waited =
		waiter->taken && (waiter->form->flags & RQ_JOB_HAS_EDGES);
	if (linking->has_waited)
		rq_edges_delete(waiting.job_id);

	rq_scan_open(&linking->by_id, RQ_JOB_BY_ID);
	rq_scan_open(&linking->outcomes, RQ_OUTCOME_BY_WAITER);
	old = MemoryContextSwitchTo(scratch);
	for (int done = 0; done < after->count; done += EDGES_AT_ONCE)
		link_some(linking, after->ids + done,
				  Min(after->count - done, EDGES_AT_ONCE));
	MemoryContextSwitchTo(old);
	rq_scan_close(&linking->outcomes);
	rq_scan_close(&linking->by_id);

	waiting = linking->waiting;
	pfree(linking);
	MemoryContextDelete(scratch);
	return waiting;
}
