/*
 * claim.c
 *		Choosing and taking the jobs that run next.
 *
 * One claim serves workers, dispatch, try_now and receive.  It is admitted under
 * the queue's limits, and walks the due lanes in order of priority; walk.c deals
 * with each job that it meets.  Where there are tenants or a breaker, fair.c
 * chooses the lanes instead.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "policy/priority.h"
#include "queue/claim.h"
#include "queue/fair.h"
#include "queue/resync.h"
#include "queue/dispatch_rotation.h"
#include "queue/settle.h"
#include "queue/suspect.h"
#include "queue/transition.h"
#include "shared/locks.h"
#include "store/requests.h"
#include "store/tenants.h"

/* Two walks for this many jobs would fight over every page and row of a lane. */
#define LONG_WALK 200

/*
 * The queue whose last long walk here took all that it met, and no ordering key.
 * A stretch begins past jobs that may not have been taken yet, and the jobs of
 * their keys would be parked for nothing.
 */
static int32 flowing_queue;

static bool
is_long(const RqWalk *walk, int wanted)
{
	return walk->exec->in_worker && wanted >= LONG_WALK;
}

/*
 * Long walks take turns at the lane: to reserve a stretch of it if they can, and
 * otherwise for the whole walk.  Returns true if the turn is still ours.
 */
static bool
open_in_turn(RqLaneScan *lane, const RqClaim *claim, int number, int wanted)
{
	const RqQueue *queue = claim->queue;

	rq_lock(RQ_LOCK_CLAIM, queue->id, ExclusiveLock, true);
	if (flowing_queue == queue->id &&
		rq_lane_reserve(lane, queue, number, claim->horizon, wanted))
	{
		rq_unlock(RQ_LOCK_CLAIM, queue->id, ExclusiveLock);
		return false;
	}
	rq_lane_open(lane, queue, number, claim->horizon, NULL);
	return true;
}

static bool
has_ordering_keys(const RqClaim *claim)
{
	for (int i = 0; i < claim->njobs; i++)
		if (claim->jobs[i]->is_head)
			return true;
	return false;
}

/* Claim from one lane until there are so many jobs.  False to end the claim. */
static bool
walk_lane(RqWalk *walk, int lane_number, int until, RqPosition *front)
{
	RqClaim *claim = walk->claim;
	int wanted = until - claim->njobs;
	bool has_turn = false;
	RqLaneScan lane;
	RqWalked walked;

	if (is_long(walk, wanted))
		has_turn = open_in_turn(&lane, claim, lane_number, wanted);
	else
		rq_lane_open(&lane, claim->queue, lane_number, claim->horizon,
					 walk->exec->in_caller ? front : NULL);
	walked = rq_walk_lane(walk, &lane, until);
	rq_lane_close(&lane);
	*front = walked.front;

	if (has_turn)
		rq_unlock(RQ_LOCK_CLAIM, claim->queue->id, ExclusiveLock);
	if (is_long(walk, wanted))
		flowing_queue = walked.left.at <= claim->horizon && !walked.stopped &&
								walk->passed == 0 && !has_ordering_keys(claim)
							? claim->queue->id
							: 0;

	/* To fill up after a stretch would be to take from another's. */
	if (is_long(walk, wanted) && !has_turn && claim->njobs > 0)
		return false;
	return !walked.stopped && walk->casualty == NULL;
}

static void
walk_lanes(RqWalk *walk, int wanted)
{
	RqClaim *claim = walk->claim;
	RqPosition marks[RQ_MARKED_LANES];
	RqPosition *fronts = claim->cursors;

	if (!walk->exec->in_caller)
	{
		rq_lane_fronts(claim->queue, marks);
		fronts = marks;
	}
	if (rq_fair_is_needed(claim))
	{
		/* With only a breaker there is one lane, but it is walked by slices. */
		bool in_turn = is_long(walk, wanted) &&
					   !rq_entry_has_tenants(claim->queue->entry);

		if (in_turn)
			rq_lock(RQ_LOCK_CLAIM, claim->queue->id, ExclusiveLock, true);
		rq_fair_walk(walk, fronts, wanted);
		if (in_turn)
			rq_unlock(RQ_LOCK_CLAIM, claim->queue->id, ExclusiveLock);
		return;
	}

	while (claim->njobs < wanted)
	{
		int64 aging = claim->queue->priority_aging;
		RqChoice choice = rq_priority_choose(fronts, aging, claim->horizon);
		int most;

		if (choice.lane < 0 ||
			(claim->njobs > 0 && choice.priority < claim->min_priority))
			break;

		most = rq_priority_run_length(choice, aging, fronts[choice.lane]);
		if (!walk_lane(walk, choice.lane,
					   claim->njobs + Min(most, wanted - claim->njobs),
					   &fronts[choice.lane]))
		{
			claim->more = !claim->blocked && !claim->needs_own_transaction;
			break;
		}
	}

	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
		claim->next_due = Min(claim->next_due, fronts[lane].at);
}

