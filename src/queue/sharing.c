/*
 * sharing.c
 *		When, and how many of, a queue's jobs share a worker's transaction.
 *
 * A commit for each job would cap throughput, so quick jobs share one.  Every
 * decision about that is made here, from what policy/pace.c has counted.
 *
 * The rule is that a handler cannot tell whether it shared.  handler/run.c hides
 * what can be hidden, and evicts a call before it does anything else.  What is
 * left for this file is to run alone whatever must:
 *
 *	- A job that was evicted, or whose failure may be due to its company.  It is
 *	  put back, uncharged, with the flag RQ_JOB_ALONE.
 *	- Several jobs of which an unknown one is at fault.  The queue's next so many
 *	  jobs run alone.
 *	- Every job of a queue whose jobs are slow, or are often evicted.
 *
 * The payloads of a jsonb[] handler are together by the handler's own choice.
 * For it, to be alone is to make only one call in a transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/timestamp.h"

#include "internals/transaction.h"
#include "policy/errclass.h"
#include "policy/pace.h"
#include "queue/order.h"
#include "queue/sharing.h"
#include "shared/job_waiters.h"
#include "shared/sharing_state.h"
#include "shared/slice.h"
#include "shared/xact_state.h"

/* A shared transaction starts no job later than this, and evicts any slow one. */
#define LONGEST_SHARED (5 * RQ_PACE_SLOW)

/* After workers clash over row locks, they take turns at the queue this long. */
#define TURN_TAKING (200 * RQ_MILLISECOND)

/* The queues in which this worker last stopped at a job that must run alone. */
static bool next_is_alone[RQ_MAX_QUEUES];

/*
 * A worker's first job fills its caches, which takes long enough to have any
 * job evicted as slow.  So that one runs alone.
 */
static bool has_run_a_job;

RqExecMode
rq_sharing_choose_mode(const RqQueue *queue, const RqHandler *handler)
{
	RqPace pace = rq_sharing_state_read(queue->entry);
	bool *next = &next_is_alone[rq_entry_number(queue->entry)];
	bool alone = queue->own_transaction || *next;

	*next = false;
	if (alone)
		return RQ_EXEC_ALONE;

	if (handler->resolution.takes_batches)
	{
		if (rq_pace_batch_size(&pace, queue->timeout) == 1)
			return RQ_EXEC_ALONE;
		return pace.unsafe_batches > 0 ? RQ_EXEC_BATCH_ALONE : RQ_EXEC_BATCH;
	}

	/*
	 * Above READ COMMITTED, a job cannot have a snapshot of its own.  And a
	 * short timeout could pass before a slow job is evicted.
	 */
	return has_run_a_job && rq_pace_may_share(&pace) &&
				   !IsolationUsesXactSnapshot() &&
				   queue->timeout >= LONGEST_SHARED
			   ? RQ_EXEC_SHARED
			   : RQ_EXEC_ALONE;
}

/* How many jobs a worker's transaction should claim next; 0 if it is full. */
int
rq_sharing_claim_size(const RqQueue *queue, RqExecMode mode,
					  const RqClaimed *claimed)
{
	bool has_tenants = rq_entry_has_tenants(queue->entry);
	RqPace pace;
	int size;

	Assert(rq_exec(mode)->in_worker);

	if (mode != RQ_EXEC_SHARED && claimed->njobs > 0)
		return 0;
	if (mode == RQ_EXEC_ALONE)
		return 1;

	pace = rq_sharing_state_read(queue->entry);
	if (rq_exec(mode)->together)
		return rq_pace_batch_size(&pace, queue->timeout);

	if (claimed->njobs > 0 &&
		(!rq_pace_may_share(&pace) ||
		 claimed->ordering_keys >= RQ_MAX_ORDERING_LOCKS ||
		 GetCurrentTimestamp() > claimed->since + RQ_PACE_TRANSACTION))
		return 0;
	if (queue->limits.rate_limit > 0)
		pace.subxids = Max(pace.subxids, 1);

	/* Tenants' jobs have scattered ids, and it takes more to fill a pack of history. */
	size =
		Min(rq_pace_claim_size(&pace, has_tenants ? RQ_PACE_MAX_TENANTS_CLAIM
												  : RQ_PACE_MAX_CLAIM),
			Max(rq_pace_jobs_in_subxids(&pace, rq_run_spare_subxids()),
				claimed->njobs == 0));

	/* A slice that is cut short puts its tenant out of step with the others. */
	return has_tenants && size > RQ_SLICE_JOBS ? size - size % RQ_SLICE_JOBS
											   : size;
}

