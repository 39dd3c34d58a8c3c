/*
 * worker_xact.c
 *		One transaction of a worker, on one queue.
 *
 * A shift runs one job, or one call of a batch handler, or, while the queue's
 * jobs are quick, as many as it can claim in a few milliseconds.
 *
 * If the transaction fails after handlers have run, all of them are undone.
 * Were they several, as many jobs next run alone.  Was it one, the failure is
 * that job's, and a second transaction charges it.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "storage/predicate_internals.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "handler/interrupt.h"
#include "process/pool_process.h"
#include "process/worker_xact.h"
#include "queue/claim.h"
#include "queue/execute.h"
#include "queue/settle.h"
#include "queue/transition.h"

/* A shorter timeout could pass before a slow job is evicted. */
#define MIN_TIMEOUT_TO_SHARE (5 * RQ_PACE_SLOW)

#define MIN_SETBACK (50 * RQ_MILLISECOND)
#define MAX_SETBACK (30 * RQ_SECOND)

typedef struct Work
{
	RqWorkerXact *xact;
	RqClaim claim;
	RqExecution execution;
	RqHolding holding;
	int chores;
	int ordering_keys;

	/* The jobs that have run, and the last of them as it was claimed. */
	int claimed;
	RqJobForm last;

	ErrorData *error;
} Work;

/* The queues whose next job must run alone, by number on the board. */
static bool alone_next[RQ_MAX_QUEUES];

/* A new worker's first job does: filling its caches makes any job look slow. */
static bool warm;

static void
publish_holding(const Work *work)
{
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&rq_pool->mutex);
	rq_my_slot->holding = work->holding;
	rq_my_slot->since = now;
	SpinLockRelease(&rq_pool->mutex);
}

static void
note_claimed(Work *work)
{
	const RqClaim *claim = &work->claim;
	RqHolding *holding = &work->holding;

	holding->xid = GetTopTransactionId();
	holding->sharing = claim->sharing;
	holding->njobs = claim->kind == RQ_ADMIT_TOGETHER ? claim->njobs : 1;
	rq_jobs_span(claim->jobs, claim->njobs, &holding->least_id,
				 &holding->greatest_id);
	for (int i = 0; i < claim->njobs; i++)
	{
		holding->held[claim->jobs[i]->form->state]++;
		work->ordering_keys += claim->jobs[i]->is_head;
	}
	publish_holding(work);

	/* We may be a while, so pass on word of what else is due. */
	if (work->claimed == 0)
	{
		rq_pool_wake(work->xact->entry);
		if (work->xact->runner_up != NULL)
			rq_pool_wake(work->xact->runner_up);
	}
	work->claimed += claim->njobs;
	memcpy(&work->last, claim->jobs[0]->form, RQ_JOB_FORM_SIZE);
}

/*
 * Only now take the snapshot that the handler will keep.  The server expects
 * that to come before the transaction id: it copies ours but does not index
 * it, and would miss conflicts with our writes.  So have it assigned anew.
 */
static void
begin_isolation(void)
{
	if (IsolationIsSerializable() && !FirstSnapshotSet)
	{
		GetTransactionSnapshot();
		((SERIALIZABLEXACT *) ShareSerializableXact())->topXid =
			InvalidTransactionId;
		RegisterPredicateLockingXid(GetTopTransactionId());
	}
}

static void
choose_mode(Work *work)
{
	RqClaim *claim = &work->claim;
	const RqQueue *queue = claim->queue;
	RqPace pace = rq_execute_pace(queue);
	bool *next = &alone_next[rq_entry_number(queue->entry)];
	bool alone = queue->own_transaction || *next;

	*next = false;
	claim->kind = RQ_ADMIT_IN_TURN;
	claim->hold = RQ_HOLD_LOCK;
	if (work->execution.handler->resolution.takes_batches)
	{
		claim->kind = RQ_ADMIT_TOGETHER;
		if (!alone && rq_pace_batch_size(&pace, queue->timeout) > 1)
			claim->hold = RQ_HOLD_REMOVE;
	}
	else if (!alone && warm && rq_pace_may_share(&pace) &&
			 !IsolationUsesXactSnapshot() &&
			 queue->timeout >= MIN_TIMEOUT_TO_SHARE)
	{
		claim->hold = RQ_HOLD_REMOVE;
		claim->sharing = true;
		work->execution.venue = RQ_SHARING;
		rq_clock.horizon = claim->horizon;
	}
}

static int
jobs_wanted(const Work *work)
{
	const RqQueue *queue = work->claim.queue;
	RqPace pace;

	if (work->claim.hold == RQ_HOLD_LOCK)
		return 1;

	pace = rq_execute_pace(queue);
	if (!work->claim.sharing)
		return rq_pace_batch_size(&pace, queue->timeout);
	if (work->claimed > 0 &&
		(!rq_pace_may_share(&pace) ||
		 work->ordering_keys >= RQ_MAX_ORDERING_LOCKS ||
		 GetCurrentTimestamp() > work->claim.horizon + RQ_PACE_TRANSACTION))
		return 0;
	if (queue->limits.rate_limit > 0)
		pace.subxids = Max(pace.subxids, 1);
	return Min(rq_pace_claim_size(&pace),
			   Max(rq_pace_jobs_in_subxids(&pace, rq_run_spare_subxids()),
				   work->claimed == 0));
}

