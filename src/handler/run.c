/*
 * run.c
 *		Running a handler so that it can be undone.
 *
 * A run is a subtransaction with one call of the handler in it or, when
 * sharing, several.  It is kept or undone as a whole, and says which call was
 * to blame.
 *
 * A handler cannot tell whether it shares a worker's transaction.  Each call
 * begins as a transaction would, with a clock and a snapshot of its own.  It
 * ends as one would: its deferred triggers fire, its cursors close, and its
 * settings and role are reset.  What we cannot make look the same, a tentative
 * call never does: the run is evicted first, to be made again alone.
 *
 * A handler can catch any error, so no decision rides on one.  Whoever wants a
 * run undone sets a flag in it, which is checked when the handler returns.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "handler/carry.h"
#include "handler/cleanup.h"
#include "handler/interrupt.h"
#include "handler/known_safe.h"
#include "handler/search_path.h"
#include "handler/subxact.h"
#include "internals/transaction.h"
#include "policy/errclass.h"
#include "shared/xact_state.h"

/* Subtransaction ids left for settling, and for a job that needs many. */
#define SUBXID_MARGIN 6

/* The last transaction in which a handler was about to change a setting. */
static TransactionId changes_settings;

/* How many more subtransactions handlers may use in this transaction. */
int
rq_run_spare_subxids(void)
{
	return rq_transaction_free_subxids() - SUBXID_MARGIN;
}

/* The innermost run, for a function that makes sense only in a handler. */
RqRun *
rq_run_current(const char *function)
{
	RqRun *run = rq_interrupt_innermost();

	if (run == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s can be called only while a job is running", function),
			errhint(
				"To test a handler, enqueue a job and call retry_queue.dispatch()."));
	return run;
}

/* The tenant of the job whose handler is running, if any. */
text *
rq_run_tenant(void)
{
	RqRun *run = rq_interrupt_innermost();

	return run ? rq_job_text(run->jobs[run->first], RQ_TENANT) : NULL;
}

static void
unwind(const RqRun *run)
{
	if (run->has_verdict)
		rq_failure_raise(&run->failure);
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("canceling the job's handler"));
}

/* Fail the attempt like this, whatever the handler goes on to do. */
void
rq_run_verdict(RqRun *run, RqFailure failure)
{
	if (!run->has_verdict)
	{
		run->failure = failure;
		run->failure.message =
			MemoryContextStrdup(run->context, failure.message);
		run->has_verdict = true;
	}
	unwind(run);
}

/*
 * The handler asks for something that is about one job.  There is no telling which
 * payload of a batch is meant, so fail such a call.  That has it split, at no charge,
 * until one job is left.
 */
RqJob *
rq_run_single_job(RqRun *run)
{
	if (run->count > 1)
		rq_run_verdict(run, rq_failure(RQ_SQLSTATE_RETRY_IN,
									   "one job of the batch must run alone"));
	return run->jobs[run->first];
}

static void
step_aside(RqRun *run, RqStop why)
{
	rq_interrupt_stop(run, why);
	unwind(run);
}

/*
 * Whatever code is running is about to do something that is not known to be
 * safe.  If that is a tentative call of a handler, this does not return, however
 * often the handler catches the error and tries again.
 */
void
rq_run_before_unsafe(void)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
	{
		if (rq_exec(run->mode)->tentative)
			step_aside(run, RQ_STOP_UNSAFE);
		run->did_unsafe = true;
	}
}

/*
 * A handler may be about to change a setting.  An expression that does is made
 * ready only once in a transaction, so this holds for every later job of it.
 */
void
rq_run_before_setting(void)
{
	changes_settings = GetTopTransactionIdIfAny();
}

/* Treat it as unsafe if the handler has changed a setting that matters. */
void
rq_run_check_settings(void)
{
	if (changes_settings == GetTopTransactionIdIfAny() &&
		!rq_settings_are_safe())
		rq_run_before_unsafe();
}

static bool
hides(const RqRun *run, int32 queue_id, const text *unique_key)
{
	if (queue_id != 0 && queue_id != run->queue->id)
		return false;

	for (int i = 0; i < run->nhidden; i++)
		if (unique_key == NULL ||
			run->hidden[i]->unique_hash == rq_key_hash(queue_id, unique_key))
			return true;
	return false;
}

/*
 * Code that a handler may have called is about to look at the jobs of a queue
 * (0 for any), or just those with a unique key.  If it would miss some because
 * claiming has deleted their rows, evict the handler.
 */
