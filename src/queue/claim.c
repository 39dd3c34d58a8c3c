/*
 * claim.c
 *		Choosing and taking the jobs that run next.
 *
 * One claim serves workers, dispatch, try_now and receive.  It walks the due
 * lanes in order of priority.  Some of the jobs that it meets are not to be run
 * but parked, expired or the like, and it "diverts" those.  A diverted job's
 * row stays held until commit, so a worker whose handler may be slow either
 * diverts jobs or runs them in one transaction, never both.
 *
 * A claim waits for no row and no key.  What it cannot have, it passes over or
 * stops at.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "policy/priority.h"
#include "queue/claim.h"
#include "queue/lane.h"
#include "queue/resync.h"
#include "queue/settle.h"
#include "queue/sharing.h"
#include "queue/suspect.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "shared/locks.h"
#include "shared/pool.h"
#include "shared/sharing_state.h"
#include "store/requests.h"

/* Workers that want this many jobs at once claim one after the other. */
#define LONG_WALK 200

#define PASSED_PER_JOB 16 /* of keys already claimed, in search of others */
#define MAX_DIVERTED 1000
#define MAX_PASSED 256 /* by a claim that would rather not write */

/* How long an unsettled key may hold up its lane before the job is deferred. */
#define WORKER_PATIENCE (30 * RQ_MILLISECOND)
#define CONSUMER_PATIENCE RQ_SECOND

typedef enum Verdict
{
	DEALT_WITH, /* by us or by someone else */
	PASS,		/* leave it, and go on */
	STOP		/* leave it, and end the claim */
} Verdict;

typedef struct Walk
{
	RqClaim *claim;
	const RqExecProperties *exec; /* of its mode */
	RqOrder order;
	int passed;
	RqJob *casualty; /* taken because it killed a worker */
} Walk;

static bool
keeps_diversions_apart(const Walk *walk)
{
	return walk->exec->in_worker && walk->claim->mode != RQ_EXEC_SHARED;
}

/* Take a job to divert it.  If not, *verdict says what is to happen instead. */
static bool
take_to_divert(Walk *walk, RqJob *job, Verdict *verdict)
{
	RqClaim *claim = walk->claim;

	if (claim->diverted >= MAX_DIVERTED ||
		(claim->njobs > 0 && keeps_diversions_apart(walk)))
		*verdict = STOP;
	else if (walk->exec->writes_only_to_run && claim->njobs == 0 &&
			 walk->passed < MAX_PASSED)
		*verdict = PASS;
	else
	{
		*verdict = DEALT_WITH;
		claim->diverted++;
		return rq_take(claim->queue, job, RQ_HOLD_REMOVE);
	}
	return false;
}

/* Has this job, or the transaction it waits for, held up the lane too long? */
static bool
out_of_patience(const Walk *walk, const RqJob *job)
{
	TransactionId holder = walk->order.holder;
	int64 obstacle =
		TransactionIdIsValid(holder) ? -(int64) holder : job->form->id;
	const RqWorkerJobs *worker;

	if (walk->exec->in_caller || walk->passed > 0)
		return false;
	if (job->form->state == RQ_DEFERRED)
		return true;

	if (rq_sharing_state_time_stuck(walk->claim->queue->entry, obstacle) <=
		(walk->exec->in_worker ? WORKER_PATIENCE : CONSUMER_PATIENCE))
		return false;

	/* A shared transaction can be late only by waiting for the CPU or disk. */
	worker = rq_worker_jobs_of_xact(rq_pool_worker_jobs(), holder);
	return worker == NULL || !worker->sharing;
}

/*
 * Is the job's predecessor likely to be done in a moment?  One that is ahead
 * in this lane has just been put back, and the mark is about to show it.
 */
static bool
is_behind_quick_job(const Walk *walk, const RqJob *job)
{
	const RqOrder *order = &walk->order;
	bool is_next = order->blocker_lane == job->form->lane &&
				   rq_position_precedes(order->blocker_position,
										rq_job_position(job->form));

	return walk->exec->in_worker && walk->claim->diverted == 0 &&
		   (order->blocker_runs || is_next) &&
		   rq_sharing_jobs_are_quick(walk->claim->queue) &&
		   !rq_order_is_backed_up(walk->claim->queue, job);
}

