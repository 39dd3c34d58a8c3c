/*
 * wake.c
 *		Deciding whether a job has waited long enough, and waking it.
 *
 * A job waits for other jobs, for a signal or for a time, and flags in its row say
 * so.  While they are set, rq_stage_waiting keeps it out of the claimable lanes,
 * whoever pauses, resumes or moves it.  To wake it is to clear them.
 *
 * Nothing counts a job's predecessors.  It goes on waiting for as long as one open
 * edge can be found, and the search for one starts at a floor, so that a million
 * edges are each passed once.
 *
 * The protocol is that of park.c.  A waiter writes its edges or its own row, a
 * predecessor deletes its edge, a sender inserts its signal; and then each looks,
 * seeing rows that have not committed.  Whoever finds nothing that is sure to hold
 * the job, but something that another transaction is at work on, leaves a request
 * to have it looked at again.  So of two last predecessors that each see the other
 * unfinished, at least one asks for a review.  Nobody waits, and no lock is taken.
 *
 * Invariant: a job that waits has an open edge to a job that is in the table, or
 * lacks its signal, or a review of it is requested.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "queue/transition.h"
#include "queue/wake.h"
#include "shared/xact_state.h"
#include "store/edges.h"
#include "store/per_job.h"
#include "store/requests.h"
#include "store/signals.h"

/* Jobs this many ids ahead of one that has ended are unlikely to be ending too. */
#define LOOK_AHEAD 4096

typedef enum Finding
{
	HELD,	   /* for sure, until someone ends what holds it and looks */
	UNSETTLED, /* it depends on how another transaction ends */
	FREE,
	STRANDED /* by a predecessor that failed */
} Finding;

/* One look at a job that waits. */
typedef struct Look
{
	const RqQueue *queue;
	RqJob *job;
	bool may_time_out;
	bool may_strand; /* the caller can cancel the job */
	RqScan outcomes;
	int64 failed_id; /* if it is stranded */
	RqEnd failed_how;
} Look;

/* An edge that has an outcome could not be deleted at the time.  This does it. */
static Finding
look_at_edge(Look *look, const RqScan *scan)
{
	RqEdge edge;

	if (scan->tuple_status != RQ_TUPLE_LIVE)
		return UNSETTLED;
	edge = rq_edge_at(scan);
	if (!rq_outcome_seek(&look->outcomes, edge.job_id, edge.after_id))
		return HELD;
	if (look->outcomes.tuple_status != RQ_TUPLE_LIVE)
		return UNSETTLED;

	look->failed_id = edge.after_id;
	look->failed_how = rq_outcome_at(&look->outcomes).end;
	if (rq_effect_of(look->failed_how, edge.if_failed) != RQ_FREES_WAITER)
		return STRANDED;
	return rq_scan_try_delete(scan) ? FREE : UNSETTLED;
}

/* Go through the edges of a scan until one decides, and close it. */
static Finding
look_through(Look *look, RqScan *edges)
{
	Finding finding = FREE;

	while ((finding == FREE || finding == UNSETTLED) && rq_scan_next(edges))
	{
		Finding next = look_at_edge(look, edges);

		if (next != FREE)
			finding = next;

		/* A million more may follow, and a review will see them once they commit. */
		if (edges->tuple_status == RQ_TUPLE_INSERTING)
			break;
	}
	rq_scan_close(edges);
	return finding;
}

static Finding
look_at_edges(Look *look, int64 failed_id)
{
	int64 id = look->job->form->id;
	Finding finding = FREE;
	RqScan edges;

	rq_scan_open(&look->outcomes, RQ_OUTCOME_BY_WAITER);
	if (failed_id != 0)
	{
		rq_edges_scan_between(&edges, id, failed_id, failed_id);
		finding = look_through(look, &edges);
	}
	if (finding == FREE)
	{
		rq_edges_scan_of(&edges, id);
		finding = look_through(look, &edges);
	}
	rq_scan_close(&look->outcomes);
	return finding;
}

/*
 * Is the job sure to be held by one of its edges some way beyond this predecessor?  The
 * jobs of a fan-in mostly end in order, and a search from the floor would first pass
 * all the edges that open transactions have closed.
 */
bool
rq_wake_is_held_beyond(int64 job_id, int64 after_id)
{
	Look look = {0};
	Finding finding;
	RqScan edges;

	rq_scan_open(&look.outcomes, RQ_OUTCOME_BY_WAITER);
	rq_edges_scan_between(&edges, job_id, after_id + LOOK_AHEAD,
						  after_id + 2 * LOOK_AHEAD);
	finding = look_through(&look, &edges);
	rq_scan_close(&look.outcomes);
	return finding == HELD;
}

/* Like rq_unpark, this is early enough for the claims of this very transaction. */
static void
wake(const Look *look, RqWokenBy cause, const RqSignal *signal)
{
	RqJob *job = look->job;
	TimestampTz now = Min(rq_clock.horizon, rq_now());

	/* A suspended job's run_at is its timeout, and a blocked one's its delay. */
	if ((job->form->flags & RQ_JOB_SUSPENDED) || job->form->run_at < now)
		job->form->run_at = now;
	rq_job_set_woken(job, cause, signal);

	if (job->form->state == RQ_PAUSED)
		rq_put_back(look->queue, job);
	else
		rq_put_waiting(look->queue, job, now);
}

