/*
 * worker_xact.c
 *		One transaction of a worker, on one queue.
 *
 * It runs one job, or one batch, or, while the queue's jobs are quick, as many
 * as it can claim in a few milliseconds.  queue/sharing.c says which.
 *
 * If the transaction fails after handlers have run, all of them are undone.  If
 * there were several, as many jobs next run alone, to find the one at fault.
 * If there was one, the failure is that job's, and a second transaction
 * charges it.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "handler/cleanup.h"
#include "handler/interrupt.h"
#include "internals/transaction.h"
#include "policy/priority.h"
#include "process/pool_process.h"
#include "process/worker_xact.h"
#include "queue/admission.h"
#include "queue/claim.h"
#include "queue/execute.h"
#include "queue/settle.h"
#include "queue/sharing.h"
#include "queue/transition.h"
#include "shared/slot.h"
#include "shared/tenant_xact.h"
#include "shared/xact_state.h"

/* How long workers stay away from a queue that they cannot work on. */
#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK (30 * RQ_SECOND)

/* Nothing announces that a handler has been mended, so they look this often. */
#define HANDLER_RECHECK (500 * RQ_MILLISECOND)

typedef struct Work
{
	RqWorkerXact *xact;
	RqClaim claim;
	RqExecution execution;
	RqClaimed claimed;
	RqWorkerJobs published; /* what other processes see us hold */
	int diverted;			/* jobs that claims parked, expired and so on */
	RqJobForm last;			/* the last job claimed, as it was then */
	ErrorData *error;		/* that aborted the transaction */
} Work;

static void
note_claimed(Work *work)
{
	const RqClaim *claim = &work->claim;
	RqWorkerJobs *published = &work->published;

	published->xid = GetTopTransactionId();
	published->sharing = claim->mode == RQ_EXEC_SHARED;
	published->njobs = rq_exec(claim->mode)->together ? claim->njobs : 1;
	rq_jobs_span(claim->jobs, claim->njobs, &published->least_id,
				 &published->greatest_id);
	for (int i = 0; i < claim->njobs; i++)
	{
		published->held[claim->jobs[i]->form->state]++;
		work->claimed.ordering_keys += claim->jobs[i]->is_head;
	}
	rq_slot_publish_jobs(published);

	if (claim->next_due > claim->horizon && !claim->more)
		rq_sharing_note_caught_up(claim->queue, claim->mode,
								  work->claimed.njobs + claim->njobs,
								  claim->horizon);

	/* We may be a while, so wake others for whatever else is due. */
	if (work->claimed.njobs == 0)
	{
		rq_entry_wake_processes(work->xact->entry);
		if (work->xact->runner_up != NULL)
			rq_entry_wake_processes(work->xact->runner_up);
	}
	work->claimed.njobs += claim->njobs;
	memcpy(&work->last, claim->jobs[0]->form, RQ_JOB_FORM_SIZE);
}

/* Has this transaction made a job due for its own claims, as by ending its wait? */
static bool
has_released_a_job(const RqClaim *claim)
{
	RqPosition fronts[RQ_MARKED_LANES];

	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
		fronts[lane] = RQ_LANE_END;
	rq_xact_lower_marks(claim->queue->entry, fronts);
	rq_tenant_xact_lower_marks(claim->queue->entry, fronts);
	return rq_priority_choose(fronts, 0, claim->horizon).lane >= 0;
}

/* Could another claim in this transaction find anything? */
static bool
is_worth_claiming_again(const Work *work)
{
	const RqClaim *claim = &work->claim;

	/* Settling a job with an ordering key may have made its successor due. */
	return !work->execution.over && !claim->blocked &&
		   !claim->needs_own_transaction &&
		   (claim->next_due <= claim->horizon ||
			work->claimed.ordering_keys > 0 || has_released_a_job(claim));
}

static void
claim_and_run(Work *work)
{
	RqClaim *claim = &work->claim;
	MemoryContext claim_context =
		AllocSetContextCreate(CurrentMemoryContext, "retry_queue jobs",
							  64 * 1024, 64 * 1024, 1024 * 1024);
	MemoryContext old = MemoryContextSwitchTo(claim_context);
	int wanted;

	while ((wanted = rq_sharing_claim_size(claim->queue, claim->mode,
										   &work->claimed)) > 0)
	{
		int attempts = work->execution.attempts;

		MemoryContextReset(claim_context);
		rq_claim(claim, wanted);
		work->diverted += claim->diverted;
		if (claim->njobs == 0)
			break;

		note_claimed(work);
		rq_transaction_begin_isolation();
		rq_interrupt_sharing(claim->mode == RQ_EXEC_SHARED);
		rq_execute(&work->execution, claim->jobs, claim->njobs);
		rq_claim_started(claim, work->execution.attempts - attempts);
		if (!is_worth_claiming_again(work))
			break;
	}
	work->xact->blocked =
		claim->blocked && work->claimed.njobs + work->diverted == 0;
	rq_interrupt_sharing(false);
	MemoryContextSwitchTo(old);
}

