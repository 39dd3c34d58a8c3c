/*
 * maintenance.c
 *		What has to happen to a queue though nobody asks for a job.
 *
 * The tasks are listed in one table, with the timer that makes the keeper run
 * each and the other callers that run it too.  dispatch and receive run those
 * that can make a job due, so that what they find does not depend on how prompt
 * the keeper is.  Where workers are off there is no keeper, and they stand in.
 *
 * A task runs in its caller's transaction, waits for no other, and returns when
 * it is next due.  One that could take long does a bounded part of the work, and
 * returns RQ_ALWAYS.  Running a task early or twice does no harm.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "queue/firing.h"
#include "queue/lease.h"
#include "queue/leave.h"
#include "queue/maintenance.h"
#include "queue/resync.h"
#include "queue/review.h"
#include "queue/sampling.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "queue/wake.h"
#include "shared/settings.h"
#include "store/catalog.h"
#include "store/define.h"
#include "store/errors.h"
#include "store/history.h"
#include "store/requests.h"
#include "store/suspended.h"

#define MAX_EXPIRED 1000
#define MAX_PRUNED 10000

/*
 * When to look again at a job that has been in another transaction's hands since
 * then: the longer that has lasted, the less likely it is to end soon.
 */
static TimestampTz
retry_time(TimestampTz since)
{
	TimestampTz now = GetCurrentTimestamp();

	/* It lies in the future if the clock has been set back. */
	int64 lasted = since <= now ? now - since : RQ_NEVER;

	return now + Min(Max(lasted / 2, RQ_MILLISECOND), RQ_SECOND);
}

/* Finish the jobs that have not started by their expires_at. */
static TimestampTz
expire_jobs(const RqQueue *queue)
{
	TimestampTz now = rq_now();
	TimestampTz next = RQ_NEVER;
	int expired = 0;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_EXPIRY);
	rq_scan_from_floor(&scan, queue->id, NULL);
	while (rq_scan_next(&scan))
	{
		RqJob *job = rq_job_copy(&scan);
		TimestampTz expires_at = rq_job_expires_at(job);

		if (expires_at > now || expired == MAX_EXPIRED)
		{
			next = Min(next, expires_at > now ? expires_at : RQ_ALWAYS);
			break;
		}
		if (rq_take(queue, job))
		{
			rq_settle_expired(queue, job);
			expired++;
		}
		else if (job->tuple_status != RQ_TUPLE_INSERTING)
			next = Min(next, retry_time(expires_at));
	}
	rq_scan_close(&scan);
	return next;
}

/* Wake the suspended jobs whose timeout has come. */
static TimestampTz
time_out_jobs(const RqQueue *queue)
{
	TimestampTz next;
	ListCell *cell;

	foreach (cell,
			 rq_suspended_overdue(queue->id, rq_now(), MAX_EXPIRED, &next))
	{
		const RqJobForm *form = lfirst(cell);

		if (!rq_wake_timed_out(form))
			next = Min(next, retry_time(form->claim_at));
	}
	return next;
}

/*
 * A request is logged as an event of its job.  If the job finished and left
 * history before that committed, nothing else would ever delete the event.
 */
static void
forget_late_events(int64 job_id)
{
	RqJobForm form = {.id = job_id};
	RqJob *job = &(RqJob){.form = &form};
	RqPack pack;

	if (!rq_history_find(job_id, &pack))
		rq_events_delete(&job, 1);
}

/* Returns false if the request has to wait, since its job or key is in use. */
static bool
carry_out(const RqQueue *queue, RqRequest *request)
{
	RqJob *job;

	if (request->job_id == 0)
		return rq_review_requested(queue, request) &&
			   rq_requests_try_delete(request);

	job = rq_job_find(request->job_id);
	if (job == NULL)
	{
		forget_late_events(request->job_id);
		return rq_requests_try_delete(request);
	}
	if (job->form->state == RQ_LEASED || !rq_take(queue, job))
		return false;
	if (!rq_settle_requests(queue, job, list_make1(request)))
		rq_put_back(queue, job);
	return true;
}

static TimestampTz
carry_out_requests(const RqQueue *queue)
{
	TimestampTz next = RQ_NEVER;
	ListCell *cell;

	foreach (cell, rq_requests_of_queue(queue->id))
	{
		RqRequest *request = lfirst(cell);

		if (!carry_out(queue, request))
			next = Min(next, retry_time(request->at));
	}
	return next;
}

/* Remove the history that is past the queue's retention. */
static TimestampTz
prune_history(const RqQueue *queue)
{
	TimestampTz cutoff = GetCurrentTimestamp() - rq_queue_retention(queue);
	TimestampTz since = rq_timers_pruned_to(queue->entry);
	int64 pruned =
		rq_history_remove(queue->id, since, cutoff, MAX_PRUNED, NULL, NULL);
	TimestampTz oldest = rq_history_oldest(queue->id, since);

	rq_timers_set_pruned_to(queue->entry, Min(oldest, cutoff));

	if (pruned >= MAX_PRUNED)
		return RQ_ALWAYS;
	return oldest == RQ_NEVER
			   ? RQ_NEVER
			   : rq_leave_prune_time(queue, Max(oldest, cutoff));
}

