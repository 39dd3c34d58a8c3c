/*
 * workflow_status.c
 *		How far a workflow has come, and what holds it.
 *
 * All of this only reads, so it works on a standby too.  Nothing is counted in
 * advance: progress reads each edge and outcome of its job.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/access.h"
#include "api/rows.h"
#include "queue/order.h"
#include "queue/predecessors.h"
#include "queue/wait_graph.h"
#include "store/keyscan.h"
#include "store/listing.h"

#define DEFAULT_MAX_EDGES 1000
#define MAX_EDGES 100000

static bool
find_job(int64 id, RqAwaited *awaited)
{
	RqScan by_id;
	bool found;

	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	found = rq_awaited_find(&by_id, id, awaited);
	rq_scan_close(&by_id);
	return found;
}

/* The job of the first argument, which the caller must be allowed to see. */
static RqJob *
read_job(FunctionCallInfo fcinfo)
{
	int64 id = rq_arg_job_id(fcinfo, 0);
	RqAwaited awaited;

	rq_catalog_enter();
	if (!find_job(id, &awaited))
		rq_no_such_job(id);
	rq_awaited_check(awaited.job, RQ_MAY_READ);
	return awaited.job;
}

typedef struct Progress
{
	RqScan jobs;
	int64 done;
	int64 failed;
	int64 waiting;
} Progress;

/* A dead job's edge stays open if its waiter waits for a redrive. */
static bool
count_predecessor(int64 job_id, int64 after_id, const RqEnded *ended,
				  void *arg)
{
	Progress *progress = arg;

	if (ended != NULL)
	{
		progress->done += ended->end == RQ_END_DONE;
		progress->failed += ended->end != RQ_END_DONE;
		return true;
	}

	rq_scan_equal(&progress->jobs, 1, Int64GetDatum(after_id));
	if (rq_scan_next(&progress->jobs) &&
		RQ_IS_DEAD(rq_job_form(&progress->jobs)->state))
		progress->failed++;
	else
		progress->waiting++;
	rq_scan_reset(&progress->jobs);
	return true;
}

static void
add_progress(RqResultRow *row, const RqJob *job)
{
	Progress progress = {0};

	rq_scan_open_visible(&progress.jobs, RQ_JOB_BY_ID, NULL);
	rq_edges_list_predecessors(progress.jobs.snapshot, job->form->id,
							   count_predecessor, &progress);
	rq_scan_close(&progress.jobs);

	rq_add_bigint(row, progress.done + progress.failed + progress.waiting);
	rq_add_bigint(row, progress.done);
	rq_add_bigint(row, progress.failed);
	rq_add_bigint(row, progress.waiting);
}

RQ_SQL_FUNCTION(progress)
{
	RqResultRow row = {0};

	add_progress(&row, read_job(fcinfo));
	return rq_result_datum(fcinfo, &row);
}

/* A pair of jobs that has been listed, or with two equal ids a job that was met. */
typedef struct Pair
{
	int64 job_id;
	int64 after_id;
} Pair;

typedef struct Graph
{
	FunctionCallInfo fcinfo;
	HTAB *seen;			 /* of Pair */
	StringInfoData next; /* the ids of the jobs met, in that order */
	int room;			 /* for so many more edges */
} Graph;

static bool
is_new(Graph *graph, Pair pair)
{
	bool found;

	hash_search(graph->seen, &pair, HASH_ENTER, &found);
	return !found;
}

static void
meet(Graph *graph, int64 id)
{
	if (is_new(graph, (Pair){id, id}))
		appendBinaryStringInfo(&graph->next, (char *) &id, sizeof(id));
}

/* NULL if the job is gone, or is not the caller's to see. */
static const char *
state_of(int64 id, bool visible)
{
	RqAwaited awaited;

	if (!find_job(id, &awaited) ||
		!(visible || rq_awaited_allows(awaited.job, RQ_MAY_READ)))
		return NULL;
	return awaited.has_ended ? rq_end_name(awaited.ended.end)
							 : rq_status_names[rq_job_status(awaited.job)];
}