/*
 * Most often a key's last job is a quick one in another worker's transaction,
 * and a moment's wait saves parking every job behind this one.
 */
static Verdict
wait_turn(Walk *walk, RqJob *job, RqTurn turn)
{
	RqClaim *claim = walk->claim;
	Verdict verdict;

	if (turn == RQ_TURN_NEXT)
		return STOP;

	if ((turn == RQ_TURN_UNSETTLED || is_behind_quick_job(walk, job)) &&
		!out_of_patience(walk, job))
	{
		claim->blocked = true;
		return walk->exec->in_worker ? STOP : PASS;
	}

	if (!take_to_divert(walk, job, &verdict))
		return verdict;
	if (turn == RQ_TURN_BEHIND)
		rq_order_park(&walk->order, job);
	else
		rq_defer(claim->queue, job);
	return verdict;
}

static Verdict
take_to_run(Walk *walk, RqJob *job)
{
	RqClaim *claim = walk->claim;
	const RqQueue *queue = claim->queue;

	if (claim->diverted > 0 && keeps_diversions_apart(walk))
		return STOP;
	if (!rq_take(queue, job,
				 walk->exec->deletes_row ? RQ_HOLD_REMOVE : RQ_HOLD_LOCK))
		return DEALT_WITH;

	if (!rq_unique_admit(queue, job, claim->jobs, claim->njobs))
		rq_unique_set_aside(queue, job);
	else if (walk->exec->in_worker && !rq_suspect_admit(job))
		rq_defer(queue, job);
	else
	{
		claim->jobs[claim->njobs++] = job;
		return DEALT_WITH;
	}
	claim->diverted++;
	return DEALT_WITH;
}

static Verdict
consider(Walk *walk, RqJob *job)
{
	RqClaim *claim = walk->claim;
	int njobs = claim->njobs;
	Verdict verdict;
	RqTurn turn;

	if (rq_job_expires_at(job) <= claim->horizon)
	{
		if (take_to_divert(walk, job, &verdict))
			rq_settle_expired(claim->queue, job);
		return verdict;
	}
	if (rq_suspect_killed_worker(job))
	{
		if (take_to_divert(walk, job, &verdict))
			walk->casualty = job;
		return verdict;
	}
	if (!rq_sharing_may_take(claim->queue, claim->mode, claim->horizon, job))
	{
		claim->needs_own_transaction = true;
		return STOP;
	}

	/* A key's jobs often come a few in a row.  Look past them for other keys. */
	if (walk->exec->in_worker && njobs > 0 &&
		rq_order_follows(job, claim->jobs[njobs - 1]))
		return walk->passed < njobs * PASSED_PER_JOB ? PASS : STOP;

	turn = rq_order_ask(&walk->order, job, claim->jobs, claim->njobs);
	if (turn != RQ_TURN_NOW)
		return wait_turn(walk, job, turn);

	verdict = take_to_run(walk, job);
	if (claim->njobs == njobs)
		rq_order_unlock(job);
	return verdict;
}

/*
 * Must the job be left for a later call?  A client's transaction with a fixed
 * snapshot would not see the writes that were committed along with a newer job.
 * And dispatch, so as to end, gives one attempt to each job that existed when
 * it began.
 */
static bool
is_beyond(const Walk *walk, const RqLaneScan *lane, const RqJob *job)
{
	const RqClaim *claim = walk->claim;

	if (walk->exec->in_worker)
		return false;
	if (IsolationUsesXactSnapshot() &&
		rq_scan_row_is_new(&lane->scan, GetTransactionSnapshot()))
		return true;
	return walk->exec->in_caller &&
		   (job->form->id > claim->last_id ||
			hash_search(claim->attempted, &job->form->id, HASH_FIND, NULL));
}

/*
 * A commit can be visible before it is flushed.  What a job does outside the
 * database must not outlive the transaction that asked for it.  A tentative
 * call does nothing there.
 */
static void
flush_producer(const Walk *walk, const RqJob *job)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(job->tuple.t_data);

	if (!walk->exec->in_caller && !walk->exec->tentative && !job->mine &&
		!HeapTupleHeaderXminCommitted(job->tuple.t_data))
		XLogFlush(TransactionIdGetCommitLSN(xmin));
}

