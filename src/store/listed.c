/*
 * listed.c
 *		One job as users see it.
 *
 * A job that a worker runs has no state of its own.  That it is running is read from
 * its row's lock, and since when and where, from the slot of the worker that holds it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/pool.h"
#include "store/attempt.h"
#include "store/listed.h"

const char *const rq_status_names[RQ_STATUSES] = {
	"done",	   "cancelled", "expired", "scheduled", "ready",	 "blocked",
	"running", "retrying",	"paused",  "dead",		"suspended",
};

/* -1 if there is none of that name. */
int
rq_status_named(const char *name)
{
	for (int status = 0; status < RQ_STATUSES; status++)
		if (strcmp(rq_status_names[status], name) == 0)
			return status;
	return -1;
}

/* Is it leased or in a handler, and not just held by someone who steers it? */
bool
rq_job_is_running(const RqJob *job, List *worker_jobs)
{
	if (!RQ_IS_CLAIMABLE(job->form->state))
		return job->form->state == RQ_LEASED;
	return job->tuple_status == RQ_TUPLE_LOCKED ||
		   (job->tuple_status == RQ_TUPLE_DELETING &&
			rq_worker_jobs_of_xact(worker_jobs, job->holder) != NULL);
}

static RqStatus
status_of(const RqJob *job, List *worker_jobs, TimestampTz now)
{
	if (rq_job_is_running(job, worker_jobs))
		return RQ_STATUS_RUNNING;
	if (job->form->state == RQ_TIMED && job->form->claim_at > now)
		return RQ_STATUS_SCHEDULED;
	return rq_states[job->form->state].status;
}

/* The status of a job that was found in the table just now. */
RqStatus
rq_job_status(const RqJob *job)
{
	return status_of(
		job,
		job->tuple_status == RQ_TUPLE_DELETING ? rq_pool_worker_jobs() : NIL,
		GetCurrentTimestamp());
}

/* A session that runs a job by dispatch tells nobody of it. */
static RqAttempt
attempt_under_way(const RqJob *job, List *worker_jobs)
{
	const RqWorkerJobs *worker =
		rq_worker_jobs_of_xact(worker_jobs, job->holder);

	if (worker == NULL)
		return (RqAttempt){0};
	return (RqAttempt){worker->claimed_at, rq_attempt_by_worker(worker->pid)};
}

RqListed
rq_listed_unfinished(RqJob *job, List *worker_jobs, TimestampTz now)
{
	RqStatus status = status_of(job, worker_jobs, now);
	bool in_handler =
		status == RQ_STATUS_RUNNING && job->form->state != RQ_LEASED;

	return (RqListed){
		.job = job,
		.status = status,
		.finished_at =
			status == RQ_STATUS_DEAD ? job->form->claim_at : RQ_NEVER,
		.attempt = in_handler ? attempt_under_way(job, worker_jobs)
							  : rq_job_attempt(job)};
}

RqListed
rq_listed_finished(const RqPack *pack, int number)
{
	return (RqListed){.job = pack->jobs[number],
					  .status = (RqStatus) pack->outcome,
					  .finished_at = pack->finished_at,
					  .result = pack->results ? pack->results[number] : NULL,
					  .attempt = rq_job_attempt(pack->jobs[number])};
}
