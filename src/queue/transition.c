/*
 * transition.c
 *		The steps that every change of a job's state is made of.
 *
 * A job is taken, which never waits, and then in the same subtransaction is
 * either put, in some state, or leaves (see leave.c).  Each step is noted in the
 * transaction's pending changes, which keeps the scan marks and the counts in
 * line with the table.  policy/states.c says which changes are legal.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "queue/transition.h"
#include "shared/tenant_xact.h"
#include "shared/xact_state.h"
#include "store/tenants.h"

#define MIN_DEFERRAL RQ_MILLISECOND
#define MAX_DEFERRAL RQ_SECOND

RqClock rq_clock = {RQ_NEVER, RQ_NEVER};

TimestampTz
rq_now(void)
{
	return rq_clock.as_of != RQ_NEVER ? rq_clock.as_of : GetCurrentTimestamp();
}

/* The pending changes to the job's tenant, or NULL if it has none. */
static inline RqTenantChanges *
tenant_changes(const RqQueue *queue, const RqJob *job)
{
	RqTenantId id = rq_job_tenant(job);

	return id != RQ_NO_TENANT ? rq_tenant_changes(queue->entry, id) : NULL;
}

static bool
take(const RqQueue *queue, RqJob *job, bool keep_row)
{
	/* Once the row is held, noting that must not fail for want of memory. */
	RqTenantChanges *tenant = tenant_changes(queue, job);

	rq_xact_changes(queue->entry);

	if (!rq_job_try_take(job, keep_row))
		return false;
	rq_xact_note_take(queue->entry, job->form->state, job->form->lane,
					  rq_job_position(job->form));
	if (tenant != NULL)
		rq_tenant_note_take(tenant, job->form->state, job->form->priority,
							rq_job_position(job->form));
	return true;
}

/*
 * Take a job by deleting its row, which costs less than a lock.  Returns false if
 * another transaction holds the job or has changed it.
 */
bool
rq_take(const RqQueue *queue, RqJob *job)
{
	return take(queue, job, false);
}

/* The same for a claim, whose mode may need the row to be seen meanwhile. */
bool
rq_take_to_run(const RqQueue *queue, RqJob *job, RqExecMode mode)
{
	return take(queue, job, !rq_exec(mode)->deletes_row);
}

/* Make a new or taken job ready for rq_jobs_insert. */
void
rq_stage(const RqQueue *queue, RqJob *job, RqState state, TimestampTz claim_at)
{
	RqJobForm *form = job->form;
	TimestampTz expires_at = rq_job_expires_at(job);
	RqTenantChanges *tenant = tenant_changes(queue, job);

	Assert(!job->taken ? rq_state_may_begin(state)
					   : rq_state_may_follow(form->state, state));
	Assert(!RQ_IS_CLAIMABLE(state) || !rq_job_is_waiting(job));

	form->state = (int16) state;
	form->claim_at = claim_at;
	form->lane = (int16) rq_lane_of(state, form->priority);
	if (tenant != NULL)
	{
		if (RQ_IS_CLAIMABLE(state))
			form->lane += RQ_FIRST_TENANT_LANE;
		rq_tenant_note_insert(tenant, state, form->priority,
							  rq_job_position(form));
	}
	rq_xact_note_insert(queue->entry, state, form->lane,
						rq_job_position(form));
	if (expires_at != RQ_NEVER && rq_state_has(state, RQ_MAY_EXPIRE))
		rq_xact_schedule_maintenance(queue->entry, expires_at);
	if (state == RQ_SUSPENDED)
		rq_xact_schedule_maintenance(queue->entry, claim_at);
}

/*
 * Stage a job to be claimed at its run_at, but not before "earliest".  That is
 * the present as a rule, since an earlier place would drag the lane's scan mark
 * back over dead rows.  A job that waits for jobs or a signal goes on doing so.
 */