/* The queue if it is there, ours and open, else NULL. */
static const RqQueue *
open_queue(const RqWorkerXact *xact)
{
	RqQueue *queue = NULL;
	bool busy;

	/* Waiting out a VACUUM FULL would keep the pool from other databases. */
	if (rq_catalog_try_reenter(xact->key.install) &&
		rq_table_try_lock(RQ_TABLE_JOB) && rq_table_try_lock(RQ_TABLE_HISTORY))
		queue = rq_queue_try_use(xact->key.queue_id, &busy);
	if (queue == NULL || queue->entry != xact->entry)
	{
		rq_limits_throttle(xact->entry, MIN_SETBACK);
		return NULL;
	}
	return queue->handler != NULL &&
				   queue->acl.owner == rq_slot_group().role &&
				   rq_admission_is_open(queue,
										GetCurrentTransactionStartTimestamp())
			   ? queue
			   : NULL;
}

/* NULL if it cannot be called, which is no job's fault: they wait. */
static RqHandler *
callable_handler(const RqQueue *queue)
{
	RqHandler *handler = rq_handler_for(queue);

	if (handler->resolution.problem == NULL)
		return handler;
	rq_limits_throttle(queue->entry, HANDLER_RECHECK);
	return NULL;
}

static void
work_on_queue(void *arg)
{
	Work *work = arg;
	const RqQueue *queue = open_queue(work->xact);
	RqHandler *handler = queue ? callable_handler(queue) : NULL;
	TimestampTz began = GetCurrentTransactionStartTimestamp();
	MultiXactId first_multixact;
	RqExecMode mode;

	if (handler == NULL)
	{
		work->xact->blocked = true;
		return;
	}
	pgstat_report_activity(STATE_RUNNING, queue->name);

	/* From here on drop_queue can find us. */
	work->published =
		(RqWorkerJobs){.queue_id = queue->id, .least_id = PG_INT64_MAX};
	rq_slot_publish_jobs(&work->published);

	mode = rq_sharing_choose_mode(queue, handler);
	work->claimed.since = began;
	work->claim = (RqClaim){.queue = queue,
							.mode = mode,
							.horizon = began,
							.min_priority = work->xact->min_priority};
	work->execution =
		(RqExecution){.queue = queue, .handler = handler, .mode = mode};

	/* Have a job's successors released where this transaction can claim it. */
	if (mode == RQ_EXEC_SHARED)
		rq_clock.horizon = began;

	first_multixact = ReadNextMultiXactId();
	claim_and_run(work);
	if (work->claimed.njobs > 0)
	{
		rq_sharing_note_follow_ups(queue);
		rq_sharing_note_multixacts(queue, mode, began,
								   rq_transaction_used_multixacts() &&
									   ReadNextMultiXactId() !=
										   first_multixact);
	}

	/* A claim may have charged a job for a crash, which must outlive the next. */
	if (queue->relaxed && work->diverted == 0)
		set_config_option("synchronous_commit", "off", PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static void
charge_last_job(void *arg)
{
	const Work *work = arg;
	const RqQueue *queue = open_queue(work->xact);
	RqJob *job = queue ? rq_job_find(work->last.id) : NULL;
	RqFailure failure = rq_failure_from_error(work->error);

	if (job != NULL && job->form->updated_at == work->last.updated_at &&
		rq_take(queue, job))
		rq_settle_failure(queue, job, &failure);
}

/*
 * Would the transaction have failed so, whichever job it ran?  A lack of memory
 * or of room in the lock table is more likely the doing of the jobs themselves.
 */
static bool
is_server_trouble(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_SYSTEM_ERROR ||
		   (category == ERRCODE_INSUFFICIENT_RESOURCES &&
			error->sqlerrcode != ERRCODE_OUT_OF_MEMORY);
}

/* Returns an error that no job can be blamed for, or NULL. */
static ErrorData *
recover(Work *work)
{
	/* The server sees to it that a retry gets further. */
	if (work->error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE)
		return NULL;
	if (work->claimed.njobs == 0 || is_server_trouble(work->error))
		return work->error;
	if (work->claim.mode == RQ_EXEC_ALONE)
		return rq_process_transaction(charge_last_job, work);

	rq_sharing_note_unknown_culprit(work->xact->entry, work->claimed.njobs);
	return NULL;
}

void
rq_worker_xact_run(RqWorkerXact *xact)
{
	static int64 setback;
	Work work = {xact};
	ErrorData *trouble = NULL;

	work.error = rq_process_transaction(work_on_queue, &work);
	rq_interrupt_sharing(false);
	rq_clock = RQ_REAL_CLOCK;
	rq_slot_publish_jobs(&(RqWorkerJobs){0});

	if (work.error != NULL)
		trouble = recover(&work);
	if (work.execution.did_unsafe)
		rq_cleanup_session();

	/* We may have learned when the queue is next due, and be busy by then. */
	if (work.claimed.njobs == 0 && !xact->blocked)
		rq_entry_wake_processes(xact->entry);

	setback =
		trouble ? rq_backoff_double(setback, MIN_SETBACK, MAX_SETBACK) : 0;
	if (trouble != NULL)
	{
		rq_process_log_error(trouble);
		rq_limits_throttle(xact->entry, setback);
	}
}
