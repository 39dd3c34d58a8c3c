/*
 * inline.c
 *		Running jobs in the caller's own transaction: dispatch and try_now.
 *
 * Both go through the workers' own claim.c and execute.c.  They lock a job while it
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

#include "policy/pace.h"
#include "queue/admission.h"
#include "queue/claim.h"
#include "queue/execute.h"
#include "queue/inline.h"
#include "queue/maintenance.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "shared/steady_clock.h"

typedef struct Dispatch
{
	List *turns; /* the queues with something left, least recently run first */
	int left;
	const RqConstraintModes *constraints;
	MemoryContext scratch;
} Dispatch;

/* The queue as a handler may have left it, or NULL if it is no longer ours. */
static const RqQueue *
still_runnable(int32 id)
{
	RqQueue *queue = rq_queue_use(id);

	return queue != NULL && queue->handler != NULL &&
				   queue->acl.owner == GetUserId() &&
				   rq_admission_is_open(queue, rq_now())
			   ? queue
			   : NULL;
}

/* A handler that cannot be called is no job's fault, so the jobs wait. */
static bool
is_callable(const RqQueue *queue, const RqHandler *handler)
{
	const RqResolution *resolution = &handler->resolution;

	if (resolution->problem != NULL)
		ereport(WARNING, errcode(resolution->sqlerrcode),
				errmsg("the jobs of queue \"%s\" wait: %s", queue->name,
					   resolution->problem),
				errhint("%s", resolution->hint));
	return resolution->problem == NULL;
}

/* Run a queue's next job or batch.  Returns false if there will be no more. */
static bool
take_turn(Dispatch *dispatch, RqClaim *claim)
{
	RqExecution execution = {.queue = still_runnable(claim->queue->id),
							 .constraints = dispatch->constraints};
	int wanted = 1;

	if (execution.queue == NULL)
		return false;

	claim->queue = execution.queue;
	execution.handler = rq_handler_for(claim->queue);
	if (!is_callable(claim->queue, execution.handler))
		return false;

	claim->mode = RQ_EXEC_DISPATCH;
	if (execution.handler->resolution.takes_batches &&
		!claim->queue->own_transaction)
	{
		claim->mode = RQ_EXEC_DISPATCH_BATCH;
		wanted = Min(dispatch->left, RQ_PACE_MAX_BATCH);
	}
	execution.mode = claim->mode;
	if (rq_claim(claim, wanted) == 0)
		return claim->more;

	rq_execute(&execution, claim->jobs, claim->njobs);
	rq_claim_started(claim, execution.attempts);
	dispatch->left -= execution.attempts;

	for (int i = 0; i < claim->njobs; i++)
	{
		RqJob *job = claim->jobs[i];

		rq_order_rewind_to_next(claim->queue, job, claim->cursors);
		rq_order_unlock_excess(job);

		/* Only a job that is due again at once, or may be woken, needs remembering. */
		if (!job->taken && (job->form->claim_at <= claim->horizon ||
							job->form->state == RQ_SUSPENDED))
			hash_search(claim->attempted, &job->form->id, HASH_ENTER, NULL);
	}
	return true;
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
		int64 priority = rq_claim_next_priority(claim);

		if (priority > best_priority)
		{
			best = claim;
			best_priority = priority;
		}
	}
	return best;
}

/* One pass over the lanes.  A job that is freed behind a cursor needs another. */
static void
make_pass(Dispatch *dispatch, List *claims)
{
	RqClaim *claim;
	ListCell *cell;

	foreach (cell, claims)
		rq_claim_rewind(lfirst(cell));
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

static List *
prepare_claims(List *queue_ids)
{
	HASHCTL info = {.keysize = sizeof(int64),
					.entrysize = sizeof(int64),
					.hcxt = CurrentMemoryContext};
	HTAB *attempted = hash_create("retry_queue attempted jobs", 16, &info,
								  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	int64 last_id;
	List *claims = NIL;
	ListCell *cell;

	foreach (cell, queue_ids)
	{
		RqQueue *queue = rq_queue_use(lfirst_int(cell));
		RqClaim *claim;

		if (queue == NULL || !queue->active)
			continue;

		rq_maintain_for_dispatch(queue);

		claim = palloc(sizeof(RqClaim));
		*claim = (RqClaim){.queue = queue,
						   .mode = RQ_EXEC_DISPATCH,
						   .horizon = rq_clock.horizon,
						   .attempted = attempted};
		claims = lappend(claims, claim);
	}

	/* The jobs that schedules have just made run too, unlike those of handlers. */
	last_id = rq_job_last_id();
	foreach (cell, claims)
		((RqClaim *) lfirst(cell))->last_id = last_id;
	return claims;
}

static int
dispatch_all(List *queue_ids, int max_jobs)
{
	Dispatch dispatch = {.left = max_jobs,
						 .constraints = rq_constraints_initial_modes(),
						 .scratch = AllocSetContextCreate(
							 CurrentMemoryContext, "retry_queue dispatch",
							 ALLOCSET_DEFAULT_SIZES)};
	List *claims = prepare_claims(queue_ids);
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
	int64 until = rq_steady_clock() + duration;
	long ms;

	while ((ms = TimestampDifferenceMilliseconds(rq_steady_clock(), until)) >
		   0)
	{
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Give the job an attempt, if it can be claimed.  Returns whether to go on. */
static bool
try_once(const RqQueue *queue, RqJob *job, int attempt, RqTry *try)
{
	RqClaim claim = {
		.queue = queue, .mode = RQ_EXEC_TRY_NOW, .horizon = rq_now()};
	RqExecution execution = {
		.queue = queue, .handler = rq_handler_for(queue), .mode = claim.mode};

	if (execution.handler->resolution.problem != NULL)
	{
		try->error = execution.handler->resolution.problem;
		return false;
	}
	if (!RQ_IS_CLAIMABLE(job->form->state) ||
		!rq_admission_is_open(queue, claim.horizon) ||
		!rq_claim_job(&claim, job))
		return false;

	execution.uncharged_attempts = attempt - 1;
	rq_execute(&execution, claim.jobs, 1);
	rq_claim_started(&claim, execution.attempts);
	rq_order_unlock_excess(job);

	try->done = execution.done;
	try->result = execution.result;
	try->error = execution.failed ? execution.failure.message : NULL;
	return execution.failed && execution.failure.delay == RQ_NO_DELAY;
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
	RqJob *job;

	producer->ignore_backlog = true;
	try->job_id = rq_enqueue(producer, queue, spec);
	job = producer->added;
	rq_producer_end(producer);
	if (job == NULL)
		return;

	for (int n = 1; try_once(queue, job, n, try) && n < try->attempts; n++)
		if (try->backoff != NULL)
			sleep_for(rq_backoff_delay(try->backoff, n,
									   pg_prng_double(&pg_global_prng_state)));
	if (!try->done)
	{
		rq_enqueue_check_backlog(queue, 0);
		rq_tenant_check_backlog(queue, spec->texts[RQ_TENANT], 0);
	}
}
