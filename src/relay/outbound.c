/*
 * outbound.c
 *		The part that all routes from a queue have in common.
 *
 * Three threads pass each job along:
 *
 *	- the receiver leases no more jobs than the sink can start at once;
 *	- the sink sends them, and finishes each with its outcome;
 *	- the settler records outcomes as they come, renews the leases of the jobs
 *	  that take long, and is the only one to free a job.
 *
 * So a slow destination never keeps a transaction open, and a slow database
 * never runs down a request's time.  Key order needs no care here: the queue
 * hands out a key's next job only once the one before is settled.
 *
 * One mutex guards the lists and the counts, and is never held while a thread
 * talks to the database or the destination.  Invariant: a held job is in flight
 * until it has an outcome, which it gets once, and from then on it is in the
 * list "delivered" or "undelivered".
 */
#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "outbound.h"

/* The receiver aims to hold no more than this. */
#define HELD_BYTES ((size_t) 16 * 1024 * 1024)

STAILQ_HEAD(JobList, Job);

struct Outbound
{
	const Route *route;
	int wake[2]; /* a pipe, on which the sink waits */

	pthread_mutex_t lock; /* guards the rest, and each job's outcome */
	pthread_cond_t receiver_may_go_on;
	pthread_cond_t settler_may_go_on;
	TAILQ_HEAD(, Job) held; /* every job, from receive until it is settled */
	struct JobList unsent;
	struct JobList delivered;
	struct JobList undelivered;
	int held_count;
	size_t held_bytes;
	int in_flight; /* held and not finished */
	bool receiving;
	bool sending;
};

static void
wait_a_tick(Outbound *outbound, pthread_cond_t *condition)
{
	int64_t until = rq_now_ms() + TICK_MS;
	struct timespec time = {until / 1000, until % 1000 * 1000000};

	pthread_cond_timedwait(condition, &outbound->lock, &time);
}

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
	struct JobList *list = outcome == OUTCOME_DONE ? &outbound->delivered
												   : &outbound->undelivered;

	assert(job->outcome == OUTCOME_NONE && outcome != OUTCOME_NONE);
	assert(outbound->in_flight > 0 &&
		   outbound->in_flight <= outbound->held_count);
	job->outcome = outcome;
	STAILQ_INSERT_TAIL(list, job, link);
	outbound->in_flight--;
}

/* How many more jobs of about that size the route may hold. */
static int
jobs_to_receive(const Outbound *outbound, size_t job_size)
{
	int limit = (int) outbound->route->max_in_flight;
	size_t bytes = HELD_BYTES - MIN(outbound->held_bytes, HELD_BYTES);
	int fitting = outbound->held_count == 0 && bytes < job_size
					  ? 1
					  : (int) (bytes / job_size);

	/*
	 * Finished jobs do not count as in flight, so that sending goes on while
	 * they are settled.  They are bounded too, in case settling is stuck.
	 */
	return MIN(fitting, MIN(limit - outbound->in_flight,
							2 * limit - outbound->held_count));
}

static void *
run_receiver(void *argument)
{
	Outbound *outbound = argument;
	Db db = {.route = outbound->route, .conninfo = outbound->route->database};
	Job *jobs[BATCH_MESSAGES];

	/* Assume that jobs are huge, until they have shown otherwise. */
	size_t job_size = HELD_BYTES;

	pthread_mutex_lock(&outbound->lock);
	while (!rq_stopping())
	{
		int count = MIN(jobs_to_receive(outbound, job_size), BATCH_MESSAGES);
		size_t bytes = 0;

		if (count <= 0)
		{
			wait_a_tick(outbound, &outbound->receiver_may_go_on);
			continue;
		}
		pthread_mutex_unlock(&outbound->lock);
		count = rq_job_receive(&db, jobs, count);
		pthread_mutex_lock(&outbound->lock);
		if (count == 0)
			continue;

		outbound->held_count += count;
		outbound->in_flight += count;
		for (int i = 0; i < count; i++)
		{
			TAILQ_INSERT_TAIL(&outbound->held, jobs[i], held);
			bytes += jobs[i]->size;
			if (db.unreplicated)
				finish_locked(outbound, jobs[i], OUTCOME_RELEASE);
			else
				STAILQ_INSERT_TAIL(&outbound->unsent, jobs[i], link);
		}
		outbound->held_bytes += bytes;
		if (db.unreplicated)
			pthread_cond_signal(&outbound->settler_may_go_on);
		job_size = MAX(MAX(bytes / (size_t) count, job_size / 4), sizeof(Job));
		wake_sink(outbound);
	}
	outbound->receiving = false;
	pthread_mutex_unlock(&outbound->lock);
	wake_sink(outbound);
	rq_db_close(&db);
	return NULL;
}

