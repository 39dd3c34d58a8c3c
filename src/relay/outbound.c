/*
 * outbound.c
 *		The part that all routes from a queue have in common.
 *
 * Three threads pass each job along:
 *
 *	- a receiver, which serves other routes too, leases no more jobs than the
 *	  sink can start at once;
 *	- the sink sends them, and finishes each with its outcome;
 *	- the settler records outcomes as they come, renews the leases of the jobs
 *	  that take long, and is the only one to free a job.
 *
 * So a slow destination never keeps a transaction open, and a slow database
 * never runs down a request's time.  Key order needs no care here: the queue
 * hands out a key's next job only once the one before is settled.
 *
 * One mutex guards the lists and the counts, and is never held while a thread
 * talks to the database or the destination.  A receiver takes it with its own
 * lock held, so it must be let go before waking the receivers.
 *
 * Invariant: a held job is in flight until it has an outcome, which it gets
 * once, and from then on it is in the list "finished".
 */
#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "outbound.h"
#include "receiver.h"
#include "settle.h"

/* A job that has been in flight for this long is slow. */
#define SLOW_MS 1000

/* How long a job stays away when it is postponed. */
#define POSTPONE_MS 1000

STAILQ_HEAD(JobList, Job);

struct Outbound
{
	const Route *route;
	Intake *intake;
	int wake[2]; /* a pipe, on which the sink waits */

	pthread_mutex_t lock; /* guards the rest, and each job's outcome */
	pthread_cond_t receiving_ended;
	pthread_cond_t settler_may_go_on;
	TAILQ_HEAD(, Job) held; /* every job until it is settled, oldest first */
	struct JobList unsent;
	struct JobList finished;
	int held_count;
	size_t held_bytes;
	size_t slow_bytes; /* of those, the ones of slow jobs */
	size_t job_size;   /* what to expect of the next ones */
	int in_flight;	   /* held and not finished */
	bool receiving;
	bool sending;
};

static void
wake_sink(const Outbound *outbound)
{
	/* If the pipe is full, the sink is about to wake anyway. */
	ssize_t written = write(outbound->wake[1], "", 1);

	(void) written;
}

/* Gives a job its outcome.  The caller holds the lock. */
static void
finish_locked(Outbound *outbound, Job *job, Outcome outcome)
{
	assert(job->outcome == OUTCOME_NONE && outcome != OUTCOME_NONE);
	assert(outbound->in_flight > 0 &&
		   outbound->in_flight <= outbound->held_count);
	job->outcome = outcome;
	STAILQ_INSERT_TAIL(&outbound->finished, job, link);
	outbound->in_flight--;
}

/* How many more jobs the route may hold, if they are like the last ones. */
static int
room_for_jobs(void *argument)
{
	Outbound *outbound = argument;
	int limit = (int) outbound->route->max_in_flight;
	size_t bytes = outbound->route->max_held_bytes;
	int room;

	pthread_mutex_lock(&outbound->lock);
	bytes += MIN(outbound->slow_bytes, outbound->route->max_slow_bytes);
	bytes -= MIN(outbound->held_bytes, bytes);
	room = outbound->held_count == 0 && bytes < outbound->job_size
			   ? 1
			   : (int) (bytes / outbound->job_size);

	/*
	 * Finished jobs do not count as in flight, so that sending goes on while
	 * they are settled.  They are bounded too, in case settling is stuck.
	 */
	room = MIN(room, MIN(limit - outbound->in_flight,
						 2 * limit - outbound->held_count));
	pthread_mutex_unlock(&outbound->lock);
	return room;
}

static void
accept_jobs(void *argument, Job **jobs, int count, bool sendable)
{
	Outbound *outbound = argument;
	int64_t slow_at = rq_now_ms() + SLOW_MS;
	size_t bytes = 0;

	pthread_mutex_lock(&outbound->lock);
	outbound->held_count += count;
	outbound->in_flight += count;
	for (int i = 0; i < count; i++)
	{
		TAILQ_INSERT_TAIL(&outbound->held, jobs[i], held);
		jobs[i]->slow_at = slow_at;
		bytes += jobs[i]->size;
		if (sendable)
			STAILQ_INSERT_TAIL(&outbound->unsent, jobs[i], link);
		else
			finish_locked(outbound, jobs[i], OUTCOME_RELEASE);
	}
	outbound->held_bytes += bytes;
	outbound->job_size = MAX(bytes / (size_t) count, outbound->job_size / 4);
	if (!sendable)
		pthread_cond_signal(&outbound->settler_may_go_on);
	pthread_mutex_unlock(&outbound->lock);
	wake_sink(outbound);
}