/*
 * How many calls may share a subtransaction.  A failure has those before it
 * made again, and each of these would be one more start against a rate limit.
 */
int
rq_sharing_calls_per_run(const RqQueue *queue)
{
	RqPace pace = rq_sharing_state_read(queue->entry);

	return queue->limits.rate_limit > 0 ? 1 : rq_pace_calls_per_run(&pace);
}

/*
 * May a claim that began then take the job?  If not, the next transaction will
 * be one that may.  A job that is about to expire must not wait behind others,
 * and a short timeout of its own could pass before it is evicted.
 */
bool
rq_sharing_may_take(const RqQueue *queue, RqExecMode mode, TimestampTz began,
					const RqJob *job)
{
	if (!rq_exec(mode)->in_worker || mode == RQ_EXEC_ALONE)
		return true;
	if (!(job->form->flags & (RQ_JOB_ALONE | RQ_JOB_SUSPECT)) &&
		(mode != RQ_EXEC_SHARED ||
		 (rq_job_expires_at(job) > began + LONGEST_SHARED &&
		  rq_job_timeout(job, RQ_NEVER) >= LONGEST_SHARED)))
		return true;
	next_is_alone[rq_entry_number(queue->entry)] = true;
	return false;
}

/*
 * The same for a tenant whose jobs take so many microseconds.  Other tenants' quick
 * jobs keep the queue sharing, and each of these would be evicted and run twice.
 */
bool
rq_sharing_may_serve(const RqQueue *queue, RqExecMode mode, float cost)
{
	if (mode != RQ_EXEC_SHARED || cost < (float) RQ_PACE_SLOW / 2)
		return true;

	next_is_alone[rq_entry_number(queue->entry)] = true;
	return false;
}

/*
 * May the failure of a run's last call be acted on?  "in_company" says that the
 * transaction holds the effects of other calls, and "fatal" that the job would
 * die.  Most failures stand, since a retry costs little and a commit for each
 * costs much; but no job dies without having failed alone.
 */
bool
rq_sharing_failure_stands(const RqRun *run, bool in_company, bool fatal)
{
	if (!rq_exec(run->mode)->in_worker)
		return true;

	/* Splitting a batch that timed out would take many more timeouts. */
	if (run->count > 1)
		return !run->failure.timed_out;

	return !in_company ||
		   !(fatal || rq_errclass_may_come_of_sharing(run->failure.sqlstate));
}

/* Will a job of this queue that is running now be done in a moment? */
bool
rq_sharing_jobs_are_quick(const RqQueue *queue)
{
	return rq_sharing_state_read(queue->entry).run_time < RQ_MILLISECOND;
}

/* A worker's run was kept or has failed, and used so many subtransaction ids. */
void
rq_sharing_note_run(const RqRun *run, TimestampTz began, int64 elapsed,
					int subxids, bool failed)
{
	RqQueueEntry *entry = run->queue->entry;
	bool is_batch = run->handler->resolution.takes_batches;
	int njobs = run->first + run->count;
	RqPace *pace = rq_sharing_state_lock(entry);

	/* A quick job that waited for another worker is still a quick job. */
	if (is_batch || pace->run_time >= RQ_PACE_QUICK ||
		elapsed < njobs * RQ_PACE_QUICK ||
		!rq_transaction_waited_for_lock_since(began) ||
		!rq_sharing_state_take_turns(entry, began + elapsed + TURN_TAKING,
									 true))
		rq_pace_ran(pace, njobs, elapsed, failed);

	if (is_batch)
		rq_pace_batch_ran(pace, run->did_unsafe);
	else if (run->did_unsafe && elapsed < RQ_PACE_SLOW)
		rq_pace_disturbed(pace); /* a slow one has been counted so already */
	if (!failed)
		pace->subxids = (float) subxids / (float) njobs;
	rq_sharing_state_unlock(entry);

	has_run_a_job = true;
}

