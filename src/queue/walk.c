/*
 * walk.c
 *		Deciding what to do with each job that a claim meets.
 *
 * Some of those are not to be run but parked, expired or the like, and the claim
 * "diverts" them.  A diverted job's row stays held until commit, so a worker whose
 * handler may be slow either diverts jobs or runs them in one transaction, never
 * both.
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

#include "handler/carry.h"
#include "queue/settle.h"
#include "queue/sharing.h"
#include "queue/suspect.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "queue/walk.h"
#include "shared/pool.h"
#include "shared/sharing_state.h"

#define PASSED_PER_JOB 16  /* of keys already claimed, in search of others */
#define MAX_BATCH_CALLS 32 /* each uses a subtransaction id */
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

static bool
keeps_diversions_apart(const RqWalk *walk)
{
	return walk->exec->in_worker && walk->claim->mode != RQ_EXEC_SHARED;
}

/* Take a job to divert it.  If not, *verdict says what is to happen instead. */
static bool
take_to_divert(RqWalk *walk, RqJob *job, Verdict *verdict)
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
		return rq_take(claim->queue, job);
	}
	return false;
}

/* Has this job, or the transaction it waits for, held up the lane too long? */
static bool
out_of_patience(const RqWalk *walk, const RqJob *job)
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
is_behind_quick_job(const RqWalk *walk, const RqJob *job)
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
wait_turn(RqWalk *walk, RqJob *job, RqTurn turn)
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
take_to_run(RqWalk *walk, RqJob *job)
{
	RqClaim *claim = walk->claim;
	const RqQueue *queue = claim->queue;

	if (claim->diverted > 0 && keeps_diversions_apart(walk))
		return STOP;
	if (!rq_take_to_run(queue, job, claim->mode))
		return DEALT_WITH;

	/* A worker may have died in it since we looked, and so let go of it. */
	if (unlikely(rq_suspect_killed_worker(job)))
		walk->casualty = job;
	else if (!rq_unique_admit(queue, job, claim->jobs, claim->njobs))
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

/*
 * A job that cannot join the last call of a jsonb[] handler needs another.  Returns
 * false if the claim's transaction would not make that call.
 */
static bool
has_call_for(RqWalk *walk, const RqJob *job)
{
	const RqClaim *claim = walk->claim;

	if (!walk->exec->together || walk->exec->leased || claim->njobs == 0 ||
		rq_carry_is_same(job, claim->jobs[claim->njobs - 1]))
		return true;
	walk->is_full = !walk->exec->tentative || ++walk->calls >= MAX_BATCH_CALLS;
	return !walk->is_full;
}

static Verdict
consider(RqWalk *walk, RqJob *job)
{
	RqClaim *claim = walk->claim;
	int njobs = claim->njobs;
	RqJob *previous;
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

	if (!has_call_for(walk, job))
		return STOP;

	if (claim->mode == RQ_EXEC_SHARED &&
		(previous = rq_order_previous(&walk->order, job, claim->jobs, njobs)))
	{
		verdict = take_to_run(walk, job);
		if (claim->njobs > njobs)
			previous->next_of_key = job;
		return verdict;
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
is_beyond(const RqWalk *walk, const RqLaneScan *lane, const RqJob *job)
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
flush_producer(const RqWalk *walk, const RqJob *job)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(job->tuple.t_data);

	if (!walk->exec->in_caller && !walk->exec->tentative && !job->mine &&
		!HeapTupleHeaderXminCommitted(job->tuple.t_data))
		XLogFlush(TransactionIdGetCommitLSN(xmin));
}

/* Consider a job that was not found in a lane. */
void
rq_walk_consider(RqWalk *walk, RqJob *job)
{
	consider(walk, job);
}

/* Claim from a lane until there are so many jobs.  The caller then closes it. */
RqWalked
rq_walk_lane(RqWalk *walk, RqLaneScan *lane, int until)
{
	RqClaim *claim = walk->claim;
	Verdict verdict = DEALT_WITH;
	RqPosition last;
	RqJob *job;

	while (verdict != STOP && claim->njobs < until && walk->casualty == NULL &&
		   (job = rq_lane_next(lane)) != NULL)
	{
		bool avoided = walk->avoided != NULL &&
					   rq_job_set_has(walk->avoided, job->form->id) &&
					   rq_job_text(job, RQ_LAST_ERROR) != NULL;

		flush_producer(walk, job);
		walk->has_avoided |= avoided;
		verdict =
			avoided || is_beyond(walk, lane, job) ? PASS : consider(walk, job);
		if (verdict != DEALT_WITH)
			rq_lane_leave(lane);
		if (verdict == PASS)
		{
			walk->passed++;
			pfree(job);
		}
	}

	last = lane->current;
	rq_lane_finish(lane);
	return (RqWalked){verdict == STOP ? last : lane->reached, lane->left,
					  verdict == STOP};
}

/* Would the walk of any other lane stop at once, too? */
bool
rq_walk_is_over(const RqWalk *walk)
{
	const RqClaim *claim = walk->claim;

	return walk->casualty != NULL || walk->is_full ||
		   claim->needs_own_transaction || claim->diverted >= MAX_DIVERTED;
}
