/*
 * listing.c
 *		Jobs as users see them: unfinished and finished ones, with a status.
 *
 * A listing is a series of steps, each a range of one index, chosen so that
 * asking for some statuses does not read the jobs that have others.
 *
 * The rows are those of one snapshot, but whether a job is running is read from
 * its row's lock at the moment the row is reached.  So which step a row belongs
 * to depends only on its contents, and each step yields any wanted status.  A
 * job that starts or stops during the listing is then met exactly once.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/tenant_id.h"
#include "shared/pool.h"
#include "store/listing.h"

#define ANY (-1)
#define UNFINISHED (RQ_ANY_STATUS & ~RQ_ANY_OUTCOME)

typedef struct Step
{
	RqIndex index;
	int second; /* the lane or state, or ANY */
	int64 low;
	int64 high;
	const RqWorkerJobs *worker; /* if set, the range is that of its jobs */
} Step;

struct RqListing
{
	Snapshot snapshot;
	uint32 statuses;
	TimestampTz now;
	List *worker_jobs; /* what this database's workers held at the start */
	MemoryContext context;
	MemoryContext row_context;

	int32 queue_id; /* 0 when looking for an id */
	int64 id;
	const text *key;
	List *steps;
	bool scanning;
	RqScan scan;

	RqPack pack;
	int next_in_pack;
	RqListed listed;
};

/* List the jobs with any of these statuses.  Say which next. */
RqListing *
rq_listing_begin(Snapshot snapshot, uint32 statuses)
{
	RqListing *listing = palloc0(sizeof(RqListing));

	listing->snapshot = snapshot;
	listing->statuses = statuses;
	listing->now = GetCurrentTimestamp();
	listing->context = CurrentMemoryContext;
	listing->row_context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue listing", ALLOCSET_DEFAULT_SIZES);
	listing->worker_jobs = rq_pool_worker_jobs_in(snapshot);
	return listing;
}

static void
drop_steps(RqListing *listing)
{
	if (listing->scanning)
		rq_scan_close(&listing->scan);
	listing->scanning = false;
	listing->pack.njobs = 0;
	list_free_deep(listing->steps);
	listing->steps = NIL;
}

static bool
wants(const RqListing *listing, uint32 statuses)
{
	return (listing->statuses & statuses) != 0;
}

static void
add_step(RqListing *listing, Step step)
{
	MemoryContext old = MemoryContextSwitchTo(listing->context);

	listing->steps = lappend(
		listing->steps, memcpy(palloc(sizeof(Step)), &step, sizeof(Step)));
	MemoryContextSwitchTo(old);
}

/*
 * From what claim_at on a claimable state's rows are wanted for their own
 * status, and can be found by it; RQ_NEVER if they are not.
 */
TimestampTz
rq_listing_timer_start(uint32 statuses, RqState state, TimestampTz now)
{
	if (state == RQ_TIMED)
		return (statuses & RQ_STATUS_BIT(RQ_STATUS_SCHEDULED)) ? now + 1
															   : RQ_NEVER;
	return rq_state_has(state, RQ_HAS_TIMER) &&
				   (statuses & RQ_STATUS_BIT(rq_states[state].status))
			   ? RQ_ALWAYS
			   : RQ_NEVER;
}

/* May a job of the queue be running under dispatch or try_now? */
bool
rq_listing_runs_in_a_session(const RqQueue *queue)
{
	RqQueueEntry *entry = rq_entry_find(queue->key);

	return entry != NULL && rq_limits_runs_in_session(entry);
}