void
rq_run_peek(int32 queue_id, const text *unique_key)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
		if (hides(run, queue_id, unique_key))
			step_aside(run, RQ_STOP_PEEKED);
}

/* The job with this id, if it was claimed here and is in no table just now. */
RqJob *
rq_run_hidden_job(int64 job_id)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
	{
		int i = rq_jobs_search(run->hidden, run->nhidden, job_id);

		if (i >= 0)
			return run->hidden[i];
	}
	return NULL;
}

/* As rq_run_peek, for one job. */
void
rq_run_peek_job(int64 job_id)
{
	RqJob *job = rq_run_hidden_job(job_id);

	if (job != NULL)
		rq_run_peek(job->form->queue_id, NULL);
}

/* Is the caller inside a handler of this queue? */
bool
rq_run_is_under_way(int32 queue_id)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
		if (run->queue->id == queue_id)
			return true;
	return false;
}

/* Is the caller inside the handler of this very job? */
bool
rq_run_is_calling(int64 job_id)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
		if (rq_jobs_search(run->jobs + run->first, run->count, job_id) >= 0)
			return true;
	return false;
}

/* How many of a queue's jobs were claimed here and are in no table just now. */
int
rq_run_hidden_count(int32 queue_id)
{
	for (RqRun *run = rq_interrupt_innermost(); run != NULL; run = run->outer)
		if (run->queue->id == queue_id && run->nhidden > 0)
			return run->nhidden;
	return 0;
}

/* Copy the last call's results out of its memory, each distinct one once. */
static void
keep_results(RqRun *run)
{
	MemoryContext old = MemoryContextSwitchTo(run->context);
	Jsonb **results = run->results + run->first;
	Jsonb *previous = NULL;

	for (int i = 0; i < run->count; i++)
	{
		Jsonb *result = results[i];

		if (result != NULL)
			results[i] = result == previous
							 ? results[i - 1]
							 : DatumGetJsonbP(datumCopy(JsonbPGetDatum(result),
														false, -1));
		previous = result;
	}
	MemoryContextSwitchTo(old);
}

/*
 * Give the next call its own now().  The job has been claimed, so this is later
 * than the commit of any job that it had to wait for.  Calls can follow each
 * other within the clock's resolution, so ties are broken; a clock that has
 * really been set back is followed, as it is by any transaction.
 */
static void
advance_clock(void)
{
	static TimestampTz last;
	TimestampTz now = GetCurrentTimestamp();

	last = now <= last && last - now < RQ_MILLISECOND ? last + 1 : now;
	rq_transaction_set_clock(last);
}

static void
finish_call(RqRun *run)
{
	if (rq_exec(run->mode)->in_worker)
	{
		rq_cleanup_after_call();
		rq_run_check_settings();

		/* A search_path can make the temporary schema with no statement. */
		if (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE)
			rq_run_before_unsafe();
	}
	else if (run->constraints != NULL)
		rq_constraints_check(run->constraints);
}

static void
call_once(RqRun *run)
{
	RqJob **jobs = run->jobs + run->first;

	if (rq_exec(run->mode)->in_worker)
		advance_clock();
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());

	run->count = run->handler->resolution.takes_batches ? run->njobs : 1;
	rq_interrupt_note_call(run);
	jobs[0]->call.started_at = GetCurrentTransactionStartTimestamp();
	rq_carry_apply(run->queue, jobs[0]);
	run->count = rq_handler_set_arguments(run->handler, jobs, run->count);
	rq_handler_call(run->handler, run->results + run->first, run->count);
	keep_results(run);

	if (!run->stop && !run->has_verdict)
		finish_call(run);
	if (run->stop || run->has_verdict)
		unwind(run);

	PopActiveSnapshot();
}

/*
 * Undo what the last call has set.  Before version 16 that reads every setting
 * whenever the queue has a search_path, so it is not done for nothing.
 */
static void
reset_settings(const RqRun *run, int level)
{
	if (run->mode != RQ_EXEC_SHARED || run->queue->carry_settings != NIL ||
		changes_settings == GetTopTransactionIdIfAny())
	{
		AtEOXact_GUC(false, level);
		NewGUCNestLevel();
	}
}

