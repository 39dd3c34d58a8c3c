/*
 * execute.c
 *		Running claimed jobs, and settling each.
 *
 * Jobs run in groups, a subtransaction to each.  When one job fails, those
 * before it in the group are undone with it, and run again.  When a call for a
 * batch fails, its halves are tried in turn.
 *
 * Running together must never change a job's outcome.  So in doubt a job is
 * undone uncharged and flagged to run alone, what is finished commits, and the
 * jobs not reached go back where they were.
 */
#include "postgres.h"

#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "policy/errclass.h"
#include "queue/execute.h"
#include "queue/settle.h"
#include "queue/transition.h"

/* After a clash over locks, so long does one worker have the queue to itself. */
#define NARROWING (200 * RQ_MILLISECOND)

typedef enum Fate
{
	NOT_RUN,
	DONE,
	SETTLED
} Fate;

typedef struct Lot
{
	RqExecution *execution;
	RqJob **jobs;
	int njobs;
	Jsonb **results;
	Fate *fates;
	int group_size;
	int failures;
} Lot;

static int run_range(Lot *lot, int first, int count);

RqPace
rq_execute_pace(const RqQueue *queue)
{
	RqPace pace;

	LWLockAcquire(&queue->entry->lock, LW_SHARED);
	pace = queue->entry->pace;
	LWLockRelease(&queue->entry->lock);
	return pace;
}

/* Every wait for a lock arms the deadlock check. */
static bool
waited_for_lock_since(TimestampTz time)
{
	return get_timeout_start_time(DEADLOCK_TIMEOUT) >= time;
}

/*
 * The transaction, which began then, made MultiXacts or did not.  Updating a
 * row after waiting for it makes some, which taking turns prevents.
 */
void
rq_execute_note_multixacts(const RqExecution *execution, TimestampTz began,
						   bool made)
{
	RqQueueEntry *entry = execution->queue->entry;
	bool shared = execution->venue == RQ_SHARING;

	rq_entry_lock(entry);
	if (shared && made && waited_for_lock_since(began))
		entry->narrow_until = GetCurrentTimestamp() + NARROWING;
	else
		rq_pace_multixacts(&entry->pace, shared, made);
	rq_entry_unlock(entry);
}

/* Learn from a run that was not evicted. */
static void
measure(Lot *lot, const RqRun *run, TimestampTz began, int subxids,
		bool failed)
{
	RqQueueEntry *entry = run->queue->entry;
	TimestampTz now = GetCurrentTimestamp();
	int njobs = run->first + run->count;
	int nsettled = failed ? 1 : njobs;

	rq_entry_lock(entry);
	rq_meter_fade(&entry->meter, now);
	rq_histogram_add(&entry->meter.wait, began - run->jobs[0]->form->run_at,
					 nsettled);
	rq_histogram_add(&entry->meter.run, (now - began) / njobs, nsettled);
	if (run->venue != RQ_IN_SESSION)
	{
		/* A quick job that waited for another worker is still a quick job. */
		if (!run->handler->resolution.takes_batches && entry->admitted > 1 &&
			entry->pace.run_time < RQ_PACE_QUICK &&
			now - began >= njobs * RQ_PACE_QUICK &&
			waited_for_lock_since(began))
			entry->narrow_until = now + NARROWING;
		else
			rq_pace_ran(&entry->pace, njobs, now - began, failed);
		if (rq_session_is_marked())
			rq_pace_disturbed(&entry->pace);
		if (!failed)
			entry->pace.subxids = (float) subxids / (float) njobs;
		lot->group_size = rq_pace_group_size(&entry->pace);
	}
	LWLockRelease(&entry->lock);
}

/* End the transaction, and have the jobs of the run's last call run alone. */
static void
evict(Lot *lot, const RqRun *run)
{
	RqQueueEntry *entry = run->queue->entry;
	TimestampTz now = GetCurrentTimestamp();

	lot->execution->over = true;
	if (run->stop == RQ_STOP_PREEMPTED)
		return;

	rq_entry_lock(entry);

	if (run->count > 1)
		rq_pace_run_alone(&entry->pace, run->count);
	else
		run->jobs[run->first]->form->flags |= RQ_JOB_ALONE;

	/*
	 * Workers whose jobs want the same rows do better sharing one at a time
	 * than all running jobs alone.
	 */
	if (run->stop == RQ_STOP_LOCK_WAIT && entry->admitted > 1)
		entry->narrow_until = now + NARROWING;
	else
		rq_pace_disturbed(&entry->pace);
	rq_entry_unlock(entry);
}

static void
fail(Lot *lot, int number, const RqFailure *failure)
{
	rq_settle_failure(lot->execution->queue, lot->jobs[number], failure);
	lot->fates[number] = SETTLED;
	lot->failures++;
	lot->execution->over |= failure->pause_queue;
}

