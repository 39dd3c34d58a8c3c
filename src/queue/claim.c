/*
 * claim.c
 *		Choosing and taking the jobs that run next.
 *
 * One claim serves workers, dispatch and receive.  It walks the due lanes in
 * order of priority.  Some of what it meets is not to be run but parked,
 * expired or the like: those are its "chores".  A row that a chore has touched
 * stays held until commit, so a worker whose handler may be slow does either
 * chores or jobs in a transaction, never both.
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
#include "queue/suspect.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "shared/locks.h"
#include "shared/pool.h"
#include "store/requests.h"

#define LONG_WALK 200
#define PASSED_PER_JOB 16
#define MAX_CHORES 1000
#define MAX_PASSED 256 /* by a read-only claim, before it writes after all */

/* How long an unsettled key may hold up its lane before the job is deferred. */
static const int64 patience[] = {
	[RQ_BY_WORKER] = 30 * RQ_MILLISECOND,
	[RQ_BY_CONSUMER] = RQ_SECOND,
	[RQ_BY_SESSION] = RQ_MAX_DURATION,
};

typedef enum Verdict
{
	DEALT_WITH, /* by us or by someone else */
	PASS,		/* leave it, and go on */
	STOP		/* leave it, and end the claim */
} Verdict;

typedef struct Walk
{
	RqClaim *claim;
	RqOrder order;
	int passed;
	RqJob *casualty; /* taken because it killed a worker */
} Walk;

/* May the queue start jobs at all? */
bool
rq_claim_is_open(const RqQueue *queue, TimestampTz now)
{
	return queue->active && queue->paused_until <= now;
}

static bool
keeps_chores_apart(const RqClaim *claim)
{
	return claim->claimer == RQ_BY_WORKER && !claim->sharing;
}

/* Take a job for a chore.  If not, *verdict says what is to happen instead. */
static bool
take_for_chore(Walk *walk, RqJob *job, Verdict *verdict)
{
	RqClaim *claim = walk->claim;

	if (claim->chores >= MAX_CHORES ||
		(claim->njobs > 0 && keeps_chores_apart(claim)))
		*verdict = STOP;
	else if (claim->read_only && claim->njobs == 0 &&
			 walk->passed < MAX_PASSED)
		*verdict = PASS;
	else
	{
		*verdict = DEALT_WITH;
		claim->chores++;
		return rq_take(claim->queue, job, RQ_HOLD_REMOVE);
	}
	return false;
}