static void
end_receiving(void *argument)
{
	Outbound *outbound = argument;

	pthread_mutex_lock(&outbound->lock);
	outbound->receiving = false;
	wake_sink(outbound);
	pthread_cond_signal(&outbound->receiving_ended);
	pthread_mutex_unlock(&outbound->lock);
}

/*
 * Records the outcomes of the first finished jobs, and frees them; after a
 * failure they stay for the next round.  Lets go of the lock meanwhile.
 */
static void
settle_finished(Outbound *outbound, Db *db)
{
	struct JobList *list = &outbound->finished;
	Job *jobs[BATCH_MESSAGES];
	int count = 0;
	bool settled;

	for (Job *job = STAILQ_FIRST(list); job != NULL && count < BATCH_MESSAGES;
		 job = STAILQ_NEXT(job, link))
		jobs[count++] = job;
	if (count == 0)
		return;

	pthread_mutex_unlock(&outbound->lock);
	settled = rq_settle_outcomes(db, jobs, count);
	pthread_mutex_lock(&outbound->lock);

	for (int i = 0; settled && i < count; i++)
	{
		STAILQ_REMOVE_HEAD(list, link);
		TAILQ_REMOVE(&outbound->held, jobs[i], held);
		outbound->held_count--;
		outbound->held_bytes -= jobs[i]->size;
		rq_job_free(jobs[i]);
	}
	pthread_mutex_unlock(&outbound->lock);
	rq_receiver_wake(outbound->intake);
	pthread_mutex_lock(&outbound->lock);
}

/* Renews the leases that are due for it.  Lets go of the lock meanwhile. */
static void
renew_leases(Outbound *outbound, Db *db)
{
	Job *job = TAILQ_FIRST(&outbound->held);
	bool renewed = true;

	while (job != NULL && renewed)
	{
		int64_t now = rq_now_ms();
		Job *jobs[BATCH_MESSAGES];
		int count = 0;

		for (; job != NULL && count < BATCH_MESSAGES;
			 job = TAILQ_NEXT(job, held))
			if (job->renew_at <= now)
				jobs[count++] = job;
		if (count == 0)
			return;

		pthread_mutex_unlock(&outbound->lock);
		renewed = rq_settle_renewals(db, jobs, count);
		pthread_mutex_lock(&outbound->lock);
	}
}

/*
 * Finds how much of the route the slow jobs take up, and warns if that is all.
 * Their bytes have an allowance of their own, so that a few endpoints that hang
 * on large jobs do not stop the rest.
 */
static void
count_slow_jobs(Outbound *outbound)
{
	const Route *route = outbound->route;
	int64_t now = rq_now_ms();
	int count = 0;

	outbound->slow_bytes = 0;
	for (const Job *job = TAILQ_FIRST(&outbound->held);
		 job != NULL && job->slow_at <= now; job = TAILQ_NEXT(job, held))
		if (job->outcome == OUTCOME_NONE)
		{
			outbound->slow_bytes += job->size;
			count++;
		}
	if (count >= route->max_in_flight)
		rq_warn(route,
				"slow endpoints have all %d requests, and the others "
				"wait; raise max_in_flight, or lower timeout",
				count);
}

static void *
run_settler(void *argument)
{
	Outbound *outbound = argument;
	Db db = {.pool = outbound->route->pool, .route = outbound->route};
	int64_t next_check = 0;

	pthread_mutex_lock(&outbound->lock);
	while (outbound->sending || outbound->held_count > 0)
	{
		if (outbound->held_count == outbound->in_flight)
			rq_condition_wait(&outbound->settler_may_go_on, &outbound->lock,
							  TICK_MS);
		settle_finished(outbound, &db);
		if (rq_now_ms() >= next_check)
		{
			renew_leases(outbound, &db);
			if (outbound->route->kind == QUEUE_TO_ENDPOINTS)
				count_slow_jobs(outbound);
			next_check = rq_now_ms() + TICK_MS / 2;
		}
	}
	pthread_mutex_unlock(&outbound->lock);
	return NULL;
}