/* Add the steps that read the claimable lanes up to some time, and return it. */
static TimestampTz
add_due_lanes(RqListing *listing, const RqQueue *queue)
{
	bool running = wants(listing, RQ_STATUS_BIT(RQ_STATUS_RUNNING));
	TimestampTz until = RQ_ALWAYS;
	ListCell *cell;

	/* Nothing says which jobs a session runs, and as_of may make any due. */
	if (running && rq_listing_runs_in_a_session(queue))
		until = RQ_NEVER;
	else if (wants(listing, RQ_STATUS_BIT(RQ_STATUS_READY)))
		until = listing->now;

	for (int lane = RQ_PRIORITIES - 1; until != RQ_ALWAYS && lane >= 0; lane--)
	{
		add_step(listing, (Step){RQ_JOB_BY_LANE, lane, RQ_ALWAYS, until});
		add_step(listing, (Step){RQ_JOB_BY_LANE, RQ_FIRST_TENANT_LANE + lane,
								 RQ_ALWAYS, until});
	}

	/* Without the lanes, find the running jobs among the workers' ids. */
	foreach (cell, running && until == RQ_ALWAYS ? listing->worker_jobs : NIL)
	{
		const RqWorkerJobs *worker = lfirst(cell);

		if (worker->queue_id == queue->id)
			add_step(listing, (Step){RQ_JOB_BY_ID, ANY, worker->least_id,
									 worker->greatest_id, worker});
	}
	return until;
}

static void
add_unfinished_by_status(RqListing *listing, const RqQueue *queue)
{
	TimestampTz covered = add_due_lanes(listing, queue);
	uint32 lanes = 0;

	for (int state = 0; state < RQ_STATES; state++)
	{
		const RqStateInfo *info = &rq_states[state];

		if (RQ_IS_CLAIMABLE(state))
		{
			TimestampTz start =
				rq_listing_timer_start(listing->statuses, state, listing->now);

			if (start != RQ_NEVER && covered != RQ_NEVER)
				add_step(listing, (Step){RQ_JOB_BY_TIMER, state,
										 Max(start, covered + 1), RQ_NEVER});
		}
		else if (wants(listing, RQ_STATUS_BIT(info->status)) &&
				 !(lanes & 1U << info->lane))
		{
			add_step(listing,
					 (Step){RQ_JOB_BY_LANE, info->lane, RQ_ALWAYS, RQ_NEVER});
			lanes |= 1U << info->lane;
		}
	}
}

/* Go on with the jobs of a queue, or those of them that have a key. */
void
rq_listing_by_queue(RqListing *listing, const RqQueue *queue, const text *key)
{
	listing->queue_id = queue->id;
	listing->key = key;

	if (key == NULL && (listing->statuses & UNFINISHED) != UNFINISHED)
		add_unfinished_by_status(listing, queue);
	else if (wants(listing, UNFINISHED))
		add_step(listing, (Step){key ? RQ_JOB_BY_KEY : RQ_JOB_BY_LANE, ANY});

	if (wants(listing, RQ_ANY_OUTCOME))
		add_step(listing,
				 (Step){key ? RQ_HISTORY_BY_KEY : RQ_HISTORY_BY_AGE, ANY,
						listing->now - queue->keep_history, RQ_NEVER});
}

/* Drop whatever is left to list, and go on with one job, of any queue. */
void
rq_listing_by_id(RqListing *listing, int64 id)
{
	drop_steps(listing);
	listing->queue_id = 0;
	listing->id = id;
	if (wants(listing, UNFINISHED))
		add_step(listing, (Step){RQ_JOB_BY_ID, ANY, id, id});
	if (wants(listing, RQ_ANY_OUTCOME))
		add_step(listing, (Step){RQ_HISTORY_BY_ID});
}

static void
begin_step(RqListing *listing, const Step *step)
{
	MemoryContext old = MemoryContextSwitchTo(listing->context);
	RqScan *scan = &listing->scan;

	rq_scan_open_visible(scan, step->index, listing->snapshot);
	listing->scanning = true;
	MemoryContextSwitchTo(old);

	if (step->index == RQ_JOB_BY_ID)
		rq_scan_between(scan, 1, step->low, step->high);
	else if (step->index == RQ_HISTORY_BY_ID)
		rq_history_seek(scan, listing->id);
	else
	{
		rq_scan_equal(scan, 1, Int32GetDatum(listing->queue_id));
		if (listing->key != NULL)
			rq_scan_equal(scan, 2, PointerGetDatum(listing->key));
		else if (step->index == RQ_HISTORY_BY_AGE)
			rq_scan_between(scan, 2, step->low, step->high);
		else if (step->second != ANY)
		{
			rq_scan_equal(scan, 2, Int16GetDatum((int16) step->second));
			rq_scan_between(scan, 3, step->low, step->high);
		}
	}
}