static void
claim_and_run(Work *work)
{
	RqClaim *claim = &work->claim;
	MemoryContext lot_context =
		AllocSetContextCreate(CurrentMemoryContext, "retry_queue jobs",
							  64 * 1024, 64 * 1024, 1024 * 1024);
	MemoryContext old = MemoryContextSwitchTo(lot_context);
	int wanted;

	while (!work->execution.over && (wanted = jobs_wanted(work)) > 0)
	{
		MemoryContextReset(lot_context);
		rq_claim(claim, wanted);
		work->chores += claim->chores;
		if (claim->needs_own_transaction)
			alone_next[rq_entry_number(work->xact->entry)] = true;
		if (claim->njobs == 0)
			break;

		note_claimed(work);
		begin_isolation();
		rq_interrupt_sharing(claim->sharing);
		rq_execute(&work->execution, claim->jobs, claim->njobs);
		rq_limits_started(&claim->admission);
		warm = true;

		/* Only settling these jobs can have made more due in this transaction. */
		if (!claim->sharing || claim->blocked ||
			claim->needs_own_transaction ||
			(claim->next_due > claim->horizon && work->ordering_keys == 0))
			break;
	}
	work->xact->blocked = claim->blocked && work->claimed + work->chores == 0;
	rq_interrupt_sharing(false);
	MemoryContextSwitchTo(old);
}

/* The server makes this cache the first time a transaction meets a MultiXact. */
static bool
used_multixacts(void)
{
	for (MemoryContext child = TopTransactionContext->firstchild;
		 child != NULL; child = child->nextchild)
		if (strcmp(child->name, "MultiXact cache context") == 0)
			return true;
	return false;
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
				   queue->acl.owner == rq_my_slot->group.role &&
				   rq_claim_is_open(queue,
									GetCurrentTransactionStartTimestamp())
			   ? queue
			   : NULL;
}

static void
work_on_queue(void *arg)
{
	Work *work = arg;
	const RqQueue *queue = open_queue(work->xact);
	MultiXactId first_multixact;

	if (queue == NULL)
	{
		work->xact->blocked = true;
		return;
	}
	pgstat_report_activity(STATE_RUNNING, queue->name);

	/* From here on drop_queue can find us. */
	work->holding =
		(RqHolding){.queue_id = queue->id, .least_id = PG_INT64_MAX};
	publish_holding(work);

	work->claim = (RqClaim){.queue = queue,
							.claimer = RQ_BY_WORKER,
							.horizon = GetCurrentTransactionStartTimestamp(),
							.min_priority = work->xact->min_priority};
	work->execution = (RqExecution){.queue = queue,
									.handler = rq_handler_for(queue),
									.venue = RQ_IN_WORKER};
	choose_mode(work);

	first_multixact = ReadNextMultiXactId();
	claim_and_run(work);
	if (work->claimed > 0)
		rq_execute_note_multixacts(
			&work->execution, work->claim.horizon,
			used_multixacts() && ReadNextMultiXactId() != first_multixact);

	/* A chore may be the charge for a crash, which must outlive the next. */
	if (queue->relaxed && work->chores == 0)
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
		rq_take(queue, job, RQ_HOLD_REMOVE))
		rq_settle_failure(queue, job, &failure);
}

/* Is the server in trouble, whichever job is run? */
static bool
is_server_trouble(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_SYSTEM_ERROR;
}

/* Returns an error that no job can be blamed for, or NULL. */
static ErrorData *
recover(Work *work)
{
	RqQueueEntry *entry = work->xact->entry;

	/* The server sees to it that a retry gets further. */
	if (work->error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE)
		return NULL;
	if (work->claimed == 0 || is_server_trouble(work->error))
		return work->error;
	if (work->claimed == 1 && !work->claim.sharing)
		return rq_process_transaction(charge_last_job, work);

	rq_entry_lock(entry);
	rq_pace_run_alone(&entry->pace, work->claimed);
	rq_entry_unlock(entry);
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
	work.holding = (RqHolding){0};
	publish_holding(&work);

	if (work.error != NULL)
		trouble = recover(&work);
	rq_session_clean();

	/* We may have learned when the queue is next due, and be busy by then. */
	if (work.claimed == 0 && !xact->blocked)
		rq_pool_wake(xact->entry);

	setback = trouble ? Min(Max(2 * setback, MIN_SETBACK), MAX_SETBACK) : 0;
	if (trouble != NULL)
	{
		rq_process_log_error(trouble);
		rq_limits_throttle(xact->entry, setback);
	}
}