/* Sets a route up, and has the receivers serve it once they start. */
Outbound *
rq_outbound_new(const Route *route)
{
	static const IntakeCalls calls = {room_for_jobs, accept_jobs,
									  end_receiving};
	Outbound *outbound = rq_alloc(sizeof(Outbound));

	/* Assume that jobs are huge, until they have shown otherwise. */
	*outbound = (Outbound){.route = route,
						   .intake = rq_receiver_add(route, &calls, outbound),
						   .lock = PTHREAD_MUTEX_INITIALIZER,
						   .job_size = route->max_held_bytes,
						   .receiving = true,
						   .sending = true};
	if (pipe2(outbound->wake, O_NONBLOCK | O_CLOEXEC) != 0)
		rq_die("could not make a pipe");
	rq_condition_init(&outbound->receiving_ended);
	rq_condition_init(&outbound->settler_may_go_on);
	TAILQ_INIT(&outbound->held);
	STAILQ_INIT(&outbound->unsent);
	STAILQ_INIT(&outbound->finished);
	return outbound;
}

/* Runs a route until the relay stops and the route has drained. */
void
rq_outbound_run(Outbound *outbound, Sink sink)
{
	const Route *route = outbound->route;
	pthread_t settler = rq_thread_start(run_settler, outbound);

	sink(route, outbound);

	pthread_mutex_lock(&outbound->lock);
	while (outbound->receiving)
		pthread_cond_wait(&outbound->receiving_ended, &outbound->lock);
	if (outbound->in_flight > 0)
		rq_log(route, "releasing %d unfinished jobs", outbound->in_flight);
	for (Job *job = TAILQ_FIRST(&outbound->held); job != NULL;
		 job = TAILQ_NEXT(job, held))
		if (job->outcome == OUTCOME_NONE)
			finish_locked(outbound, job, OUTCOME_RELEASE);
	outbound->sending = false;
	pthread_cond_signal(&outbound->settler_may_go_on);
	pthread_mutex_unlock(&outbound->lock);
	pthread_join(settler, NULL);
}

/* Whether the sink is to go on. */
bool
rq_outbound_running(Outbound *outbound)
{
	bool busy;

	pthread_mutex_lock(&outbound->lock);
	busy = outbound->receiving || outbound->in_flight > 0;
	pthread_mutex_unlock(&outbound->lock);
	return busy && !rq_drain_expired(outbound->route);
}

/* Returns the next job to send, or NULL if there is none just now. */
Job *
rq_outbound_take(Outbound *outbound)
{
	Job *job;

	pthread_mutex_lock(&outbound->lock);
	job = STAILQ_FIRST(&outbound->unsent);
	if (job != NULL)
		STAILQ_REMOVE_HEAD(&outbound->unsent, link);
	pthread_mutex_unlock(&outbound->lock);
	return job;
}

/*
 * Hands a job to the settler; the sink must not touch it again.  The other
 * threads hear of it at rq_outbound_flush, so that they find whole batches.
 */
void
rq_outbound_finish(Outbound *outbound, Job *job, Outcome outcome)
{
	/* The error's text stays out of the log: a peer may echo a secret. */
	if (outcome == OUTCOME_DEAD)
		rq_warn(outbound->route, "%s is dead (%s); see retry_queue.job_events",
				job->fingerprint, job->code);
	else if (outcome != OUTCOME_DONE && outcome != OUTCOME_RELEASE)
		rq_warn(outbound->route, "%s failed (%s); see retry_queue.job_events",
				job->fingerprint, job->code);

	pthread_mutex_lock(&outbound->lock);
	finish_locked(outbound, job, outcome);
	pthread_mutex_unlock(&outbound->lock);
}

/* Gives back a job that cannot go just now, for a little while and uncharged. */
void
rq_outbound_postpone(Outbound *outbound, Job *job)
{
	job->delay_ms = POSTPONE_MS;
	rq_outbound_finish(outbound, job, OUTCOME_RELEASE);
}

void
rq_outbound_flush(Outbound *outbound)
{
	pthread_cond_signal(&outbound->settler_may_go_on);
	rq_receiver_wake(outbound->intake);
}

/*
 * The pipe that becomes readable when there are jobs to take.  A sink with its
 * own way to wait watches end 0; one with its own events writes to end 1.
 */
const int *
rq_outbound_wake_pipe(const Outbound *outbound)
{
	return outbound->wake;
}

/* Waits for the pipe, and empties it. */
void
rq_outbound_wait(Outbound *outbound, int timeout_ms)
{
	struct pollfd wake = {.fd = outbound->wake[0], .events = POLLIN};
	char bytes[256];

	if (poll(&wake, 1, timeout_ms) > 0)
		while (read(wake.fd, bytes, sizeof(bytes)) == sizeof(bytes))
			continue;
}