/* Claim from one lane until there are so many jobs.  False to end the claim. */
static bool
walk_lane(Walk *walk, int lane_number, int until, RqPosition *front)
{
	RqClaim *claim = walk->claim;
	Verdict verdict = DEALT_WITH;
	RqLaneScan lane;
	RqJob *job;

	rq_lane_open(&lane, claim->queue, lane_number, claim->horizon,
				 walk->exec->in_caller ? front : NULL);
	while (verdict != STOP && claim->njobs < until && walk->casualty == NULL &&
		   (job = rq_lane_next(&lane)) != NULL)
	{
		flush_producer(walk, job);
		verdict = is_beyond(walk, &lane, job) ? PASS : consider(walk, job);
		if (verdict != DEALT_WITH)
			rq_lane_leave(&lane);
		if (verdict == PASS)
		{
			walk->passed++;
			pfree(job);
		}
	}

	if (verdict == STOP)
	{
		*front = lane.current;
		rq_lane_close(&lane);
	}
	else
		*front = rq_lane_close(&lane);
	return verdict != STOP && walk->casualty == NULL;
}

static void
walk_lanes(Walk *walk, int wanted)
{
	RqClaim *claim = walk->claim;
	RqPosition marks[RQ_MARKED_LANES];
	RqPosition *fronts = claim->cursors;

	if (!walk->exec->in_caller)
	{
		rq_lane_fronts(claim->queue, marks);
		fronts = marks;
	}

	while (claim->njobs < wanted)
	{
		int64 aging = claim->queue->priority_aging;
		RqChoice choice = rq_priority_choose(fronts, aging, claim->horizon);
		int until = wanted;

		if (choice.lane < 0 ||
			(claim->njobs > 0 && choice.priority < claim->min_priority))
			break;

		/* With aging, each job's own wait decides, once it is known. */
		if (aging > 0 && choice.due_lanes > 1)
			until = claim->njobs + (fronts[choice.lane].id > 0 ? 1 : 0);

		if (!walk_lane(walk, choice.lane, until, &fronts[choice.lane]))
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

		if (!rq_settle_requests(claim->queue, job, requests))
			claim->jobs[kept++] = job;
		else
		{
			rq_order_unlock(job);
			claim->diverted++;
			claim->more = true;
		}
	}
	claim->njobs = kept;
}

/* Returns how many of the wanted jobs the queue's limits admit. */
static int
begin(RqClaim *claim, int wanted)
{
	const RqQueue *queue = claim->queue;

	claim->njobs = claim->diverted = 0;
	claim->more = claim->blocked = claim->needs_own_transaction = false;
	claim->next_due = RQ_NEVER;

	if (!rq_exec(claim->mode)->in_caller)
		rq_resync_marks(queue);
	if (queue->limits.max_concurrency > 0)
		rq_resync_counts(queue);

	claim->admission = (RqAdmission){
		.entry = queue->entry, .limits = &queue->limits, .mode = claim->mode};
	wanted = rq_limits_admit(&claim->admission, wanted);
	claim->jobs = palloc(wanted * sizeof(RqJob *));
	return wanted;
}

static void
end(Walk *walk)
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
 * each one, and calls rq_limits_started.
 */
int
rq_claim(RqClaim *claim, int wanted)
{
	Walk walk = {claim, rq_exec(claim->mode), {claim->queue}};

	wanted = begin(claim, wanted);
	if (wanted > 0)
	{
		/* Two long walks at once would fight over every page and row. */
		bool in_turn = walk.exec->in_worker && wanted >= LONG_WALK;

		if (in_turn)
			rq_lock(RQ_LOCK_CLAIM, claim->queue->id, ExclusiveLock, true);
		walk_lanes(&walk, wanted);
		if (in_turn)
			rq_unlock(RQ_LOCK_CLAIM, claim->queue->id, ExclusiveLock);
		end(&walk);
	}
	return claim->njobs;
}

/* Take this very job, due or not, if its queue and its keys let it run. */
bool
rq_claim_job(RqClaim *claim, RqJob *job)
{
	Walk walk = {claim, rq_exec(claim->mode), {claim->queue}};

	Assert(claim->mode == RQ_EXEC_TRY_NOW);

	if (begin(claim, 1) > 0)
	{
		consider(&walk, job);
		end(&walk);
	}
	return claim->njobs > 0;
}