/*
 * Records the outcomes of the first jobs of a list, and frees them; after a
 * failure they stay for the next round.  Lets go of the lock meanwhile.
 */
static void
settle_list(Outbound *outbound, Db *db, struct JobList *list)
{
	bool delivered = list == &outbound->delivered;
	int limit = delivered ? BATCH_MESSAGES : SETTLE_JOBS;
	Job *jobs[BATCH_MESSAGES];
	int count = 0;
	bool settled;

	for (Job *job = STAILQ_FIRST(list); job != NULL && count < limit;
		 job = STAILQ_NEXT(job, link))
		jobs[count++] = job;
	if (count == 0)
		return;

	pthread_mutex_unlock(&outbound->lock);
	settled = delivered ? rq_job_ack(db, jobs, count)
						: rq_job_settle(db, jobs, count, false);
	pthread_mutex_lock(&outbound->lock);

	for (int i = 0; settled && i < count; i++)
	{
		STAILQ_REMOVE_HEAD(list, link);
		TAILQ_REMOVE(&outbound->held, jobs[i], held);
		outbound->held_count--;
		outbound->held_bytes -= jobs[i]->size;
		rq_job_free(jobs[i]);
	}
	pthread_cond_signal(&outbound->receiver_may_go_on);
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
		Job *jobs[SETTLE_JOBS];
		int count = 0;

		for (; job != NULL && count < SETTLE_JOBS; job = TAILQ_NEXT(job, held))
			if (job->renew_at <= now)
				jobs[count++] = job;
		if (count == 0)
			return;

		pthread_mutex_unlock(&outbound->lock);
		renewed = rq_job_settle(db, jobs, count, true);
		pthread_mutex_lock(&outbound->lock);
	}
}

static void *
run_settler(void *argument)
{
	Outbound *outbound = argument;
	Db db = {.route = outbound->route, .conninfo = outbound->route->database};
	int64_t next_check = 0;

	pthread_mutex_lock(&outbound->lock);
	while (outbound->sending || outbound->held_count > 0)
	{
		if (outbound->held_count == outbound->in_flight)
			wait_a_tick(outbound, &outbound->settler_may_go_on);
		settle_list(outbound, &db, &outbound->delivered);
		settle_list(outbound, &db, &outbound->undelivered);
		if (rq_now_ms() >= next_check)
		{
			renew_leases(outbound, &db);
			next_check = rq_now_ms() + TICK_MS / 2;
		}
	}
	pthread_mutex_unlock(&outbound->lock);
	rq_db_close(&db);
	return NULL;
}

/* Runs a route until the relay stops and the route has drained. */
void
rq_outbound_run(const Route *route, Sink sink)
{
	Outbound outbound = {.route = route,
						 .lock = PTHREAD_MUTEX_INITIALIZER,
						 .receiving = true,
						 .sending = true};
	pthread_condattr_t monotonic;
	pthread_t receiver;
	pthread_t settler;

	if (pipe2(outbound.wake, O_NONBLOCK | O_CLOEXEC) != 0)
		rq_die("could not make a pipe");
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&outbound.receiver_may_go_on, &monotonic);
	pthread_cond_init(&outbound.settler_may_go_on, &monotonic);
	TAILQ_INIT(&outbound.held);
	STAILQ_INIT(&outbound.unsent);
	STAILQ_INIT(&outbound.delivered);
	STAILQ_INIT(&outbound.undelivered);

	receiver = rq_thread_start(run_receiver, &outbound);
	settler = rq_thread_start(run_settler, &outbound);
	sink(route, &outbound);
	pthread_join(receiver, NULL);

	pthread_mutex_lock(&outbound.lock);
	if (outbound.in_flight > 0)
		rq_log(route, "releasing %d unfinished jobs", outbound.in_flight);
	for (Job *job = TAILQ_FIRST(&outbound.held); job != NULL;
		 job = TAILQ_NEXT(job, held))
		if (job->outcome == OUTCOME_NONE)
			finish_locked(&outbound, job, OUTCOME_RELEASE);
	outbound.sending = false;
	pthread_cond_signal(&outbound.settler_may_go_on);
	pthread_mutex_unlock(&outbound.lock);

	pthread_join(settler, NULL);
	close(outbound.wake[0]);
	close(outbound.wake[1]);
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
	else if (outcome == OUTCOME_RETRY || outcome == OUTCOME_PAUSE)
		rq_warn(outbound->route, "%s failed (%s); see retry_queue.job_events",
				job->fingerprint, job->code);

	pthread_mutex_lock(&outbound->lock);
	finish_locked(outbound, job, outcome);
	pthread_mutex_unlock(&outbound->lock);
}

void
rq_outbound_flush(Outbound *outbound)
{
	pthread_cond_signal(&outbound->settler_may_go_on);
	pthread_cond_signal(&outbound->receiver_may_go_on);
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
