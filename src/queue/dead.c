/*
 * dead.c
 *		Jobs that are out of attempts.
 *
 * A dead job stays in the table until someone who manages its queue redrives or
 * removes it.  Its claim_at is when it died.  It gives up its unique key, so a
 * redrive has to get that back just as a producer would.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "handler/subxact.h"
#include "queue/dead.h"
#include "queue/enqueue.h"
#include "queue/json.h"
#include "queue/leave.h"
#include "queue/order.h"
#include "queue/successors.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "shared/figures.h"
#include "store/requests.h"

#define LOG_INTERVAL (10 * RQ_SECOND)

typedef struct Death
{
	const RqQueue *queue;
	const RqJob *job;
	const RqFailure *failure;
} Death;

static RqState
dead_state(const RqQueue *queue, const RqJob *job)
{
	return queue->dead_blocks_key && !(job->form->flags & RQ_JOB_SUPERSEDED) &&
				   rq_job_text(job, RQ_ORDERING_KEY) != NULL
			   ? RQ_DEAD_BLOCKING
			   : RQ_DEAD;
}

static void
send_notice(void *arg)
{
	const Death *death = arg;
	const RqQueue *queue = death->queue;
	RqJobSpec notice = {.form.priority = RQ_DEFAULT_PRIORITY,
						.expires_at = RQ_NEVER};
	RqProducer producer;
	bool busy;
	RqQueue *target = rq_queue_try_use(queue->on_dead, &busy);

	if (target == NULL ||
		!rq_acl_allows(&target->acl, queue->acl.owner, RQ_MAY_ENQUEUE))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"it is being dropped, or the owner may no longer enqueue to it"));

	notice.payload = rq_json_death_notice(queue, death->job, death->failure);
	notice.headers = rq_job_headers(death->job);
	notice.texts[RQ_KEY] = rq_job_text(death->job, RQ_KEY);
	notice.texts[RQ_TENANT] = rq_job_text(death->job, RQ_TENANT);
	notice.settings = rq_job_settings(death->job);
	rq_producer_begin(&producer);
	producer.ignore_backlog = true;
	rq_enqueue(&producer, target, &notice);
	rq_producer_end(&producer);
}

/* Make a taken job dead.  Its last attempt has been spent and logged. */
void
rq_dead_bury(const RqQueue *queue, RqJob *job, const RqFailure *failure,
			 TimestampTz now)
{
	RqState state = dead_state(queue, job);
	ErrorData *error;
	int64 unlogged;

	rq_put(queue, job, state, now);
	if (state == RQ_DEAD)
		rq_order_removed(queue, job);
	rq_count(queue, RQ_TOTAL_DEAD, 1);
	rq_leave_tell_waiters(job, RQ_END_DEAD, NULL);

	/* Trouble with the on_dead queue never stops a death. */
	if (queue->on_dead != 0 &&
		(error = rq_subxact_try(send_notice, &(Death){queue, job, failure})) !=
			NULL)
		rq_log(queue, job, "on_dead_failed",
			   psprintf("the on_dead queue was not told: %s", error->message));

	if (rq_figures_may_log_death(queue->entry, LOG_INTERVAL, &unlogged))
		ereport(
			LOG_SERVER_ONLY,
			errmsg("retry_queue: job " INT64_FORMAT
				   " of queue \"%s\" is dead after attempt %d: %s",
				   job->form->id, queue->name, job->form->attempts,
				   text_to_cstring(rq_job_text(job, RQ_LAST_ERROR))),
			unlogged > 0
				? errdetail(INT64_FORMAT
							" more of its jobs died since the last such line.",
							unlogged)
				: 0,
			errhidestmt(true), errhidecontext(true));
}

static RqJob *
with_payload(const RqJob *job, Jsonb *payload)
{
	RqJobSpec spec;
	RqJob *edited;

	rq_job_unpack(job, &spec);
	rq_job_delete_body(job);
	spec.payload = payload;
	edited = rq_job_build(&spec);
	rq_job_set_attempt(edited, rq_job_attempt(job));
	return edited;
}