/* Has this job, or the transaction it waits for, held up the lane too long? */
static bool
out_of_patience(const Walk *walk, const RqJob *job)
{
	RqQueueEntry *entry = walk->claim->queue->entry;
	TimestampTz now = GetCurrentTimestamp();
	TransactionId holder = walk->order.holder;
	int64 obstacle =
		TransactionIdIsValid(holder) ? -(int64) holder : job->form->id;
	const RqHolding *holding;
	TimestampTz since;

	if (walk->claim->claimer == RQ_BY_SESSION || walk->passed > 0)
		return false;
	if (job->form->state == RQ_DEFERRED)
		return true;

	rq_entry_lock(entry);
	if (entry->stuck_on != obstacle)
		entry->stuck_since = now;
	entry->stuck_on = obstacle;
	since = entry->stuck_since;
	rq_entry_unlock(entry);
	if (now - since <= patience[walk->claim->claimer])
		return false;

	/* A shared transaction can be late only by waiting for the CPU or disk. */
	holding = rq_holdings_find(rq_pool_holdings(), holder);
	return holding == NULL || !holding->sharing;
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

	return walk->claim->claimer == RQ_BY_WORKER && walk->claim->chores == 0 &&
		   (order->blocker_runs || is_next) &&
		   walk->claim->queue->entry->pace.run_time < RQ_MILLISECOND &&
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
		return claim->claimer == RQ_BY_WORKER ? STOP : PASS;
	}

	if (!take_for_chore(walk, job, &verdict))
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

	if (claim->chores > 0 && keeps_chores_apart(claim))
		return STOP;
	if (!rq_take(queue, job, claim->hold))
		return DEALT_WITH;

	if (rq_unique_admit(queue, job, claim->jobs, claim->njobs) &&
		(claim->claimer != RQ_BY_WORKER || rq_suspect_admit(job)))
		claim->jobs[claim->njobs++] = job;
	else
	{
		rq_defer(queue, job);
		claim->chores++;
	}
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
		if (take_for_chore(walk, job, &verdict))
			rq_settle_expired(claim->queue, job);
		return verdict;
	}
	if (rq_suspect_killed_worker(job))
	{
		if (take_for_chore(walk, job, &verdict))
			walk->casualty = job;
		return verdict;
	}
	if ((job->form->flags & (RQ_JOB_ALONE | RQ_JOB_SUSPECT)) &&
		claim->claimer == RQ_BY_WORKER && claim->hold != RQ_HOLD_LOCK)
	{
		claim->needs_own_transaction = true;
		return STOP;
	}

	/* A key's jobs often come a few in a row.  Look past them for other keys. */
	if (claim->claimer == RQ_BY_WORKER && njobs > 0 &&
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

/* A session's transaction can run only what its snapshot sees the cause of. */
static bool
is_beyond(const RqClaim *claim, const RqLaneScan *lane, const RqJob *job)
{
	if (claim->claimer == RQ_BY_WORKER)
		return false;
	if (IsolationUsesXactSnapshot() &&
		rq_scan_row_is_new(&lane->scan, GetTransactionSnapshot()))
		return true;
	return claim->claimer == RQ_BY_SESSION &&
		   (job->form->id > claim->last_id ||
			hash_search(claim->attempted, &job->form->id, HASH_FIND, NULL));
}

/*
 * A commit can be visible before it is flushed.  What a job does outside the
 * database must not outlive the transaction that asked for it.
 */
static void
flush_producer(const RqClaim *claim, const RqJob *job)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(job->tuple.t_data);

	if ((claim->claimer == RQ_BY_CONSUMER || claim->queue->own_transaction) &&
		!job->mine && !HeapTupleHeaderXminCommitted(job->tuple.t_data))
		XLogFlush(TransactionIdGetCommitLSN(xmin));
}

/* Claim from one lane until there are so many jobs.  False to end the claim. */
static bool
walk_lane(Walk *walk, int lane_number, int until, RqPosition *front)
{
	RqClaim *claim = walk->claim;
	bool by_cursor = claim->claimer == RQ_BY_SESSION;
	Verdict verdict = DEALT_WITH;
	RqLaneScan lane;
	RqJob *job;

	rq_lane_open(&lane, claim->queue, lane_number, claim->horizon,
				 by_cursor ? front : NULL);
	while (verdict != STOP && claim->njobs < until && walk->casualty == NULL &&
		   (job = rq_lane_next(&lane)) != NULL)
	{
		flush_producer(claim, job);
		verdict = is_beyond(claim, &lane, job) ? PASS : consider(walk, job);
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

	if (claim->claimer != RQ_BY_SESSION)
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
			claim->chores++;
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

	claim->njobs = claim->chores = 0;
	claim->more = claim->blocked = claim->needs_own_transaction = false;
	claim->next_due = RQ_NEVER;

	if (claim->claimer != RQ_BY_SESSION)
		rq_resync_marks(queue);
	if (queue->limits.max_concurrency > 0)
		rq_resync_counts(queue);

	claim->admission = (RqAdmission){queue->entry, &queue->limits, claim->kind,
									 claim->claimer == RQ_BY_SESSION};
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
	Walk walk = {claim, {claim->queue}};

	wanted = begin(claim, wanted);
	if (wanted > 0)
	{
		/* Two long walks at once would fight over every page and row. */
		bool in_turn = claim->claimer == RQ_BY_WORKER && wanted >= LONG_WALK;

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
	Walk walk = {claim, {claim->queue}};

	claim->read_only = true;
	if (begin(claim, 1) > 0)
	{
		consider(&walk, job);
		end(&walk);
	}
	return claim->njobs > 0;
}
