/*
 * steer.c
 *		What operators do to single jobs.
 *
 * None of this waits for a handler, which may itself be waiting for the
 * operator's transaction.  To cancel or pause a job that is held is to leave a
 * request.  The next claim reads it, unless the keeper has got there first.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "queue/dead.h"
#include "queue/settle.h"
#include "queue/steer.h"
#include "queue/transition.h"
#include "shared/pool.h"
#include "shared/xact_state.h"
#include "store/listing.h"
#include "store/requests.h"

void
rq_steer_refuse(int64 job_id, const char *state, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("job " INT64_FORMAT " is %s", job_id, state),
			errhint("%s", hint));
}

/* Take a job that no handler has, waiting for whoever else holds it. */
bool
rq_steer_take(const RqQueue *queue, RqJob *job)
{
	if (job->tuple_status == RQ_TUPLE_DELETING)
		XactLockTableWait(job->holder, NULL, NULL, XLTW_None);
	return rq_take(queue, job);
}

static bool
is_held(const RqJob *job)
{
	return job->tuple_status != RQ_TUPLE_LIVE || job->form->state == RQ_LEASED;
}

static List *
pause_requests(RqJob *job)
{
	List *requests = rq_requests_of_jobs(&job, 1);
	ListCell *cell;

	foreach (cell, requests)
		if (((RqRequest *) lfirst(cell))->action != RQ_REQUEST_PAUSE)
			requests = foreach_delete_current(requests, cell);
	return requests;
}

static void
add_request(const RqQueue *queue, RqJob *job, RqAction action,
			const char *event, const char *reason)
{
	if (rq_requests_include(job, action))
		return;
	rq_requests_add(queue->id, action, job->form->id, NULL);
	rq_xact_schedule_maintenance(queue->entry, RQ_ALWAYS);
	rq_log_action(queue, job, event, reason, NULL);
}

bool
rq_steer_cancel(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	steering->took_effect = !is_held(job);
	if (is_held(job))
	{
		bool manages = rq_acl_allows(&queue->acl, GetUserId(), RQ_MAY_MANAGE);

		add_request(queue, job,
					manages ? RQ_REQUEST_CANCEL_EVEN_DEAD : RQ_REQUEST_CANCEL,
					"cancel_requested", steering->reason);
		return true;
	}
	if (!rq_take(queue, job))
		return false;
	rq_log_action(queue, job, "cancelled", steering->reason, NULL);
	rq_settle_finish(queue, &job, 1, RQ_CANCELLED, NULL);
	return true;
}

bool
rq_steer_abort(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	bool leased = job->form->state == RQ_LEASED;
	RqFailure failure = rq_failure_abort();

	/* What a session is running by dispatch is that session's to cancel. */
	steering->took_effect =
		leased ||
		(job->tuple_status != RQ_TUPLE_LIVE &&
		 rq_worker_jobs_of_xact(rq_pool_worker_jobs(), job->holder) != NULL);
	if (!steering->took_effect)
		return true;
	if (leased && !rq_steer_take(queue, job))
		return false;

	rq_log_action(queue, job, "abort_requested", steering->reason, NULL);
	if (leased)
		rq_settle_failure(queue, job, &failure);
	else
		rq_xact_at_commit(rq_pool_abort_job, job->form->id);
	return true;
}

bool
rq_steer_pause(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	if (RQ_IS_DEAD(job->form->state))
		rq_steer_refuse(job->form->id, "dead",
						"A dead job stays as it is until redrive_job.");

	if (is_held(job))
		add_request(queue, job, RQ_REQUEST_PAUSE, "pause_requested",
					steering->reason);
	else if (job->form->state != RQ_PAUSED)
	{
		if (!rq_take(queue, job))
			return false;
		rq_log_action(queue, job, "paused", steering->reason, NULL);
		rq_put(queue, job, RQ_PAUSED, rq_now());
	}
	return true;
}

bool
rq_steer_resume(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	bool paused = job->form->state == RQ_PAUSED;
	List *requests;
	ListCell *cell;

	if (paused && !rq_steer_take(queue, job))
		return false;

	requests = pause_requests(job);
	foreach (cell, requests)
	{
		RqRequest *request = lfirst(cell);

		/* If that fails, someone is carrying it out and will be done soon. */
		if (!rq_requests_try_delete(request) && !paused)
		{
			if (TransactionIdIsValid(request->holder))
				XactLockTableWait(request->holder, NULL, NULL, XLTW_None);
			return false;
		}
	}

	if (!paused && requests == NIL)
	{
		/* A request may have been carried out since the job was found. */
		RqJob *again = rq_job_find(job->form->id);

		if (again == NULL || again->form->state == RQ_PAUSED)
			return false;
		rq_steer_refuse(job->form->id, "not paused",
						"See explain_job for what it is waiting for.");
	}

	rq_log_action(queue, job, "resumed", steering->reason, NULL);
	if (paused)
		rq_put_waiting(queue, job, rq_now());
	return true;
}

bool
rq_steer_reschedule(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	RqJobForm *form = job->form;
	TimestampTz now = rq_now();

	if (RQ_IS_DEAD(form->state))
		rq_steer_refuse(form->id, "dead", "Run it again with redrive_job.");
	if (rq_job_is_running(job, rq_pool_worker_jobs()))
		rq_steer_refuse(form->id, "running",
						"Only a waiting job can be rescheduled.");
	if (!rq_steer_take(queue, job))
		return false;

	if (steering->run_at != RQ_NEVER)
		form->run_at = Max(steering->run_at, now);
	if (steering->priority >= 0)
		form->priority = (int16) steering->priority;
	rq_log_action(queue, job, "rescheduled", steering->reason,
				  psprintf("run_at %s, priority %d",
						   timestamptz_to_str(form->run_at), form->priority));

	if (form->state == RQ_PAUSED)
		rq_put_back(queue, job);
	else
		rq_put_waiting(queue, job, now);
	return true;
}

bool
rq_steer_redrive(const RqQueue *queue, RqJob *job, RqSteering *steering)
{
	int64 rival;

	if (!RQ_IS_DEAD(job->form->state))
		rq_steer_refuse(job->form->id, "not dead",
						"To move a waiting job, use reschedule.");
	if (!rq_steer_take(queue, job))
		return false;
	rival = rq_dead_redrive(queue, job, steering->payload, rq_now(),
							steering->reason);
	if (rival != 0)
		ereport(
			ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
			errmsg(
				"another job has taken over unique_key \"%s\" from job " INT64_FORMAT,
				text_to_cstring(rq_job_text(job, RQ_UNIQUE_KEY)),
				job->form->id),
			errdetail("Job " INT64_FORMAT " holds it.", rival),
			errhint(
				"Cancel the dead job. To run its payload regardless, enqueue that without the key."));
	return true;
}