/* The caller may see one of the two jobs, so the predecessor's state is no secret. */
static bool
add_edge(int64 job_id, int64 after_id, const RqEnded *ended, void *arg)
{
	Graph *graph = arg;
	RqResultRow row = {0};
	const char *after_state;

	if (!is_new(graph, (Pair){job_id, after_id}))
		return true;

	after_state = state_of(after_id, true);
	if (after_state == NULL && ended != NULL)
		after_state = rq_end_name(ended->end);
	rq_add_bigint(&row, job_id);
	rq_add_string(&row, state_of(job_id, false));
	rq_add_bigint(&row, after_id);
	rq_add_string(&row, after_state);
	rq_result_set_add(graph->fcinfo, &row);

	meet(graph, job_id);
	meet(graph, after_id);
	return --graph->room > 0;
}

/* The walk goes on only from the jobs that the caller may see. */
RQ_SQL_FUNCTION(job_graph)
{
	HASHCTL info = {.keysize = sizeof(Pair),
					.entrysize = sizeof(Pair),
					.hcxt = CurrentMemoryContext};
	int64 id = read_job(fcinfo)->form->id;
	Graph graph = {.fcinfo = fcinfo,
				   .seen = hash_create("retry_queue graph", 64, &info,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
				   .room =
					   rq_arg_int(fcinfo, 1, DEFAULT_MAX_EDGES, 1, MAX_EDGES)};
	Snapshot snapshot = RegisterSnapshot(rq_fresh_snapshot());
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;

	rq_result_set_begin(fcinfo);
	initStringInfo(&graph.next);
	meet(&graph, id);

	old = MemoryContextSwitchTo(scratch);
	for (; graph.room > 0 && graph.next.cursor < graph.next.len;
		 graph.next.cursor += sizeof(id))
	{
		RqAwaited awaited;

		MemoryContextReset(scratch);
		memcpy(&id, graph.next.data + graph.next.cursor, sizeof(id));
		if (!find_job(id, &awaited) ||
			!rq_awaited_allows(awaited.job, RQ_MAY_READ))
			continue;
		rq_edges_list_predecessors(snapshot, id, add_edge, &graph);
		if (graph.room > 0)
			rq_edges_list_waiters(snapshot, awaited.job, add_edge, &graph);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
	UnregisterSnapshot(snapshot);
	PG_RETURN_VOID();
}

/* The job that this one is behind in its ordering key, or 0. */
static int64
key_blocker(const RqJob *job)
{
	const RqQueue *queue = rq_queue_by_id(job->form->queue_id);

	return queue != NULL ? rq_order_blocker(queue, job) : 0;
}

/* What holds a job, by its edges or its ordering key; 0 if nothing does. */
static int64
root_cause(const RqJob *job)
{
	RqWokenBy woken_by = rq_job_woken_by(job);
	RqJob *cause;
	int64 id;

	check_stack_depth();
	if (!(job->form->flags & RQ_JOB_AWAITS_JOBS))
	{
		/* One that was woken early keeps edges, which a walk from it would follow. */
		id = key_blocker(job);
		if (id == 0 || woken_by == RQ_WOKEN_BY_SIGNAL ||
			woken_by == RQ_WOKEN_BY_TIMEOUT)
			return id;
	}

	/* A walk reads each key once, so it may stop at a job that is not the head. */
	id = rq_wait_root_cause(job);
	if (id != 0 && (cause = rq_job_find(id)) != NULL &&
		!RQ_IS_DEAD(cause->form->state) && cause->form->state != RQ_PAUSED &&
		key_blocker(cause) != 0)
	{
		int64 deeper = root_cause(cause);

		return deeper != 0 ? deeper : id;
	}
	return id;
}

/* What does not apply is NULL, and so is all of it if the job has left. */
RQ_SQL_FUNCTION(wait_status)
{
	RqResultRow row = {0};
	RqJob *job;

	rq_catalog_enter();
	if ((job = rq_job_find(PG_GETARG_INT64(0))) != NULL)
	{
		rq_awaited_check(job, RQ_MAY_READ);
		rq_add_pointer(&row, rq_job_is_waiting(job) ? rq_job_signal_name(job)
													: NULL);
		rq_add_id(&row, root_cause(job));
		if (job->form->flags & RQ_JOB_AWAITS_JOBS)
			add_progress(&row, job);
	}
	return rq_result_datum(fcinfo, &row);
}

/* Does a job wait for this dead one, or for one that is behind it in its key? */
static bool
holds_others(const RqJob *dead)
{
	bool holds = rq_wait_has_waiters(dead);
	RqScan scan;

	if (holds || dead->form->state != RQ_DEAD_BLOCKING)
		return holds;

	rq_scan_open_visible(&scan, RQ_JOB_BY_ORDERING_KEY, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(dead->form->queue_id));
	rq_scan_equal(&scan, 2,
				  PointerGetDatum(rq_job_text(dead, RQ_ORDERING_KEY)));
	rq_scan_between(&scan, 3, dead->form->id + 1, RQ_NEVER);
	while (!holds && rq_scan_next(&scan))
		holds = rq_wait_has_waiters(&(RqJob){.form = rq_job_form(&scan)});
	rq_scan_close(&scan);
	return holds;
}

/* The dead job that an awaited one is, or is behind in its key; or 0. */
static int64
dead_holder_of(int64 id)
{
	RqJob *job = rq_job_find(id);

	if (job == NULL || RQ_IS_DEAD(job->form->state))
		return job ? id : 0;
	id = key_blocker(job);
	job = id != 0 ? rq_job_find(id) : NULL;
	return job && job->form->state == RQ_DEAD_BLOCKING ? id : 0;
}

/* Does the queue have fewer edges to its jobs than it has dead jobs? */
static bool
has_fewer_edges(RqScan *edges, RqScan *dead)
{
	while (rq_scan_next(dead))
		if (!rq_scan_next(edges))
			return true;
	return false;
}

static void
start_scans(RqScan *edges, RqScan *dead, const RqQueue *queue)
{
	rq_scan_reset(edges);
	rq_scan_from_floor(edges, queue->id, NULL);
	rq_scan_reset(dead);
	rq_scan_in_lane(dead, queue->id, RQ_LANE_DEAD);
}

/* Either side can have millions of rows, so go through the smaller. */
static void
add_dead_holders(FunctionCallInfo fcinfo, const RqQueue *queue)
{
	HASHCTL info = {.keysize = sizeof(int64),
					.entrysize = sizeof(int64),
					.hcxt = CurrentMemoryContext};
	HTAB *holders = hash_create("retry_queue holders", 16, &info,
								HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue holder", ALLOCSET_DEFAULT_SIZES);
	RqResultRow row = {0};
	int64 example = 0;
	bool by_edges;
	RqScan edges;
	RqScan dead;

	rq_scan_open(&edges, RQ_EDGE_BY_PREDECESSOR);
	rq_scan_open_visible(&dead, RQ_JOB_BY_LANE, NULL);
	start_scans(&edges, &dead, queue);
	by_edges = has_fewer_edges(&edges, &dead);
	start_scans(&edges, &dead, queue);
	while (rq_scan_next(by_edges ? &edges : &dead))
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		int64 id = 0;

		if (by_edges)
			id = dead_holder_of(rq_edge_at(&edges).after_id);
		else if (holds_others(rq_job_copy(&dead)))
			id = rq_job_form(&dead)->id;
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);

		if (id != 0)
			hash_search(holders, &id, HASH_ENTER, NULL);
		example = example != 0 ? example : id;
	}
	rq_scan_close(&edges);
	rq_scan_close(&dead);

	rq_add_string(&row, queue->name);
	rq_add_bigint(&row, hash_get_num_entries(holders));
	rq_add_id(&row, example);
	if (example != 0)
		rq_result_set_add(fcinfo, &row);
	hash_destroy(holders);
	MemoryContextDelete(scratch);
}

RQ_SQL_FUNCTION(dead_holders)
{
	ListCell *cell;

	rq_catalog_enter();
	rq_result_set_begin(fcinfo);
	foreach (cell, rq_queue_ids())
	{
		const RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		/* Most queues are known to have no edges, however many jobs are dead. */
		if (queue != NULL && rq_access_watches(queue) &&
			rq_key_floor(RQ_EDGE_BY_PREDECESSOR, queue->id, NULL) != RQ_NEVER)
			add_dead_holders(fcinfo, queue);
	}
	PG_RETURN_VOID();
}
