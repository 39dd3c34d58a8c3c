/*
 * execute.c
 *		Running claimed jobs, and settling each.
 *
 * Workers, dispatch and try_now all run their jobs here.  The jobs go through
 * the handler in runs, a subtransaction to each.  When one job of a run fails,
 * those before it are undone with it, and are run again.  When a call for a
 * batch fails, its halves are tried in turn.
 *
 * A job that is evicted, or whose failure does not stand (see sharing.c), ends
 * the transaction: what is finished commits, and that job and all after it go
 * back, uncharged, to the places that they were claimed from.  So jobs start in
 * the same order whether or not they share.
 *
 * Invariant: when rq_execute returns, each job has been settled or put back.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "handler/carry.h"
#include "policy/pace.h"
#include "queue/execute.h"
#include "queue/leave.h"
#include "queue/outage.h"
#include "queue/settle.h"
#include "queue/sharing.h"
#include "queue/suspend.h"
#include "queue/transition.h"
#include "shared/figures.h"
#include "shared/slice.h"
#include "store/attempt.h"

typedef enum Fate
{
	NOT_RUN,
	DONE, /* those are settled together, at the end */
	SETTLED
} Fate;

/* The jobs of one claim. */
typedef struct Claimed
{
	RqExecution *execution;
	RqJob **jobs;
	int njobs;
	Jsonb **results;
	Fate *fates;
	int failures;
} Claimed;

static int run_once(Claimed *claimed, int first, int count, int calls);

/* "calls" is how many may share the first run, or 0 for the usual number. */
static void
run_all(Claimed *claimed, int first, int count, int calls)
{
	int end = first + count;

	for (; first < end && !claimed->execution->over; calls = 0)
		first += run_once(claimed, first, end - first, calls);
}

/* Add each call's time to the slice of the tenant that it was for. */
static void
charge_tenants(const RqRun *run, TimestampTz began, TimestampTz ended)
{
	for (int i = run->first; i >= 0; i--)
	{
		RqJob *job = run->jobs[i];
		TimestampTz called_at = Max(job->call.started_at, began);

		job->slice->run_time += Max(ended - called_at, 0);
		ended = called_at;
	}
}

/*
 * Complete the note of each call that a run has made.  The run has given each the
 * time of its transaction, which only in a worker is that of the call.
 */
static void
note_calls(const RqRun *run, TimestampTz began)
{
	const text *by = rq_attempt_by_this_process(rq_exec(run->mode)->in_worker);

	for (int i = 0; i < run->first + run->count; i++)
	{
		RqAttempt *call = &run->jobs[i]->call;

		if (rq_clock.as_of != RQ_NEVER)
			call->started_at = rq_clock.as_of;
		else if (call->started_at < began || run->count > 1)
			call->started_at = began;
		call->by = by;
	}
}

static void
measure(const RqRun *run, TimestampTz began, int subxids, bool failed)
{
	int64 elapsed = GetCurrentTimestamp() - began;
	int njobs = run->first + run->count;

	rq_figures_add_durations(run->queue->entry,
							 began - run->jobs[0]->form->run_at,
							 elapsed / njobs, failed ? 1 : njobs);
	if (rq_exec(run->mode)->in_worker)
		rq_sharing_note_run(run, began, elapsed, subxids, failed);
}

/*
 * An attempt under try_now is not charged, and leaves the job waiting as it was
 * enqueued.  An error that the queue would not retry is the caller's.
 */
static void
fail_uncharged(const RqQueue *queue, RqJob *job, const RqFailure *failure)
{
	if (!rq_settle_would_retry(queue, failure))
		rq_failure_raise(failure);

	rq_count(queue, RQ_TOTAL_FAILED, 1);
	rq_job_record_call(job);
	rq_job_set_last_error(job, failure->message);
	if (failure->delay != RQ_NO_DELAY)
		job->form->run_at = rq_now() + failure->delay;
	rq_put_waiting(queue, job, rq_now());
	rq_settle_pause(queue, job, failure);
}

static void
fail(Claimed *claimed, int number, const RqFailure *failure)
{
	RqExecution *execution = claimed->execution;

	Assert(claimed->fates[number] == NOT_RUN);

	if (execution->mode == RQ_EXEC_TRY_NOW)
		fail_uncharged(execution->queue, claimed->jobs[number], failure);
	else
		rq_settle_failure(execution->queue, claimed->jobs[number], failure);
	claimed->fates[number] = SETTLED;
	claimed->failures++;
	execution->failed = true;
	execution->failure = *failure;

	/* The jobs that are still to run may be ones that must not start now. */
	execution->over |=
		failure->pause_queue || failure->pause_tenant ||
		claimed->jobs[number]->next_of_key != NULL ||
		rq_outage_is_on(execution->queue, claimed->jobs[number]);
}