/* Requests are read after the jobs are taken, so that none can slip past. */
static void
heed_requests(RqClaim *claim)
{
	List *requests = rq_requests_of_jobs(claim->jobs, claim->njobs);
	int kept = 0;

	if (requests == NIL)
		return;

	for (int i = 0; i < claim->njobs; i++)
	{
		RqJob *job = claim->jobs[i];

		if (!job->taken)
			continue; /* put back, with the rest of its key's chain */
		if (!rq_settle_requests(claim->queue, job, requests))
		{
			claim->jobs[kept++] = job;
			continue;
		}

		rq_order_unlock(job);
		while ((job = job->next_of_key) != NULL)
			rq_put_back(claim->queue, job);
		claim->diverted++;
		claim->more = true;
	}
	claim->njobs = kept;
}

/*
 * A start counts against a rate limit from its admission.  Claims that then waited
 * behind a VACUUM FULL for several periods would all start their jobs together.
 */
static void
wait_for_tables(void)
{
	static const RqTable tables[] = {RQ_TABLE_JOB, RQ_TABLE_BODY,
									 RQ_TABLE_REQUEST};

	for (size_t i = 0; i < lengthof(tables); i++)
		rq_table_close(rq_table_open(tables[i], RowExclusiveLock));
}

/* Returns how many of the wanted jobs the queue's limits admit. */
static int
begin(RqClaim *claim, int wanted)
{
	const RqQueue *queue = claim->queue;

	claim->njobs = claim->diverted = 0;
	claim->more = claim->blocked = claim->needs_own_transaction = false;
	claim->next_due = RQ_NEVER;
	claim->slices = NIL;

	if (!rq_exec(claim->mode)->in_caller)
		rq_resync_marks(queue);
	if (queue->limits.max_concurrency > 0)
		rq_resync_counts(queue);
	if (queue->limits.rate_limit > 0 || rq_entry_has_tenants(queue->entry))
		wait_for_tables();

	claim->admission = (RqAdmission){
		.entry = queue->entry, .limits = &queue->limits, .mode = claim->mode};
	wanted = rq_limits_admit(&claim->admission, wanted);
	claim->jobs = palloc(wanted * sizeof(RqJob *));
	return wanted;
}

static void
end(RqWalk *walk)
{
	RqClaim *claim = walk->claim;

	rq_order_close(&walk->order);
	if (walk->casualty != NULL)
		rq_suspect_accuse(claim->queue, walk->casualty);
	if (claim->njobs > 0)
		heed_requests(claim);
	rq_limits_claimed(&claim->admission, claim->njobs);
}

/*
 * Take up to so many due jobs, and return their number.  The caller settles
 * each one, and calls rq_claim_started.
 */
int
rq_claim(RqClaim *claim, int wanted)
{
	RqWalk walk = {claim, rq_exec(claim->mode), {claim->queue}};

	wanted = begin(claim, wanted);
	if (wanted > 0)
	{
		walk_lanes(&walk, wanted);
		end(&walk);
	}
	return claim->njobs;
}

/* Take this very job, due or not, if its queue and its keys let it run. */
bool
rq_claim_job(RqClaim *claim, RqJob *job)
{
	RqWalk walk = {claim, rq_exec(claim->mode), {claim->queue}};

	Assert(claim->mode == RQ_EXEC_TRY_NOW);

	if (begin(claim, 1) > 0)
	{
		if (claim->queue->breaker_failures > 0 ||
			rq_job_tenant(job) != RQ_NO_TENANT)
			rq_fair_consider(&walk, job);
		else
			rq_walk_consider(&walk, job);
		end(&walk);
	}
	return claim->njobs > 0;
}

/* The claimed jobs have been run, lent or put back.  So many were run or lent. */
void
rq_claim_started(const RqClaim *claim, int started)
{
	if (rq_exec(claim->mode)->tentative)
		rq_limits_put_back(&claim->admission, claim->njobs - started);
	rq_limits_started(&claim->admission);
	if (claim->slices != NIL)
		rq_slices_started(claim->queue->entry, claim->mode, claim->slices);
}

/* For dispatch: point each cursor at its lane's first due job. */
void
rq_claim_rewind(RqClaim *claim)
{
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
	{
		RqLaneScan scan;

		rq_lane_open(&scan, claim->queue, lane, claim->horizon,
					 &RQ_LANE_START);
		claim->cursors[lane] = rq_lane_close(&scan);
	}
	if (claim->rotation != NULL)
		rq_dispatch_rotation_free(claim->rotation);
	claim->rotation = rq_dispatch_rotation_make(claim->queue, claim->horizon);
}

/* For dispatch: the priority of the job that it would claim next, or -1. */
int64
rq_claim_next_priority(const RqClaim *claim)
{
	RqPosition fronts[RQ_PRIORITIES];

	memcpy(fronts, claim->cursors, sizeof(fronts));
	rq_dispatch_rotation_lower_fronts(claim->rotation, fronts);
	return rq_priority_choose(fronts, claim->queue->priority_aging,
							  claim->horizon)
		.priority;
}
