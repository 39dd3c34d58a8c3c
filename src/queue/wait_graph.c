/*
 * wait_graph.c
 *		Following what jobs wait for.
 *
 * A job waits for its predecessors, and for the earlier jobs of its ordering key.  A
 * new job has the greatest id and no waiters, so it closes no cycle.  One that is
 * suspended or replaced can, and is checked once its edges are written.  The walk
 * follows edges that have not committed too, so of two transactions that close a
 * cycle between them at least one is refused.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "queue/wait_graph.h"
#include "shared/job_waiters.h"
#include "store/edges.h"
#include "store/find.h"
#include "store/requests.h"

/* A breadth-first walk from one job. */
typedef struct Walk
{
	const RqJob *start;
	MemoryContext caller;
	MemoryContext context;
	MemoryContext scratch;
	HTAB *seen;			/* of ids */
	HTAB *keys;			/* of KeySeen */
	StringInfoData ids; /* in the order of their turns */
	RqScan by_id;

	RqJob *job;	  /* the one reached; NULL if it is not in the table for us */
	int64 id;	  /* of that one */
	bool is_held; /* by another job */
	bool came_back; /* it has an edge to the start */
} Walk;

typedef struct KeySeen
{
	uint64 hash;
	int64 below; /* the key's jobs before this id have been met */
} KeySeen;

