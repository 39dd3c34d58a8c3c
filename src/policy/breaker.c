/*
 * breaker.c
 *		A circuit breaker: stop trying while every job fails.
 *
 *		CLOSED --- so many different jobs fail in a row ---> OPEN
 *		   ^                                                 |  ^
 *		   |                                       a success |  | as from CLOSED
 *		   |                                                 v  |
 *		   +------------------ 3.5 seconds ------------- RECOVERING
 *
 * An open breaker lets one job, the probe, start after each wait.  It does not
 * track whether the probe is still running, so one that is never heard of again
 * cannot keep it open.  A recovering breaker doubles the starts that it allows
 * with each step, so that what has just come back is not met by the whole backlog.
 *
 * A time before the current wait or step began means that the clock has been set
 * back, and ends it.
 */
#include "c.h"

#include "policy/breaker.h"

#define RECOVERY_STEP (250 * RQ_MILLISECOND)
#define RECOVERY_STEPS 14

/* The bits of an RqJobSet that are used: a prime, and ids in a row get one each. */
#define SET_BITS 251

/* A set with more jobs than this seems to have most others too. */
#define SET_CAPACITY 128

static int
bit_of(int64 job_id)
{
	return (int) (((uint64) job_id + (uint64) job_id / SET_BITS) % SET_BITS);
}

void
rq_job_set_add(RqJobSet *set, int64 job_id)
{
	set->bits[bit_of(job_id) / 64] |= UINT64CONST(1) << bit_of(job_id) % 64;
}

bool
rq_job_set_has(const RqJobSet *set, int64 job_id)
{
	return (set->bits[bit_of(job_id) / 64] >> bit_of(job_id) % 64 & 1) != 0;
}

/* Once very many different jobs have failed, every further failure counts. */
static bool
is_another_job(const RqBreaker *breaker, int64 job_id, int64 last_failed_by)
{
	return !rq_job_set_has(&breaker->jobs, job_id) ||
		   last_failed_by < breaker->failing_since ||
		   breaker->njobs >= SET_CAPACITY;
}

/* Forget the failures that have been counted, or the probes. */
void
rq_breaker_forget_jobs(RqBreaker *breaker)
{
	breaker->jobs = (RqJobSet){0};
	breaker->njobs = 0;
}

/*
 * A job has failed while the breaker was not open.  Its failure before this one
 * was no later than last_failed_by.  Returns true if this opens the breaker; the
 * caller then begins the first wait.
 */
bool
rq_breaker_count_failure(RqBreaker *breaker, int64 job_id,
						 int64 last_failed_by, int threshold, int64 now)
{
	Assert(breaker->state != RQ_BREAKER_OPEN);
	if (!is_another_job(breaker, job_id, last_failed_by))
		return false;

	if (breaker->njobs == 0)
		breaker->failing_since = now;
	rq_job_set_add(&breaker->jobs, job_id);
	if (++breaker->njobs < threshold)
		return false;

	*breaker = (RqBreaker){.state = RQ_BREAKER_OPEN};
	rq_job_set_add(&breaker->jobs, job_id);
	return true;
}

/* Begin the next wait, whose number is one more than breaker->number. */
void
rq_breaker_wait(RqBreaker *breaker, int64 length, int64 now)
{
	Assert(breaker->state == RQ_BREAKER_OPEN);
	breaker->began = now;
	breaker->length = length;
	breaker->number += breaker->number < PG_INT32_MAX - 1;
}

/* The queue's waits may have changed.  Make the current one no longer than they allow. */
void
rq_breaker_shorten_wait(RqBreaker *breaker, const RqBackoff *waits)
{
	if (breaker->state == RQ_BREAKER_OPEN)
		breaker->length =
			Min(breaker->length,
				rq_backoff_delay(waits, Max(breaker->number, 1), 1));
}

/* This job is the probe.  One that has been before begins another round of them. */
void
rq_breaker_note_probe(RqBreaker *breaker, int64 job_id)
{
	if (breaker->state != RQ_BREAKER_OPEN)
		return;
	if (rq_job_set_has(&breaker->jobs, job_id) ||
		breaker->njobs >= SET_CAPACITY)
		rq_breaker_forget_jobs(breaker);
	rq_job_set_add(&breaker->jobs, job_id);
	breaker->njobs++;
	breaker->is_repeat = breaker->last_probe == job_id;
	breaker->last_probe = job_id;
}

/* A job has succeeded.  Returns true if this closes the breaker. */
bool
rq_breaker_succeeded(RqBreaker *breaker, int64 now)
{
	rq_breaker_forget_jobs(breaker);
	if (breaker->state != RQ_BREAKER_OPEN)
		return false;
	*breaker = (RqBreaker){
		.state = RQ_BREAKER_RECOVERING, .began = now, .length = RECOVERY_STEP};
	return true;
}

static int
starts_in_step(int number)
{
	return 2 << number;
}

/* No job can start before the time returned. */
int64
rq_breaker_next_start(const RqBreaker *breaker, int64 now)
{
	if (breaker->state == RQ_BREAKER_CLOSED || now < breaker->began ||
		(breaker->state == RQ_BREAKER_RECOVERING &&
		 breaker->starts < starts_in_step(breaker->number)))
		return RQ_ALWAYS;
	return breaker->began + breaker->length;
}

static void
advance_recovery(RqBreaker *breaker, int64 now)
{
	int64 steps = (now - breaker->began) / RECOVERY_STEP;

	if (now < breaker->began || breaker->number + steps >= RECOVERY_STEPS)
		breaker->state = RQ_BREAKER_CLOSED;
	else if (steps > 0)
	{
		breaker->began += steps * RECOVERY_STEP;
		breaker->number += (int) steps;
		breaker->starts = 0;
	}
}

/* Record as many of the wanted starts as are allowed, and return their number. */
int
rq_breaker_take(RqBreaker *breaker, int wanted, int64 now)
{
	if (wanted == 0 || rq_breaker_next_start(breaker, now) > now)
		return 0;

	if (breaker->state == RQ_BREAKER_OPEN)
	{
		breaker->began = now;
		return 1;
	}

	if (breaker->state == RQ_BREAKER_RECOVERING)
		advance_recovery(breaker, now);
	if (breaker->state == RQ_BREAKER_RECOVERING)
	{
		wanted =
			Min(wanted, starts_in_step(breaker->number) - breaker->starts);
		breaker->starts += wanted;
	}
	return wanted;
}

/* Some of the starts last taken did not happen. */
void
rq_breaker_refund(RqBreaker *breaker, int unused)
{
	if (breaker->state == RQ_BREAKER_RECOVERING)
		breaker->starts -= Min(unused, breaker->starts);
	else if (breaker->state == RQ_BREAKER_OPEN && unused > 0)
		breaker->began -= breaker->length;
}