/*
 * A worker's claim, in a transaction that began then, took so many jobs and left
 * none due.  Gathering more is of no use to jobs that run alone, and would hold up
 * a session that waits for its job before it enqueues the next.
 */
void
rq_sharing_note_caught_up(const RqQueue *queue, RqExecMode mode, int njobs,
						  TimestampTz began)
{
	if (mode == RQ_EXEC_ALONE || rq_job_waiters_exist())
		return;
	rq_pace_caught_up(rq_sharing_state_lock(queue->entry), njobs, began);
	rq_sharing_state_unlock(queue->entry);
}

/* Nor is it a stream if this transaction's jobs make their queue's next ones. */
void
rq_sharing_note_follow_ups(const RqQueue *queue)
{
	const RqQueueChanges *changes = rq_xact_changes(queue->entry);

	if (changes->written.lanes == 0 && changes->totals[RQ_TOTAL_ENQUEUED] == 0)
		return;
	rq_sharing_state_lock(queue->entry)->gather_until = RQ_ALWAYS;
	rq_sharing_state_unlock(queue->entry);
}

/*
 * A worker's run was evicted, or its failure does not stand.  See to it that
 * the same does not happen to the jobs of its last call again.
 */
void
rq_sharing_note_undone(const RqRun *run)
{
	RqQueueEntry *entry = run->queue->entry;
	TimestampTz now = GetCurrentTimestamp();
	RqPace *pace = rq_sharing_state_lock(entry);

	Assert(run->stop != RQ_STOP_PREEMPTED);

	if (run->stop >= RQ_STOP_UNSAFE && run->mode == RQ_EXEC_BATCH)
		rq_pace_batch_ran(pace, true);
	else if (run->count > 1)
		rq_pace_run_alone(pace, run->count);
	else
		run->jobs[run->first]->form->flags |= RQ_JOB_ALONE;

	switch (run->stop)
	{
		case RQ_STOP_UNSAFE:
			break; /* it is counted when it runs alone */
		case RQ_STOP_LOCK_WAIT:
			/* Sharing in turn beats running every job alone side by side. */
			if (!rq_sharing_state_take_turns(entry, now + TURN_TAKING, true))
				rq_pace_disturbed(pace);
			break;
		case RQ_STOP_SLOW:
		case RQ_STOP_PEEKED:
			rq_pace_disturbed(pace);
			break;
		default:
			if (rq_errclass_may_come_of_sharing(run->failure.sqlstate))
				rq_pace_disturbed(pace);
			else
				rq_pace_cut_short(pace);
			break;
	}
	rq_sharing_state_unlock(entry);
}

/*
 * A worker's transaction, which began then, made MultiXacts or did not.
 * Updating a row after waiting for it makes some, which taking turns prevents.
 */
void
rq_sharing_note_multixacts(const RqQueue *queue, RqExecMode mode,
						   TimestampTz began, bool made)
{
	bool shared = mode == RQ_EXEC_SHARED;
	RqPace *pace = rq_sharing_state_lock(queue->entry);

	if (shared && made && rq_transaction_waited_for_lock_since(began))
		rq_sharing_state_take_turns(
			queue->entry, GetCurrentTimestamp() + TURN_TAKING, false);
	else
		rq_pace_multixacts(pace, shared, made);
	rq_sharing_state_unlock(queue->entry);
}

/* One of the queue's next so many jobs failed a commit or killed a worker. */
void
rq_sharing_note_unknown_culprit(RqQueueEntry *entry, int njobs)
{
	rq_pace_run_alone(rq_sharing_state_lock(entry), njobs);
	rq_sharing_state_unlock(entry);
}