static HTAB *
new_table(MemoryContext context, Size entry_size)
{
	HASHCTL info = {
		.keysize = sizeof(int64), .entrysize = entry_size, .hcxt = context};

	return hash_create("retry_queue jobs met", 64, &info,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
meet(Walk *walk, int64 id)
{
	bool found;

	walk->is_held = true;
	walk->came_back |= id == walk->start->form->id;
	hash_search(walk->seen, &id, HASH_ENTER, &found);
	if (!found && id != walk->start->form->id)
		appendBinaryStringInfo(&walk->ids, (char *) &id, sizeof(id));
}

static bool
awaits_jobs(const RqJob *job)
{
	return job != NULL && (job->form->flags & RQ_JOB_AWAITS_JOBS) != 0;
}

/*
 * A job that was woken early keeps edges that hold it no longer.  One that is being
 * suspended has edges before its row says so, and may commit while we read them.
 */
static void
follow_edges(Walk *walk)
{
	bool waits = walk->job == walk->start || awaits_jobs(walk->job);
	RqScan scan;

	if (!waits && walk->job != NULL &&
		walk->job->tuple_status == RQ_TUPLE_LIVE)
		return;

	rq_edges_scan_of(&scan, walk->id);
	while (rq_scan_next(&scan))
	{
		waits = waits || scan.tuple_status == RQ_TUPLE_INSERTING ||
				awaits_jobs(rq_job_find(walk->id));
		if (waits)
			meet(walk, rq_edge_at(&scan).after_id);
	}
	rq_scan_close(&scan);
}

/* Of the jobs ahead in a key, only the head and those with edges lead anywhere. */
static void
follow_key(Walk *walk, const text *key)
{
	int32 queue_id = walk->job->form->queue_id;
	uint64 hash = rq_key_hash(queue_id, key);
	bool known;
	KeySeen *seen = hash_search(walk->keys, &hash, HASH_ENTER, &known);
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_ORDERING_KEY);
	if (known)
	{
		rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
		rq_scan_equal(&scan, 2, PointerGetDatum(key));
		rq_scan_between(&scan, 3, seen->below, walk->id - 1);
	}
	else
	{
		rq_scan_from_floor(&scan, queue_id, key);
		rq_scan_below(&scan, walk->id);
	}
	seen->below = known ? Max(seen->below, walk->id) : walk->id;

	for (bool first = true; rq_scan_next(&scan); first = false)
		if (first || scan.tuple_status != RQ_TUPLE_LIVE ||
			(rq_job_form(&scan)->flags & RQ_JOB_AWAITS_JOBS))
			meet(walk, rq_job_form(&scan)->id);
	rq_scan_close(&scan);
}

static void
follow(Walk *walk)
{
	text *key = walk->job ? rq_job_text(walk->job, RQ_ORDERING_KEY) : NULL;

	walk->is_held = false;
	follow_edges(walk);
	if (key != NULL)
		follow_key(walk, key);
}

static void
begin_walk(Walk *walk, const RqJob *start)
{
	*walk = (Walk){.start = start,
				   .caller = CurrentMemoryContext,
				   .job = unconstify(RqJob *, start),
				   .id = start->form->id};
	walk->context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue walk", ALLOCSET_DEFAULT_SIZES);
	walk->scratch = AllocSetContextCreate(walk->context, "retry_queue job",
										  ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(walk->context);
	walk->seen = new_table(walk->context, sizeof(int64));
	walk->keys = new_table(walk->context, sizeof(KeySeen));
	initStringInfo(&walk->ids);
	rq_scan_open(&walk->by_id, RQ_JOB_BY_ID);
	MemoryContextSwitchTo(walk->scratch);
}

/* Go on to the next job.  Returns false if there is none. */
static bool
step(Walk *walk)
{
	if (walk->ids.cursor == walk->ids.len)
		return false;

	memcpy(&walk->id, walk->ids.data + walk->ids.cursor, sizeof(int64));
	walk->ids.cursor += sizeof(int64);
	MemoryContextReset(walk->scratch);
	walk->job = rq_job_find_with(&walk->by_id, walk->id);
	follow(walk);
	return true;
}

static void
end_walk(Walk *walk)
{
	MemoryContextSwitchTo(walk->caller);
	rq_scan_close(&walk->by_id);
	MemoryContextDelete(walk->context);
}

static void
refuse(int64 job_id, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("job " INT64_FORMAT " would wait for ever", job_id),
			errdetail("%s", detail), errhint("%s", hint));
}

/* Call this before the edges are written. */
void
rq_wait_refuse_self(int64 job_id, const RqAfter *after)
{
	for (int i = 0; i < after->count; i++)
		if (after->ids[i] == job_id)
			refuse(job_id, "It would wait for itself.",
				   "Leave its own id out.");
}

/* Does the job come after the waiter in an ordering key? */
static bool
is_behind(const RqJob *job, const RqJob *waiter)
{
	text *key = rq_job_text(waiter, RQ_ORDERING_KEY);

	return job != NULL && key != NULL &&
		   job->form->queue_id == waiter->form->queue_id &&
		   job->form->id > waiter->form->id &&
		   rq_keys_equal(key, rq_job_text(job, RQ_ORDERING_KEY));
}

/* Has any edge, committed or not, the job as its predecessor? */
bool
rq_wait_has_waiters(const RqJob *job)
{
	bool found;
	RqScan scan;

	rq_edges_scan_to(&scan, job->form->queue_id, job->form->id);
	found = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return found;
}

/* The waiter's edges have been written.  Refuse them if they lead back to it. */
void
rq_wait_refuse_cycle(const RqJob *waiter)
{
	int64 id = waiter->form->id;
	Walk walk;

	if (rq_job_text(waiter, RQ_ORDERING_KEY) == NULL &&
		!rq_wait_has_waiters(waiter))
		return;

	begin_walk(&walk, waiter);
	for (follow(&walk); step(&walk);)
	{
		/* The waiter's own row may be deleted, so no scan of its key need meet it. */
		if (is_behind(walk.job, waiter))
			refuse(
				id,
				psprintf("It would wait for job " INT64_FORMAT
						 ", which is behind it with the same ordering_key.",
						 walk.id),
				"Give the jobs that it waits for another ordering_key, or none.");
		if (walk.came_back)
			refuse(id,
				   psprintf("It would wait for job " INT64_FORMAT
							", which waits for it.",
							walk.id),
				   "Leave one of the waits out of the cycle.");
	}
	end_walk(&walk);
}

/* Would an edge from the waiter to the job with this id close a cycle? */
bool
rq_wait_leads_to(int64 id, const RqJob *waiter)
{
	bool leads = false;
	Walk walk;

	begin_walk(&walk, waiter);
	for (meet(&walk, id); !leads && step(&walk);)
		leads = walk.came_back || is_behind(walk.job, waiter);
	end_walk(&walk);
	return leads;
}

/*
 * The job that most needs attention among those that hold this one, however
 * indirectly: a dead one, or else a paused one, or else the nearest that is held by
 * no other.  Returns 0 if there is none.
 */
int64
rq_wait_root_cause(const RqJob *waiter)
{
	int64 dead = 0;
	int64 paused = 0;
	int64 nearest = 0;
	Walk walk;

	begin_walk(&walk, waiter);
	for (follow(&walk); dead == 0 && step(&walk);)
	{
		if (walk.job == NULL)
			continue;
		if (RQ_IS_DEAD(walk.job->form->state))
			dead = walk.id;
		else if (paused == 0 && walk.job->form->state == RQ_PAUSED)
			paused = walk.id;
		else if (nearest == 0 && !walk.is_held)
			nearest = walk.id;
	}
	end_walk(&walk);

	if (dead != 0)
		return dead;
	return paused != 0 ? paused : nearest;
}

/* Does a session wait for the job, or another job that is not to be cancelled? */
bool
rq_wait_is_needed(const RqJob *job)
{
	bool needed = rq_job_waiters_include(job->form->id);
	RqScan scan;

	rq_edges_scan_to(&scan, job->form->queue_id, job->form->id);
	while (!needed && rq_scan_next(&scan))
	{
		RqJob *waiter = rq_job_find(rq_edge_at(&scan).job_id);

		needed = scan.tuple_status == RQ_TUPLE_INSERTING ||
				 (awaits_jobs(waiter) &&
				  !rq_requests_include(waiter, RQ_REQUEST_CANCEL));
	}
	rq_scan_close(&scan);
	return needed;
}