static bool
take(const Look *look)
{
	return rq_take(look->queue, look->job);
}

/* If this returns FREE, the job has been woken. */
static Finding
look_for_signal(const Look *look)
{
	text *name = rq_job_signal_name(look->job);
	Finding finding = UNSETTLED;
	bool uncommitted;
	RqScan scan;

	if (name == NULL)
		return HELD;

	rq_scan_open(&scan, RQ_SIGNAL_BY_NAME);
	if (!rq_signals_seek(&scan, look->job->form->id, name, &uncommitted))
		finding = uncommitted ? UNSETTLED : HELD;
	else if (take(look))
	{
		RqSignal signal = rq_signal_use_up(&scan);

		wake(look, RQ_WOKEN_BY_SIGNAL, &signal);
		finding = FREE;
	}
	rq_scan_close(&scan);
	return finding;
}

/* Act on what is found.  A job that is STRANDED is left taken. */
static Finding
look_at_job(Look *look, int64 failed_id)
{
	RqJob *job = look->job;
	Finding by_signal = look_for_signal(look);
	Finding by_jobs = HELD;
	bool timed_out = look->may_time_out && job->form->state == RQ_SUSPENDED &&
					 job->form->claim_at <= rq_now();

	if (by_signal == FREE)
		return FREE;
	if (job->form->flags & RQ_JOB_AWAITS_JOBS)
		by_jobs = look_at_edges(look, failed_id);
	if (by_jobs != FREE && by_jobs != STRANDED && !timed_out)
		return by_signal == UNSETTLED ? UNSETTLED : by_jobs;

	if ((by_jobs == STRANDED && !look->may_strand) || !take(look))
		return UNSETTLED;
	if (by_jobs == STRANDED)
	{
		rq_job_set_last_error(
			job, psprintf("it waited for job " INT64_FORMAT ", which is %s",
						  look->failed_id, rq_end_name(look->failed_how)));
		return STRANDED;
	}
	wake(look, by_jobs == FREE ? RQ_WOKEN_BY_JOBS : RQ_WOKEN_BY_TIMEOUT, NULL);
	return FREE;
}

/*
 * The job is found before its edges are, and taking it fails if it has changed since.
 * So what we make of the edges of one wait is never applied to a later one.
 */
static Finding
find_and_look(Look *look, RqWaiting waiting)
{
	Finding finding = UNSETTLED;
	RqScan by_id;
	bool busy;

	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	look->job = rq_job_find_with(&by_id, waiting.job_id);
	if (look->job != NULL && look->job->tuple_status != RQ_TUPLE_DELETING)
	{
		/* One that does not wait will look for itself if it begins to. */
		if (!rq_job_is_waiting(look->job))
			finding = FREE;
		else if ((look->queue = rq_queue_try_use(waiting.queue_id, &busy)))
			finding = look_at_job(look, waiting.failed_id);
	}
	rq_scan_close(&by_id);
	return finding;
}

/*
 * Wake a job if what it waits for has happened.  Returns false if that cannot be
 * told yet, or if the job is not in the table: it may be uncommitted, or claimed by
 * this very process.  Without "stranded", the same goes for a job to be cancelled.
 */
bool
rq_wake_try(RqWaiting waiting, RqStranded *stranded)
{
	Look look = {.may_strand = stranded != NULL};
	Finding finding = find_and_look(&look, waiting);

	if (stranded != NULL)
		*stranded =
			(RqStranded){look.queue, finding == STRANDED ? look.job : NULL};
	return finding != UNSETTLED;
}

/*
 * Wake a suspended job whose timeout has come, for a better reason if there is one.
 * Returns false if another transaction is in the way.
 */
bool
rq_wake_timed_out(const RqJobForm *form)
{
	Look look = {.may_time_out = true};

	return find_and_look(&look, (RqWaiting){form->id, form->queue_id}) !=
		   UNSETTLED;
}

/*
 * Have a job looked at again, or its edges and signals removed if it is gone.  Its
 * queue may be uncommitted, or about to be dropped, so that is not locked.
 */
void
rq_wake_review_later(RqWaiting waiting)
{
	RqQueueEntry *entry = rq_entry_find(rq_queue_key(waiting.queue_id));

	rq_requests_add(
		waiting.queue_id, RQ_REQUEST_REVIEW_WAITER, 0,
		cstring_to_text(psprintf(INT64_FORMAT " " INT64_FORMAT, waiting.job_id,
								 waiting.failed_id)));

	/* A queue that has no entry gets every kind of maintenance once it does. */
	if (entry != NULL)
		rq_xact_schedule_maintenance(entry, RQ_ALWAYS);
}

/* What the key of such a request says. */
RqWaiting
rq_wake_read_review(int32 queue_id, const text *key)
{
	char *rest;
	int64 job_id = strtoi64(text_to_cstring(key), &rest, 10);

	return (RqWaiting){job_id, queue_id, strtoi64(rest, NULL, 10)};
}
