/*
 * inline.c
 *		Running jobs in the caller's own transaction: dispatch and try_now.
 *
 * Both go through the workers' own claim and run.  They lock a job while it
 * runs, and take one at a time unless the handler takes batches, so a handler
 * sees its queue just as it would alone in a worker.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/priority.h"
#include "queue/claim.h"
#include "queue/execute.h"
#include "queue/inline.h"
#include "queue/lane.h"
#include "queue/maintenance.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "shared/settings.h"

typedef struct Dispatch
{
	List *turns; /* the queues with something left, least recently run first */
	int left;
	const RqConstraintModes *constraints;
	MemoryContext scratch;
} Dispatch;

static RqClaim
session_claim(const RqQueue *queue, TimestampTz horizon)
{
	return (RqClaim){.queue = queue,
					 .claimer = RQ_BY_SESSION,
					 .kind = RQ_ADMIT_IN_TURN,
					 .hold = RQ_HOLD_LOCK,
					 .horizon = horizon};
}

/* The queue as a handler may have left it, or NULL if it is no longer ours. */
static const RqQueue *
still_runnable(int32 id)
{
	RqQueue *queue = rq_queue_use(id);

	return queue != NULL && queue->handler != NULL &&
				   queue->acl.owner == GetUserId() &&
				   rq_claim_is_open(queue, rq_now())
			   ? queue
			   : NULL;
}

/* Run a queue's next job or batch.  Returns false if there will be no more. */
static bool
take_turn(Dispatch *dispatch, RqClaim *claim)
{
	RqExecution execution = {.queue = still_runnable(claim->queue->id),
							 .venue = RQ_IN_SESSION,
							 .constraints = dispatch->constraints};
	int wanted = 1;

	if (execution.queue == NULL)
		return false;

	claim->queue = execution.queue;
	execution.handler = rq_handler_for(claim->queue);
	claim->kind = RQ_ADMIT_IN_TURN;
	if (execution.handler->resolution.takes_batches)
	{
		claim->kind = RQ_ADMIT_TOGETHER;
		if (!claim->queue->own_transaction)
			wanted = Min(dispatch->left, RQ_PACE_MAX_BATCH);
	}
	if (rq_claim(claim, wanted) == 0)
		return claim->more;

	rq_order_track_unparking(claim->queue);
	rq_execute(&execution, claim->jobs, claim->njobs);
	rq_order_rewind(claim->queue, claim->cursors);
	rq_limits_started(&claim->admission);
	dispatch->left -= execution.attempts;

	/* Only a job that is due again at once needs remembering. */
	for (int i = 0; i < claim->njobs; i++)
	{
		RqJob *job = claim->jobs[i];

		rq_order_unlock_excess(job);
		if (job->hold == RQ_HOLD_NONE && job->form->claim_at <= claim->horizon)
			hash_search(claim->attempted, &job->form->id, HASH_ENTER, NULL);
	}
	return true;
}

/* Point each cursor at its lane's first due job. */
static void
rewind_cursors(RqClaim *claim)
{
	for (int lane = 0; lane < RQ_PRIORITIES; lane++)
	{
		RqLaneScan scan;

		rq_lane_open(&scan, claim->queue, lane, claim->horizon,
					 &RQ_LANE_START);
		claim->cursors[lane] = rq_lane_close(&scan);
	}
}

/* Higher priority goes first, and equals take turns.  NULL if none is due. */
static RqClaim *
next_turn(const Dispatch *dispatch)
{
	RqClaim *best = NULL;
	int64 best_priority = -1;
	ListCell *cell;

	foreach (cell, dispatch->turns)
	{
		RqClaim *claim = lfirst(cell);
		RqChoice choice = rq_priority_choose(
			claim->cursors, claim->queue->priority_aging, claim->horizon);

		if (choice.priority > best_priority)
		{
			best = claim;
			best_priority = choice.priority;
		}
	}
	return best;
}