/* Like those below, this returns how many jobs, from the first, are dealt with. */
static int
keep(Claimed *claimed, const RqRun *run, int first)
{
	int kept = run->first + run->count;

	rq_outage_note_successes(run->queue, run->jobs, kept);
	for (int i = first; i < first + kept; i++)
	{
		Assert(claimed->fates[i] == NOT_RUN);
		claimed->fates[i] = DONE;
	}
	if (rq_suspend_end_step(run))
	{
		claimed->fates[first + run->first] = SETTLED;
		claimed->execution->over |= run->jobs[run->first]->next_of_key != NULL;
	}

	claimed->execution->kept_runs++;
	claimed->execution->over |= run->mode == RQ_EXEC_BATCH_ALONE;
	return kept;
}

/*
 * Run the jobs again that were undone only for sharing a run with its last
 * call.  Returns whether they all went as they did the first time.
 */
static bool
redo_earlier_calls(Claimed *claimed, const RqRun *run, int first)
{
	int failures = claimed->failures;

	if (run->first == 0)
		return true;
	run_all(claimed, first, run->first, run->first);
	return claimed->failures == failures &&
		   claimed->fates[first + run->first - 1] == DONE;
}

/* End the transaction before the jobs of the run's last call. */
static int
evict(Claimed *claimed, const RqRun *run, int first)
{
	if (run->stop != RQ_STOP_PREEMPTED)
		rq_sharing_note_undone(run);

	/* After the other evictions, someone may be waiting for our locks. */
	if (run->stop >= RQ_STOP_UNSAFE || run->stop == RQ_NOT_STOPPED)
		redo_earlier_calls(claimed, run, first);
	claimed->execution->over = true;
	return 0;
}

static int
split_batch(Claimed *claimed, const RqRun *run, int first)
{
	int half = run->count / 2;

	/*
	 * If the transaction is over, so is the split.  The next batch will be a
	 * small one, which must not be tried for ever.
	 */
	if (claimed->execution->over && run->count <= RQ_PACE_MIN_BATCH)
		return evict(claimed, run, first);
	run_all(claimed, first, half, 0);
	run_all(claimed, first + half, run->count - half, 0);
	return run->count;
}

static int
recover(Claimed *claimed, const RqRun *run, int first)
{
	RqExecution *execution = claimed->execution;

	if (run->stop == RQ_STOP_ABORT)
	{
		fail(claimed,
			 rq_jobs_search(claimed->jobs, claimed->njobs, run->aborted_job),
			 &run->failure);
		execution->over = true;
		return 0;
	}
	if (rq_handler_has_changed(run->handler, run->queue) ||
		rq_handler_is_dropped(run->handler))
	{
		execution->over = true;
		return 0;
	}
	if (!rq_sharing_failure_stands(
			run, execution->kept_runs > 0 || run->first > 0,
			rq_settle_would_die(run->queue, run->jobs[run->first],
								&run->failure)))
		return evict(claimed, run, first);
	if (run->count > 1)
		return split_batch(claimed, run, first);

	if (!redo_earlier_calls(claimed, run, first))
		return run->first;
	fail(claimed, first + run->first, &run->failure);
	return run->first + 1;
}

/*
 * How many of these jobs may be in one run.  A batch is of jobs that carry the same.
 * A call that is made again would be one more start against a tenant's rate limit.
 */
static int
run_length(const RqExecution *execution, RqJob **jobs, int count)
{
	bool is_batch = rq_exec(execution->mode)->together;
	int length = 1;

	if (jobs[0]->slice == NULL && execution->queue->carry_settings == NIL)
		return count;
	while (length < count &&
		   (is_batch ? rq_carry_is_same(jobs[0], jobs[length])
					 : jobs[0]->slice == NULL ||
						   !jobs[length - 1]->slice->limits_rate))
		length++;
	return length;
}