/* Has this transaction made a job due that would go before those claimed? */
static bool
is_overtaken(const RqRun *run)
{
	int priority = run->jobs[run->first]->form->priority;
	RqPosition written[RQ_MARKED_LANES];

	for (int lane = 0; lane < RQ_MARKED_LANES; lane++)
		written[lane] = RQ_LANE_END;
	rq_xact_lower_marks(run->queue->entry, written);

	for (int lane = priority + 1; lane < RQ_PRIORITIES; lane++)
		if (written[lane].at != RQ_NEVER &&
			written[lane].at <= GetCurrentTimestamp())
			return true;
	return false;
}

/*
 * A change to the queue, such as a pause, must hold for the next job.  There has
 * been none unless the calls have touched some queue.
 */
static bool
must_end_transaction(const RqRun *run, bool touched_a_queue)
{
	return rq_exec(run->mode)->in_worker &&
		   (run->did_unsafe || rq_interrupt_overdue() ||
			(touched_a_queue &&
			 (rq_xact_changed_config(run->queue->entry) ||
			  (run->mode == RQ_EXEC_SHARED && is_overtaken(run)))));
}

static void
call_all(RqRun *run)
{
	int settings = NewGUCNestLevel();
	int spare = rq_run_spare_subxids();
	uint64 touches = rq_xact_touches - 1;
	List *callers_tables;
	int call_settings;

	/* The job's producer may have replaced a function in the same commit. */
	AcceptInvalidationMessages();
	callers_tables = rq_search_path_begin(run->queue, run->mode);
	call_settings = NewGUCNestLevel();
	MemoryContextSwitchTo(run->scratch);
	for (;;)
	{
		int left;

		call_once(run);
		MemoryContextReset(run->scratch);

		/* Stop if another call like that one would overflow the cache of ids. */
		left = rq_run_spare_subxids();
		run->ends_transaction =
			must_end_transaction(run, touches != rq_xact_touches) ||
			(rq_exec(run->mode)->in_worker && left < spare - left);
		if (run->ends_transaction || run->snooze != RQ_NO_DELAY ||
			run->step != NULL || run->handler->resolution.takes_batches ||
			run->first + 1 == run->njobs)
			break;

		reset_settings(run, call_settings);
		spare = left;
		touches = rq_xact_touches;
		run->first++;
	}
	rq_search_path_end(run->mode, callers_tables);
	AtEOXact_GUC(false, settings);
}

static void
call_interruptibly(void *run)
{
	PG_TRY();
	{
		rq_interrupt_begin(run);
		call_all(run);
	}
	PG_FINALLY();
	{
		rq_interrupt_end(run);
	}
	PG_END_TRY();
}

/* Would the same payload fail to convert at any other time too? */
static bool
is_about_data(int sqlerrcode)
{
	switch (ERRCODE_TO_CATEGORY(sqlerrcode))
	{
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return true;
	}
}

static RqEnding
explain_undoing(RqRun *run, ErrorData *error)
{
	const char *argument = run->handler->converting;

	if (run->stop >= RQ_STOP_PREEMPTED)
		return RQ_EVICTED;

	if (run->stop == RQ_STOP_TIMEOUT)
		run->failure = rq_failure_timeout(run->queue, run->jobs[run->first]);
	else if (run->stop == RQ_STOP_ABORT)
		run->failure = rq_failure_abort();
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED &&
			 rq_exec(run->mode)->in_caller)
		ReThrowError(error); /* it was meant for the caller's statement */
	else if (!run->has_verdict)
	{
		if (argument != NULL && is_about_data(error->sqlerrcode))
			error->message = psprintf("argument \"%s\" of the handler: %s",
									  argument, error->message);
		run->failure = rq_failure_from_error(error);
		run->failure.final =
			argument != NULL && is_about_data(error->sqlerrcode);
	}
	run->failure.context = error->context;
	return RQ_FAILED;
}

/*
 * Call the handler for each job in turn, or once for a batch.  If the run is
 * kept, so are the jobs up to and including the last call's, which need not be
 * all.  If not, the last call's were to blame.
 */
RqEnding
rq_run(RqRun *run)
{
	ErrorData *error;
	RqEnding ending = RQ_KEPT;

	check_stack_depth();
	run->context = CurrentMemoryContext;
	run->scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue call", ALLOCSET_DEFAULT_SIZES);
	run->snooze = RQ_NO_DELAY;
	run->count = 1;

	error = rq_subxact_try_all(call_interruptibly, run);
	MemoryContextDelete(run->scratch);

	if (error != NULL)
	{
		ending = explain_undoing(run, error);
		rq_handler_unbind(run->handler);
		run->ends_transaction = must_end_transaction(run, true);
	}
	return ending;
}