/* One pass over the lanes.  A job that a chore frees may need another. */
static void
make_pass(Dispatch *dispatch, List *claims)
{
	RqClaim *claim;
	ListCell *cell;

	foreach (cell, claims)
		rewind_cursors(lfirst(cell));
	dispatch->turns = list_copy(claims);

	while (dispatch->left > 0 && (claim = next_turn(dispatch)) != NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(dispatch->scratch);
		bool again = take_turn(dispatch, claim);

		MemoryContextSwitchTo(old);
		MemoryContextReset(dispatch->scratch);
		dispatch->turns = list_delete_ptr(dispatch->turns, claim);
		if (again)
			dispatch->turns = lappend(dispatch->turns, claim);
	}
}

static void
do_chores(const RqQueue *queue, MemoryContext scratch)
{
	MemoryContext old = MemoryContextSwitchTo(scratch);

	while (rq_maintain_jobs(queue) == RQ_ALWAYS)
		MemoryContextReset(scratch);
	if (!rq_run_workers)
		rq_maintain_history(queue);
	MemoryContextSwitchTo(old);
	MemoryContextReset(scratch);
}

static List *
prepare_claims(List *queue_ids, MemoryContext scratch)
{
	HASHCTL info = {.keysize = sizeof(int64),
					.entrysize = sizeof(int64),
					.hcxt = CurrentMemoryContext};
	HTAB *attempted = hash_create("retry_queue attempted jobs", 16, &info,
								  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	int64 last_id = rq_job_last_id();
	List *claims = NIL;
	ListCell *cell;

	foreach (cell, queue_ids)
	{
		RqQueue *queue = rq_queue_use(lfirst_int(cell));
		RqClaim *claim;

		if (queue == NULL || !queue->active)
			continue;

		rq_run_peek(queue->id, NULL);
		do_chores(queue, scratch);

		claim = palloc(sizeof(RqClaim));
		*claim = session_claim(queue, rq_clock.horizon);
		claim->last_id = last_id;
		claim->attempted = attempted;
		claims = lappend(claims, claim);
	}
	return claims;
}

static int
dispatch_all(List *queue_ids, int max_jobs)
{
	Dispatch dispatch = {.left = max_jobs,
						 .constraints = rq_constraints_survey(),
						 .scratch = AllocSetContextCreate(
							 CurrentMemoryContext, "retry_queue dispatch",
							 ALLOCSET_DEFAULT_SIZES)};
	List *claims = prepare_claims(queue_ids, dispatch.scratch);
	int left;

	/* A violation of the caller's own must not be blamed on a job. */
	if (dispatch.constraints != NULL)
		rq_constraints_check(dispatch.constraints);

	do
	{
		left = dispatch.left;
		make_pass(&dispatch, claims);
	} while (dispatch.left > 0 && dispatch.left < left);

	MemoryContextDelete(dispatch.scratch);
	return max_jobs - dispatch.left;
}

/*
 * Give each job that is due in these queues one attempt, and return how many
 * got one.  "as_of" is RQ_NEVER for the present.
 */
int
rq_inline_dispatch(List *queue_ids, int max_jobs, TimestampTz as_of)
{
	RqClock outer = rq_clock;
	volatile int attempts = 0;

	PG_TRY();
	{
		if (as_of != RQ_NEVER)
			rq_clock.as_of = as_of;
		rq_clock.horizon = rq_now();
		attempts = dispatch_all(queue_ids, max_jobs);
	}
	PG_FINALLY();
	{
		rq_clock = outer;
	}
	PG_END_TRY();
	return attempts;
}

static void
sleep_for(int64 duration)
{
	TimestampTz until = GetCurrentTimestamp() + duration;
	long ms;

	while ((ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												 until)) > 0)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
raise_failure(const RqFailure *failure)
{
	const char *s = failure->sqlstate;

	if (failure->error != NULL)
		ReThrowError(failure->error);
	ereport(ERROR, errcode(MAKE_SQLSTATE(s[0], s[1], s[2], s[3], s[4])),
			errmsg("%s", failure->message));
}

/* Each attempt after the first is one more start against the rate limit. */
static bool
admit_again(RqAdmission *admission)
{
	if (rq_limits_admit(admission, 1) == 0)
		return false;
	rq_limits_claimed(admission, 1);
	return true;
}

/* Make inline attempts at a claimed job, and return the last run. */
static RqEnding
attempt(RqClaim *claim, RqTry *try, RqRun *run)
{
	RqHandler *handler = rq_handler_for(claim->queue);
	RqJob *job = claim->jobs[0];

	for (;;)
	{
		RqEnding ending;

		*run = (RqRun){.queue = claim->queue,
					   .handler = handler,
					   .venue = RQ_IN_SESSION,
					   .jobs = claim->jobs,
					   .njobs = 1,
					   .results = &try->result};
		ending = rq_run(run);
		rq_limits_started(&claim->admission);
		if (ending == RQ_KEPT)
			return ending;

		if (!rq_settle_would_retry(claim->queue, &run->failure))
			raise_failure(&run->failure);
		rq_count(claim->queue, RQ_TOTAL_FAILED, 1);
		if (++job->form->attempts >= try->attempts ||
			run->failure.delay != RQ_NO_DELAY)
			return ending;

		if (try->backoff != NULL)
			sleep_for(rq_backoff_delay(try->backoff, job->form->attempts,
									   pg_prng_double(&pg_global_prng_state)));
		if (!admit_again(&claim->admission))
			return ending;
	}
}

static void
settle_try(const RqQueue *queue, RqJob *job, const RqRun *run, RqEnding ending,
		   RqTry *try)
{
	const RqFailure *failure = &run->failure;

	try->done = ending == RQ_KEPT && run->snooze == RQ_NO_DELAY;
	if (try->done && queue->unique_for > 0 && rq_job_text(job, RQ_UNIQUE_KEY))
		rq_settle_finish(queue, &job, 1, RQ_DONE, &try->result);
	else if (try->done)
	{
		rq_settle_discard(queue, job);
		rq_count(queue, RQ_TOTAL_DONE, 1);
	}
	else
	{
		int64 delay = ending == RQ_KEPT ? run->snooze : failure->delay;

		if (ending != RQ_KEPT)
		{
			try->error = failure->message;
			rq_job_set_last_error(job, failure->message);
			rq_settle_pause_queue(queue, failure);
		}
		try->result = NULL;
		job->form->attempts = 0;
		if (delay != RQ_NO_DELAY)
			job->form->run_at = rq_now() + delay;
		rq_put_waiting(queue, job, rq_now());
	}
}

/*
 * The job is enqueued first, unseen by others, so that its keys and the
 * queue's limits hold just as they do for any job.  If it succeeds it goes
 * again without trace, unless unique_for needs one.
 */
void
rq_inline_try(const RqQueue *queue, RqProducer *producer,
			  const RqJobSpec *spec, RqTry *try)
{
	RqClaim claim = session_claim(queue, producer->now);
	RqJob *job;

	if (spec->texts[RQ_ORDERING_KEY] != NULL)
		rq_run_peek(queue->id, NULL);

	producer->ignore_backlog = true;
	try->job_id = rq_enqueue(producer, queue, spec);
	job = producer->added;
	rq_producer_end(producer);
	if (job == NULL)
		return;

	if (rq_claim_is_open(queue, producer->now) && rq_claim_job(&claim, job))
	{
		RqRun run;
		RqEnding ending = attempt(&claim, try, &run);

		settle_try(queue, job, &run, ending, try);
		rq_order_unlock_excess(job);
	}
	if (!try->done)
		rq_enqueue_check_backlog(queue, 0);
}