/* Make one run of these jobs, or of the first few. */
static int
run_once(Claimed *claimed, int first, int count, int calls)
{
	RqExecution *execution = claimed->execution;
	TimestampTz began = GetCurrentTimestamp();
	int spare = rq_run_spare_subxids();
	RqEnding ending;
	RqRun run = {
		.queue = execution->queue,
		.handler = execution->handler,
		.mode = execution->mode,
		.constraints = execution->constraints,
		.uncharged_attempts = execution->uncharged_attempts,
		.jobs = claimed->jobs + first,
		.njobs = count,
		.results = claimed->results + first,
		.hidden = claimed->jobs,
		.nhidden = rq_exec(execution->mode)->deletes_row ? claimed->njobs : 0,
	};

	if (execution->mode == RQ_EXEC_SHARED)
	{
		calls = calls > 0 ? calls : rq_sharing_calls_per_run(execution->queue);
		run.njobs = Min(count, calls);
	}

	run.njobs = run_length(execution, run.jobs, run.njobs);
	ending = rq_run(&run);
	if (run.jobs[0]->slice != NULL)
		charge_tenants(&run, began, GetCurrentTimestamp());
	note_calls(&run, began);
	execution->over |= run.ends_transaction;
	execution->did_unsafe |= run.did_unsafe;
	if (ending == RQ_EVICTED)
		return evict(claimed, &run, first);

	measure(&run, began, spare - rq_run_spare_subxids(), ending == RQ_FAILED);
	return ending == RQ_KEPT ? keep(claimed, &run, first)
							 : recover(claimed, &run, first);
}

typedef struct Done
{
	int64 id;
	RqJob *job;
	Jsonb *result;
} Done;

#define ST_SORT sort_by_id
#define ST_ELEMENT_TYPE Done
#define ST_COMPARE(a, b) (((a)->id > (b)->id) - ((a)->id < (b)->id))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* History packs jobs whose ids are close, and those of tenants come interleaved. */
static void
restore_id_order(RqJob **jobs, int njobs, Jsonb **results)
{
	Done *done = palloc(njobs * sizeof(Done));

	for (int i = 0; i < njobs; i++)
		done[i] = (Done){jobs[i]->form->id, jobs[i], results[i]};
	sort_by_id(done, njobs);
	for (int i = 0; i < njobs; i++)
	{
		jobs[i] = done[i].job;
		results[i] = done[i].result;
	}
}

/* A job done under try_now leaves no history, unless unique_for needs it. */
static void
finish(RqExecution *execution, RqJob **jobs, int njobs, Jsonb **results)
{
	const RqQueue *queue = execution->queue;

	execution->done = true;
	execution->result = results[njobs - 1];
	if (execution->mode == RQ_EXEC_SHARED && jobs[0]->slice != NULL)
		restore_id_order(jobs, njobs, results);

	if (execution->mode == RQ_EXEC_TRY_NOW &&
		(queue->unique_for == 0 ||
		 rq_job_text(jobs[0], RQ_UNIQUE_KEY) == NULL))
		rq_leave_unrecorded(queue, jobs[0], results[0]);
	else
		rq_settle_finish(queue, jobs, njobs, RQ_DONE, results);
}

/* The jobs have been claimed in the execution's mode. */
void
rq_execute(RqExecution *execution, RqJob **jobs, int njobs)
{
	RqJob **done = palloc(njobs * sizeof(RqJob *));
	int ndone = 0;
	Claimed claimed = {.execution = execution,
					   .jobs = jobs,
					   .njobs = njobs,
					   .results = palloc(njobs * sizeof(Jsonb *)),
					   .fates = palloc0(njobs * sizeof(Fate))};

	Assert(!rq_exec(execution->mode)->leased);
	Assert(njobs == 1 || execution->mode == RQ_EXEC_SHARED ||
		   rq_exec(execution->mode)->together);

	/* Whoever enqueued these may have removed the handler in the same commit. */
	if (rq_exec(execution->mode)->in_worker &&
		rq_handler_has_changed(execution->handler, execution->queue))
		execution->over = true;
	run_all(&claimed, 0, njobs, 0);

	for (int i = 0; i < njobs; i++)
	{
		if (claimed.fates[i] == NOT_RUN)
			rq_put_back(execution->queue, jobs[i]);
		else
		{
			execution->attempts++;
			if (jobs[i]->slice != NULL)
				jobs[i]->slice->started++;
		}

		if (claimed.fates[i] == DONE)
		{
			claimed.results[ndone] = claimed.results[i];
			done[ndone++] = jobs[i];
		}
	}
	if (ndone > 0)
		finish(execution, done, ndone, claimed.results);
}