static void
end_step(RqListing *listing)
{
	rq_scan_close(&listing->scan);
	listing->scanning = false;
	pfree(linitial(listing->steps));
	listing->steps = list_delete_first(listing->steps);
}

/*
 * A worker's range of ids also has rows of other queues, and rows that other
 * steps yield.  Is this row that worker's step's to yield?
 */
static bool
belongs_to_worker(const RqListing *listing, const RqWorkerJobs *worker,
				  const RqJobForm *form)
{
	ListCell *cell;

	if (form->queue_id != worker->queue_id || !RQ_IS_CLAIMABLE(form->state) ||
		form->claim_at >= rq_listing_timer_start(listing->statuses,
												 form->state, listing->now))
		return false;

	/* Where ranges overlap, the first has it. */
	foreach (cell, listing->worker_jobs)
	{
		const RqWorkerJobs *other = lfirst(cell);

		if (other->queue_id == form->queue_id && other->least_id <= form->id &&
			form->id <= other->greatest_id)
			return other == worker;
	}
	return false;
}

static bool
accept_unfinished(RqListing *listing, const Step *step)
{
	RqJob *job = rq_job_copy(&listing->scan);

	listing->listed =
		rq_listed_unfinished(job, listing->worker_jobs, listing->now);
	return wants(listing, RQ_STATUS_BIT(listing->listed.status)) &&
		   (step->worker == NULL ||
			belongs_to_worker(listing, step->worker, job->form));
}

/* unique_for may keep a pack beyond keep_history, but then it is not shown. */
bool
rq_listing_shows_pack(const RqPack *pack, TimestampTz now)
{
	RqQueue *queue = rq_queue_by_id(pack->queue_id);

	return queue != NULL && queue->keep_history > 0 &&
		   pack->finished_at > now - queue->keep_history;
}

/* Unpack the row that the scan is at, if it is to be listed. */
static bool
accept_pack(RqListing *listing)
{
	if (!wants(listing, RQ_STATUS_BIT(rq_history_outcome(&listing->scan))))
		return false;
	rq_history_read(&listing->scan, &listing->pack);
	return rq_listing_shows_pack(&listing->pack, listing->now);
}

static bool
next_of_pack(RqListing *listing)
{
	const RqPack *pack = &listing->pack;

	while (listing->next_in_pack < pack->njobs)
	{
		int i = listing->next_in_pack++;

		if (listing->queue_id == 0 && pack->jobs[i]->form->id != listing->id)
			continue;
		listing->listed = rq_listed_finished(pack, i);
		return true;
	}
	return false;
}

static bool
advance(RqListing *listing)
{
	while (!next_of_pack(listing))
	{
		const Step *step;

		listing->pack.njobs = listing->next_in_pack = 0;
		MemoryContextReset(listing->row_context);
		if (listing->steps == NIL)
			return false;

		step = linitial(listing->steps);
		if (!listing->scanning)
			begin_step(listing, step);

		if (!rq_scan_next(&listing->scan))
			end_step(listing);
		else if (rq_index_table(step->index) == RQ_TABLE_JOB)
		{
			if (accept_unfinished(listing, step))
				return true;
		}
		else if (!accept_pack(listing))
			listing->pack.njobs = 0;
	}
	return true;
}

/* The next job, good until the next call, or NULL. */
RqListed *
rq_listing_next(RqListing *listing)
{
	MemoryContext old = MemoryContextSwitchTo(listing->row_context);
	bool found = advance(listing);

	MemoryContextSwitchTo(old);
	if (!found)
		return NULL;
	listing->listed.job->snapshot = listing->snapshot;
	return &listing->listed;
}

void
rq_listing_end(RqListing *listing)
{
	drop_steps(listing);
	MemoryContextDelete(listing->row_context);
	list_free_deep(listing->worker_jobs);
	pfree(listing);
}