static int
keep(Lot *lot, const RqRun *run, int first)
{
	int kept = run->first + run->count;

	lot->execution->runs++;
	for (int i = 0; i < kept; i++)
	{
		bool snoozed = run->snooze != RQ_NO_DELAY && i >= run->first;

		if (snoozed)
			rq_settle_later(run->queue, run->jobs[i], run->snooze);
		lot->fates[first + i] = snoozed ? SETTLED : DONE;
	}
	return kept;
}

/* Could the failure be the fault of the company that the job kept? */
static bool
in_doubt(const Lot *lot, const RqRun *run)
{
	if (run->venue == RQ_IN_SESSION)
		return false;
	if (run->count > 1)
		return run->failure.timed_out;
	return (lot->execution->runs > 0 || run->first > 0) &&
		   rq_errclass_may_come_of_sharing(run->failure.sqlstate);
}

static void
run_all(Lot *lot, int first, int count)
{
	int end = first + count;

	while (first < end && !lot->execution->over)
		first += run_range(lot, first, end - first);
}

/* Returns how many jobs, from the first on, are now dealt with. */
static int
recover(Lot *lot, const RqRun *run, int first)
{
	int failures = lot->failures;

	if (run->stop == RQ_STOP_ABORT)
	{
		fail(lot, rq_jobs_search(lot->jobs, lot->njobs, run->aborted_job),
			 &run->failure);
		lot->execution->over = true;
	}
	else if (in_doubt(lot, run))
		evict(lot, run);
	else if (run->count > 1)
	{
		/*
		 * If the transaction is over, so is the split.  The next batch will be
		 * a small one, which must not be tried for ever.
		 */
		if (lot->execution->over && run->count <= RQ_PACE_MIN_BATCH)
			evict(lot, run);
		run_all(lot, first, run->count / 2);
		run_all(lot, first + run->count / 2, run->count - run->count / 2);
		return run->count;
	}
	else
	{
		/* The failure stands if the jobs before it go as they did. */
		lot->group_size = Max(lot->group_size, run->first);
		run_all(lot, first, run->first);
		lot->group_size = 1;
		if (run->first > 0 && (lot->failures > failures ||
							   lot->fates[first + run->first - 1] == NOT_RUN))
			return run->first;
		fail(lot, first + run->first, &run->failure);
		return run->first + 1;
	}
	return 0;
}

/* Make one run of these jobs or the first few; return how many are dealt with. */
static int
run_range(Lot *lot, int first, int count)
{
	RqExecution *execution = lot->execution;
	bool hidden = lot->jobs[first]->hold == RQ_HOLD_REMOVE;
	TimestampTz began = GetCurrentTimestamp();
	int spare = rq_run_spare_subxids();
	RqEnding ending;
	RqRun run = {
		.queue = execution->queue,
		.handler = execution->handler,
		.venue = execution->venue,
		.constraints = execution->constraints,
		.jobs = lot->jobs + first,
		.njobs = count,
		.results = lot->results + first,
		.hidden = lot->jobs,
		.nhidden = hidden ? lot->njobs : 0,
	};

	/* Running a job again would be one more start against a rate limit. */
	if (!execution->handler->resolution.takes_batches)
		run.njobs = execution->queue->limits.rate_limit > 0
						? 1
						: Min(count, lot->group_size);

	ending = rq_run(&run);
	execution->over |= run.ends_transaction;
	if (ending == RQ_EVICTED)
	{
		evict(lot, &run);
		return 0;
	}
	measure(lot, &run, began, spare - rq_run_spare_subxids(),
			ending == RQ_FAILED);
	return ending == RQ_KEPT ? keep(lot, &run, first)
							 : recover(lot, &run, first);
}

/* The jobs have been claimed.  All of them are settled or put back. */
void
rq_execute(RqExecution *execution, RqJob **jobs, int njobs)
{
	RqPace pace = rq_execute_pace(execution->queue);
	RqJob **done = palloc(njobs * sizeof(RqJob *));
	int ndone = 0;
	Lot lot = {.execution = execution,
			   .jobs = jobs,
			   .njobs = njobs,
			   .results = palloc(njobs * sizeof(Jsonb *)),
			   .fates = palloc0(njobs * sizeof(Fate)),
			   .group_size = rq_pace_group_size(&pace)};

	run_all(&lot, 0, njobs);

	for (int i = 0; i < njobs; i++)
	{
		if (lot.fates[i] == NOT_RUN)
			rq_put_back(execution->queue, jobs[i]);
		else
			execution->attempts++;

		if (lot.fates[i] == DONE)
		{
			lot.results[ndone] = lot.results[i];
			done[ndone++] = jobs[i];
		}
	}
	rq_settle_finish(execution->queue, done, ndone, RQ_DONE, lot.results);
}
