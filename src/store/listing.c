/*
 * listing.c
 *		Jobs as users see them: unfinished and finished ones, with a status.
 *
 * A listing is a series of steps, each a range of one index, chosen so that
 * asking for some statuses does not read the jobs that have others.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shared/pool.h"
#include "store/listing.h"

#define ANY (-1)

const char *const rq_status_names[RQ_STATUSES] = {
	"done",	   "cancelled", "expired",	"scheduled", "ready",
	"blocked", "running",	"retrying", "paused",	 "dead",
};

typedef struct Step
{
	RqIndex index;
	int second; /* the lane or state, or ANY */
	int64 low;
	int64 high;
	uint32 statuses;	  /* those that this step is to yield */
	TransactionId holder; /* if valid, only the rows that it holds */
} Step;

struct RqListing
{
	Snapshot snapshot;
	uint32 statuses;
	TimestampTz now;
	List *holdings; /* of this database's workers */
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

/* -1 if there is none of that name. */
int
rq_status_named(const char *name)
{
	for (int status = 0; status < RQ_STATUSES; status++)
		if (strcmp(rq_status_names[status], name) == 0)
			return status;
	return -1;
}

/* Is it leased or in a handler, and not just held by someone who steers it? */
bool
rq_job_is_running(const RqJob *job, List *holdings)
{
	if (!RQ_IS_CLAIMABLE(job->form->state))
		return job->form->state == RQ_LEASED;
	return job->tuple_status == RQ_TUPLE_LOCKED ||
		   (job->tuple_status == RQ_TUPLE_DELETING &&
			rq_holdings_find(holdings, job->holder) != NULL);
}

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
	listing->holdings = rq_pool_holdings();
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

static void
add_step(RqListing *listing, Step step)
{
	MemoryContext old = MemoryContextSwitchTo(listing->context);

	step.statuses &= listing->statuses;
	if (step.statuses != 0)
		listing->steps = lappend(
			listing->steps, memcpy(palloc(sizeof(Step)), &step, sizeof(Step)));
	MemoryContextSwitchTo(old);
}

static void
add_lane(RqListing *listing, int lane, RqStatus status)
{
	add_step(listing, (Step){RQ_JOB_BY_LANE, lane, RQ_ALWAYS, RQ_NEVER,
							 RQ_STATUS_BIT(status)});
}

static void
add_timer(RqListing *listing, RqState state, int64 low, RqStatus status)
{
	add_step(listing, (Step){RQ_JOB_BY_TIMER, (int) state, low, RQ_NEVER,
							 RQ_STATUS_BIT(status)});
}

/* May a job of the queue be running under dispatch or try_now? */
static bool
runs_in_a_session(const RqQueue *queue)
{
	RqQueueEntry *entry = rq_entry_find(queue->key);

	return entry != NULL && entry->sessions > 0;
}

static void
add_unfinished_by_status(RqListing *listing, const RqQueue *queue)
{
	TimestampTz low = RQ_ALWAYS;
	ListCell *cell;

	if ((listing->statuses & RQ_STATUS_BIT(RQ_STATUS_READY)) ||
		((listing->statuses & RQ_STATUS_BIT(RQ_STATUS_RUNNING)) &&
		 runs_in_a_session(queue)))
	{
		for (int lane = RQ_PRIORITIES - 1; lane >= 0; lane--)
			add_step(listing, (Step){RQ_JOB_BY_LANE, lane, RQ_ALWAYS,
									 listing->now, RQ_ANY_STATUS});
		low = listing->now + 1;
	}
	else
	{
		foreach (cell, listing->holdings)
		{
			RqHolding *holding = lfirst(cell);

			if (holding->queue_id == queue->id)
				add_step(listing, (Step){RQ_JOB_BY_ID, ANY, holding->least_id,
										 holding->greatest_id,
										 RQ_STATUS_BIT(RQ_STATUS_RUNNING),
										 holding->xid});
		}
	}

	add_timer(listing, RQ_TIMED, listing->now + 1, RQ_STATUS_SCHEDULED);
	add_timer(listing, RQ_RETRYING, low, RQ_STATUS_RETRYING);
	add_timer(listing, RQ_DEFERRED, low, RQ_STATUS_BLOCKED);
	add_lane(listing, RQ_LANE_PARKED, RQ_STATUS_BLOCKED);
	add_lane(listing, RQ_LANE_LEASED, RQ_STATUS_RUNNING);
	add_lane(listing, RQ_LANE_PAUSED, RQ_STATUS_PAUSED);
	add_lane(listing, RQ_LANE_DEAD, RQ_STATUS_DEAD);
}

/* Go on with the jobs of a queue, or those of them that have a key. */
void
rq_listing_by_queue(RqListing *listing, const RqQueue *queue, const text *key)
{
	uint32 unfinished = RQ_ANY_STATUS & ~RQ_ANY_OUTCOME;

	listing->queue_id = queue->id;
	listing->key = key;

	if (key != NULL || (listing->statuses & unfinished) == unfinished)
		add_step(listing, (Step){key ? RQ_JOB_BY_KEY : RQ_JOB_BY_LANE, ANY,
								 .statuses = unfinished});
	else
		add_unfinished_by_status(listing, queue);

	add_step(listing, (Step){key ? RQ_HISTORY_BY_KEY : RQ_HISTORY_BY_AGE, ANY,
							 listing->now - queue->keep_history, RQ_NEVER,
							 RQ_ANY_OUTCOME});
}

/* Drop whatever is left to list, and go on with one job, of any queue. */
void
rq_listing_by_id(RqListing *listing, int64 id)
{
	drop_steps(listing);
	listing->queue_id = 0;
	listing->id = id;
	add_step(listing, (Step){RQ_JOB_BY_ID, ANY, id, id,
							 RQ_ANY_STATUS & ~RQ_ANY_OUTCOME});
	add_step(listing, (Step){RQ_HISTORY_BY_ID, .statuses = RQ_ANY_OUTCOME});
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

static RqStatus
status_of(const RqListing *listing, const RqJob *job)
{
	static const RqStatus statuses[RQ_STATES] = {
		[RQ_READY] = RQ_STATUS_READY,		 [RQ_TIMED] = RQ_STATUS_READY,
		[RQ_RETRYING] = RQ_STATUS_RETRYING,	 [RQ_DEFERRED] = RQ_STATUS_BLOCKED,
		[RQ_PARKED] = RQ_STATUS_BLOCKED,	 [RQ_PAUSED] = RQ_STATUS_PAUSED,
		[RQ_DEAD_BLOCKING] = RQ_STATUS_DEAD, [RQ_DEAD] = RQ_STATUS_DEAD,
	};

	if (rq_job_is_running(job, listing->holdings))
		return RQ_STATUS_RUNNING;
	if (job->form->state == RQ_TIMED && job->form->claim_at > listing->now)
		return RQ_STATUS_SCHEDULED;
	return statuses[job->form->state];
}

static bool
accept_unfinished(RqListing *listing, const Step *step)
{
	RqJob *job = rq_job_copy(&listing->scan);
	RqStatus status = status_of(listing, job);

	listing->listed =
		(RqListed){job, status,
				   status == RQ_STATUS_DEAD ? job->form->claim_at : RQ_NEVER};
	return (step->statuses & RQ_STATUS_BIT(status)) != 0 &&
		   (!TransactionIdIsValid(step->holder) ||
			job->holder == step->holder);
}

/* Is the pack that the scan is at wanted, and recent enough to be shown? */
static bool
accept_pack(RqListing *listing, const Step *step)
{
	RqQueue *queue;

	rq_history_read(&listing->scan, &listing->pack);
	queue = rq_queue_by_id(listing->pack.queue_id);
	return queue != NULL &&
		   (step->statuses & RQ_STATUS_BIT(listing->pack.outcome)) != 0 &&
		   queue->keep_history > 0 &&
		   listing->pack.finished_at > listing->now - queue->keep_history;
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
		listing->listed = (RqListed){pack->jobs[i], (RqStatus) pack->outcome,
									 pack->finished_at,
									 pack->results ? pack->results[i] : NULL};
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
		else if (!accept_pack(listing, step))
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
	list_free_deep(listing->holdings);
	pfree(listing);
}
