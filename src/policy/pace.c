/*
 * pace.c
 *		How many of a queue's jobs to run together.
 *
 * This is the arithmetic behind queue/sharing.c.  Sharing a transaction saves a
 * commit for each job, and sharing a subtransaction (a "run") saves nearly as
 * much as a quick handler costs.  But an eviction wastes as much time as some
 * dozens of commits, and a failure undoes its whole run.  So a queue earns
 * credit with each quick job and spends it on each disturbance, and its runs
 * grow longer as successes follow one another.
 */
#include "c.h"

#include "policy/pace.h"

#define CREDIT_TO_SHARE 4
#define MAX_CREDIT 1024
#define MAX_DEBT 32
#define DISTURBANCE_COST 64
#define MAX_WARINESS 1024
#define SUCCESSES_PER_CALL 8
#define CLAIM_WHEN_CUT_SHORT 16
#define UNSAFE_BATCH_MEMORY 100	  /* batches */
#define MULTIXACT_MEMORY 1000	  /* transactions */
#define MULTIXACT_PROBATION 20000 /* jobs */

/* In jobs.  One claim counts for at most the first, so one batch is no stream. */
#define STREAM_STEP 16
#define STREAM_BEGINS 40
#define STREAM_MAX 64

/* A handler ran that many jobs in that time. */
void
rq_pace_ran(RqPace *pace, int njobs, int64 elapsed, bool failed)
{
	float each = (float) elapsed / (float) njobs;

	/* Follow a fall quickly: one slow job must not linger in the average. */
	if (pace->run_time == 0)
		pace->run_time = each;
	else if (each < pace->run_time)
		pace->run_time = (pace->run_time + 3 * each) / 4;
	else
		pace->run_time = (3 * pace->run_time + each) / 4;

	if (each >= RQ_PACE_SLOW)
		rq_pace_disturbed(pace);
	else if (each < RQ_PACE_QUICK)
		pace->credit = Min(pace->credit + njobs, MAX_CREDIT);

	pace->wariness = failed ? MAX_WARINESS : Max(pace->wariness - njobs, 0);
	pace->alone_jobs = Max(pace->alone_jobs - njobs, 0);
}

/* A call for a batch did something that is not known to be safe, or did not. */
void
rq_pace_batch_ran(RqPace *pace, bool unsafe)
{
	pace->unsafe_batches =
		unsafe ? UNSAFE_BATCH_MEMORY : Max(pace->unsafe_batches - 1, 0);
}

/*
 * A shared transaction ended early through no fault of sharing, and the rest of
 * its jobs were put back.  Go on sharing, but claim few until that is rare.
 */
void
rq_pace_cut_short(RqPace *pace)
{
	pace->credit = Min(pace->credit, CLAIM_WHEN_CUT_SHORT);
}

/* A job did something that ends a shared transaction, or would have. */
void
rq_pace_disturbed(RqPace *pace)
{
	if (pace->credit > -MAX_DEBT)
		pace->credit = Max(pace->credit - DISTURBANCE_COST, -MAX_DEBT);
}

/* One of the next so many jobs is at fault, and nobody knows which. */
void
rq_pace_run_alone(RqPace *pace, int njobs)
{
	pace->alone_jobs = Max(pace->alone_jobs, njobs);
}

/*
 * A claim took so many jobs, and left none that is due.
 *
 * Workers that keep up with a stream would commit every job or two, which costs
 * as much as the producers' own commits.  So they wait for more.  The stream is a
 * leaky bucket, which drains by a job for each gap.  Should the producers be
 * waiting for the jobs, gathering slows them, and the bucket runs dry.
 */
void
rq_pace_caught_up(RqPace *pace, int njobs, int64 now)
{
	int64 left = pace->stream - Max(now - pace->caught_up_at, 0);

	pace->stream =
		Min(Max(left, 0) + Min(njobs, STREAM_STEP) * RQ_PACE_STREAM_GAP,
			STREAM_MAX * RQ_PACE_STREAM_GAP);
	pace->caught_up_at = now;
	if (pace->stream >= STREAM_BEGINS * RQ_PACE_STREAM_GAP)
		pace->gather_until = now + RQ_PACE_GATHERING;
}

/*
 * A transaction made MultiXacts, or did not.  If only shared ones do, sharing
 * is the cause, and stops for a long while.
 */
void
rq_pace_multixacts(RqPace *pace, bool shared, bool made)
{
	if (shared)
	{
		if (made && pace->makes_multixacts == 0)
			pace->credit = -MULTIXACT_PROBATION;
	}
	else if (made)
	{
		pace->makes_multixacts = MULTIXACT_MEMORY;
		pace->credit = Max(pace->credit, -MAX_DEBT);
	}
	else if (pace->makes_multixacts > 0)
		pace->makes_multixacts--;
}

bool
rq_pace_may_share(const RqPace *pace)
{
	return pace->alone_jobs == 0 && pace->credit >= CREDIT_TO_SHARE &&
		   pace->run_time < RQ_PACE_QUICK;
}

static int
fitting(const RqPace *pace, int64 time, int most)
{
	if (pace->run_time * (float) most <= (float) time)
		return most;
	return Max((int) ((float) time / pace->run_time), 1);
}

static int
successes(const RqPace *pace)
{
	return MAX_WARINESS - pace->wariness;
}

/* How many jobs a shared transaction claims at once. */
int
rq_pace_claim_size(const RqPace *pace, int most)
{
	return fitting(pace, RQ_PACE_TRANSACTION / 2,
				   Max(Min(pace->credit, most), 1));
}

/* How many jobs are likely to fit in so many subtransaction ids. */
int
rq_pace_jobs_in_subxids(const RqPace *pace, int subxids)
{
	float each = Max(pace->subxids, 1 / (float) rq_pace_calls_per_run(pace));

	return (int) ((float) subxids / each);
}

/* How many calls of the handler share a subtransaction. */
int
rq_pace_calls_per_run(const RqPace *pace)
{
	int record = Min(successes(pace), pace->credit);

	return Max(record / SUCCESSES_PER_CALL, 1);
}

/* How many jobs go into one call of a jsonb[] handler. */
int
rq_pace_batch_size(const RqPace *pace, int64 timeout)
{
	int record = pace->run_time > 0 ? successes(pace) : 0;
	int most = Min(Max(record, RQ_PACE_MIN_BATCH), RQ_PACE_MAX_BATCH);

	return pace->alone_jobs > 0 ? 1 : fitting(pace, timeout / 4, most);
}