static TimestampTz
tally_errors(const RqQueue *queue)
{
	return rq_errors_tally(queue->id) ? RQ_NEVER : RQ_ALWAYS;
}

/* A few failures can wait for the sweep. */
static TimestampTz
tally_many_errors(const RqQueue *queue)
{
	return rq_errors_need_tally(queue->id) ? tally_errors(queue) : RQ_NEVER;
}

/* Who runs a task besides the keeper, which runs them all. */
#define BY_DISPATCH 0x01
#define BY_CONSUMER 0x02 /* before it claims, unless it may go on to sleep */

/* Where workers are off, dispatch runs these too, and receive does: */
#define STAND_IN_FIRST 0x04 /* before it claims */
#define STAND_IN_LAST 0x08	/* as it returns */

typedef struct Task
{
	RqTimer timer;
	int runners;

	/*
	 * A task is for one queue, or else for the whole database.  The keeper puts
	 * the latter off until no queue needs it, and then runs it once for all.
	 */
	TimestampTz (*for_queue)(const RqQueue *queue);
	void (*for_database)(void);
} Task;

/* They run in this order. */
static const Task tasks[] = {
	{RQ_TIMER_SWEEP, 0, rq_resync_sweep},
	{RQ_TIMER_SWEEP, BY_DISPATCH, rq_schedule_note_start},
	{RQ_TIMER_JOBS, BY_DISPATCH | STAND_IN_FIRST, rq_fire_due},
	{RQ_TIMER_JOBS, BY_DISPATCH | STAND_IN_FIRST, carry_out_requests},
	{RQ_TIMER_JOBS, BY_DISPATCH | STAND_IN_FIRST | BY_CONSUMER,
	 rq_lease_lapse},
	{RQ_TIMER_JOBS, BY_DISPATCH | STAND_IN_FIRST, expire_jobs},
	{RQ_TIMER_JOBS, BY_DISPATCH | STAND_IN_FIRST | BY_CONSUMER, time_out_jobs},
	{RQ_TIMER_JOBS, STAND_IN_LAST, prune_history},
	{RQ_TIMER_JOBS, STAND_IN_LAST, tally_many_errors},
	{RQ_TIMER_SWEEP, 0, tally_errors},
	{RQ_TIMER_JOBS, STAND_IN_LAST, rq_sampling_record},
	{RQ_TIMER_SWEEP, 0, rq_sampling_check_backlog},
	{RQ_TIMER_TIDY, 0, .for_database = rq_define_tidy},
};

/* The tasks for the database that the keeper has put off, a bit for each. */
static uint32 put_off;

StaticAssertDecl(lengthof(tasks) <= 32, "put_off needs a bit for each task");

/*
 * Run the tasks of the expired timers, or with NULL those of these runners.
 * Returns when the first of them is next due.
 */
static TimestampTz
run_tasks(const RqQueue *queue, RqTimers *timers, int runners)
{
	TimestampTz first = RQ_NEVER;

	for (size_t i = 0; i < lengthof(tasks); i++)
	{
		const Task *task = &tasks[i];
		TimestampTz next = RQ_NEVER;

		if (timers ? !timers->expired[task->timer]
				   : !(task->runners & runners))
			continue;

		if (task->for_queue != NULL)
			next = task->for_queue(queue);
		else
			put_off |= 1U << i;

		first = Min(first, next);
		if (timers != NULL)
			timers->next[task->timer] = Min(timers->next[task->timer], next);
	}
	return first;
}

/* Act on the timers that rq_timers_take found expired, and set their "next". */
void
rq_maintain_for_keeper(const RqQueue *queue, RqTimers *timers)
{
	run_tasks(queue, timers, 0);
}

bool
rq_maintain_database_is_due(void)
{
	return put_off != 0;
}

/* Run the tasks that have been put off.  If that fails, it is not repeated. */
void
rq_maintain_database(void)
{
	uint32 due = put_off;

	put_off = 0;
	if (!rq_catalog_try_enter())
		return;
	for (size_t i = 0; i < lengthof(tasks); i++)
		if (due & (1U << i))
			tasks[i].for_database();
}

/* Do all that is due, so that a test which moves the clock sees its full effect. */
void
rq_maintain_for_dispatch(const RqQueue *queue)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retry_queue maintenance",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	int runners =
		BY_DISPATCH | (rq_run_workers ? 0 : STAND_IN_FIRST | STAND_IN_LAST);

	while (run_tasks(queue, NULL, runners) == RQ_ALWAYS)
	{
		MemoryContextReset(scratch);
		runners = BY_DISPATCH;
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
}

/*
 * Returns when the consumer should call again.  One that may go on to sleep
 * writes as little as it can, since it must not sleep once it has written.
 */
TimestampTz
rq_maintain_before_receive(const RqQueue *queue, bool will_wait)
{
	return run_tasks(queue, NULL,
					 (will_wait ? 0 : BY_CONSUMER) |
						 (rq_run_workers ? 0 : STAND_IN_FIRST));
}

void
rq_maintain_after_receive(const RqQueue *queue)
{
	run_tasks(queue, NULL, rq_run_workers ? 0 : STAND_IN_LAST);
}