/* Have dead jobs, which no other has taken over, run at their run_at. */
static void
revive(const RqQueue *queue, RqJob **jobs, int njobs, const char *reason)
{
	TimestampTz now = rq_now();
	ListCell *cell;

	/* What was asked of a job before it died does not outlast a redrive. */
	foreach (cell, rq_requests_of_jobs(jobs, njobs))
		rq_requests_try_delete(lfirst(cell));
	rq_log_actions(queue, jobs, njobs, "redriven", reason);

	for (int i = 0; i < njobs; i++)
	{
		RqJob *job = jobs[i];

		if (rq_job_expires_at(job) != RQ_NEVER)
			rq_job_clear_expiry(job);
		job->form->attempts = 0;
		job->form->flags &= ~RQ_JOB_SUPERSEDED;
		job->form->flags |= RQ_JOB_REDRIVEN;
		rq_stage_waiting(queue, job, Min(job->form->run_at, now));
	}
	rq_jobs_insert(jobs, njobs);
	rq_successors_hold_again(jobs, njobs);
}

/*
 * Lock a dead job's unique key, and return the id of the job that has taken its
 * work over, or 0.  A job that was done before this one died has not: this one
 * was enqueued in spite of it, as its replacement or its next step.
 */
static int64
lock_unique_key(const RqQueue *queue, const RqJob *job, RqUniqueKey unique)
{
	RqKeyHolders holders;
	TransactionId other;

	while (TransactionIdIsValid(
		other = rq_unique_try_lock(queue, unique, false, &holders)))
		XactLockTableWait(other, NULL, NULL, XLTW_None);
	if (holders.stand_in != 0)
		return holders.stand_in;

	/* Under as_of the time of its death may lie in the future. */
	return rq_unique_done_since(
		queue, unique, Min(job->form->claim_at, job->form->updated_at));
}

/*
 * Give a dead job that has been taken fresh attempts, and perhaps a payload.
 * Returns 0, or with the job still taken the id of one that has taken it over.
 */
int64
rq_dead_redrive(const RqQueue *queue, RqJob *job, Jsonb *payload,
				TimestampTz run_at, const char *reason)
{
	RqUniqueKey unique = rq_job_unique_key(job);
	int64 rival = unique.key ? lock_unique_key(queue, job, unique) : 0;

	Assert(RQ_IS_DEAD(job->form->state) && job->taken);

	/* A replacement takes over from an older job, as if it had just been made. */
	if (rival != 0 && rival < job->form->id &&
		(job->form->flags & RQ_JOB_FOLLOWER))
		rival = 0;
	else
		job->form->flags &= ~(RQ_JOB_FOLLOWER | RQ_JOB_BY_MANAGER);

	if (rival == 0)
	{
		if (payload != NULL)
			job = with_payload(job, payload);
		job->form->run_at = run_at;
		revive(queue, &job, 1, reason);
	}
	if (unique.key != NULL)
		rq_unique_unlock(queue, unique);
	return rival;
}

/* The same for jobs that have no unique key, each at the run_at that it has been given. */
void
rq_dead_redrive_many(const RqQueue *queue, RqJob **jobs, int njobs,
					 const char *reason)
{
	if (njobs > 0)
		revive(queue, jobs, njobs, reason);
}

/* Bring the dead jobs in line with dead_blocks_key, which has changed. */
void
rq_dead_reconsider(const RqQueue *queue)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue dead job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, NULL);
	rq_scan_in_lane(&scan, queue->id, RQ_LANE_DEAD);
	old = MemoryContextSwitchTo(context);
	while (rq_scan_next(&scan))
	{
		RqJob *job = rq_job_copy(&scan);
		RqState state = dead_state(queue, job);

		if (job->form->state != state && rq_take(queue, job))
		{
			rq_put(queue, job, state, job->form->claim_at);
			if (state == RQ_DEAD)
				rq_order_removed(queue, job);
		}
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(context);
}