void
rq_stage_waiting(const RqQueue *queue, RqJob *job, TimestampTz earliest)
{
	RqState state = RQ_READY;

	if (job->form->flags & RQ_JOB_SUSPENDED)
		state = RQ_SUSPENDED;
	else if (job->form->flags & RQ_JOB_AWAITS_JOBS)
		state = RQ_BLOCKED;
	else if (job->form->attempts > 0)
		state = RQ_RETRYING;
	else if (job->form->run_at > earliest || rq_clock.as_of != RQ_NEVER)
		state = RQ_TIMED;
	rq_stage(queue, job, state, Max(job->form->run_at, earliest));
}

void
rq_put(const RqQueue *queue, RqJob *job, RqState state, TimestampTz claim_at)
{
	rq_stage(queue, job, state, claim_at);
	rq_jobs_insert(&job, 1);
}

void
rq_put_waiting(const RqQueue *queue, RqJob *job, TimestampTz earliest)
{
	rq_stage_waiting(queue, job, earliest);
	rq_jobs_insert(&job, 1);
}

/* Put a job in the very place it was taken from. */
void
rq_put_back(const RqQueue *queue, RqJob *job)
{
	rq_put(queue, job, job->form->state, job->form->claim_at);
}

/*
 * Have a job looked at again soon, and less soon each time.  This is for the
 * rare obstacles whose end wakes nobody.  A job that is not due simply waits.
 */
void
rq_defer(const RqQueue *queue, RqJob *job)
{
	const RqJobForm *form = job->form;
	TimestampTz now = rq_now();
	int64 last =
		form->state == RQ_DEFERRED ? form->claim_at - form->updated_at : 0;
	int64 longest = rq_backoff_double(last, 2 * MIN_DEFERRAL, MAX_DEFERRAL);

	if (form->run_at > now || rq_job_is_waiting(job))
		rq_put_waiting(queue, job, now);
	else
		rq_put(queue, job, RQ_DEFERRED,
			   now + (int64) pg_prng_uint64_range(&pg_global_prng_state,
												  3 * longest / 4, longest));
}

/* A leased job was never started.  Rate limits get that back if we commit. */
void
rq_refund_start(const RqQueue *queue, const RqJob *job)
{
	RqRateRefund start = {1, rq_job_attempt(job).started_at};
	RqTenantChanges *tenant = tenant_changes(queue, job);

	rq_rate_add_refund(&rq_xact_changes(queue->entry)->unstarted, start);
	if (tenant != NULL)
		rq_rate_add_refund(&tenant->unstarted, start);
}

/* Add to one of the queue's totals, when this transaction commits. */
void
rq_count(const RqQueue *queue, RqTotal total, int64 count)
{
	rq_xact_changes(queue->entry)->totals[total] += count;
}

/* Log something that the queue did by itself. */
void
rq_log(const RqQueue *queue, const RqJob *job, const char *event,
	   const char *message)
{
	rq_events_add(queue->id, job, rq_now(),
				  &(RqEvent){.event = event, .message = message});
}

/* Log something that is about the queue or one of its tenants, and no job. */
void
rq_log_for_queue(const RqQueue *queue, const RqEvent *event)
{
	rq_events_add(queue->id, NULL, rq_now(), event);
	rq_entry_ask_tidy(queue->entry, rq_now() + queue->keep_history);
}

static RqEvent
action_event(const char *event, const char *reason, const char *detail)
{
	return (RqEvent){.event = event,
					 .message = reason,
					 .detail = detail,
					 .actor = GetUserNameFromId(GetUserId(), true)};
}

/* Log something that the current user did to a job, or with NULL the queue. */
void
rq_log_action(const RqQueue *queue, const RqJob *job, const char *event,
			  const char *reason, const char *detail)
{
	RqEvent action = action_event(event, reason, detail);

	if (job != NULL)
		rq_events_add(queue->id, job, rq_now(), &action);
	else
		rq_log_for_queue(queue, &action);
}

/* The same for each of these jobs. */
void
rq_log_actions(const RqQueue *queue, RqJob **jobs, int njobs,
			   const char *event, const char *reason)
{
	RqEvent action = action_event(event, reason, NULL);

	rq_events_add_many(queue->id, jobs, njobs, rq_now(), &action);
}
