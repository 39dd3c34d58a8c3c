/*
 * pace.c
 *		Properties of policy/pace.c.
 */
#include "c.h"

#include "policy/pace.h"
#include "property.h"

#define QUICK_JOB 10 /* microseconds */

/* A queue with any past. */
static RqPace
draw_pace(void)
{
	RqPace pace = {0};

	for (int steps = draw_int(0, 100); steps > 0; steps--)
	{
		int what = draw_int(0, 30);

		if (what == 0)
			rq_pace_disturbed(&pace);
		else if (what == 1)
			rq_pace_run_alone(&pace, draw_int(1, 1000));
		else if (what == 2)
			rq_pace_multixacts(&pace, draw_int(0, 1), draw_int(0, 1));
		else if (what == 5)
			rq_pace_cut_short(&pace);
		else
			rq_pace_ran(&pace, (int) draw_magnitude(1000),
						draw_magnitude(what == 3 ? RQ_DAY : 1000) - 1,
						what == 4);
	}
	return pace;
}

static void
sizes_stay_in_range(void)
{
	RqPace pace = draw_pace();
	int claim = rq_pace_claim_size(&pace, RQ_PACE_MAX_CLAIM);
	int batch = rq_pace_batch_size(&pace, draw_magnitude(RQ_MAX_DURATION));

	EXPECT(claim >= 1 && claim <= RQ_PACE_MAX_CLAIM);
	EXPECT(batch >= 1 && batch <= RQ_PACE_MAX_BATCH);
	EXPECT(rq_pace_calls_per_run(&pace) >= 1);
}

static void
slow_jobs_stop_sharing(void)
{
	RqPace pace = draw_pace();

	EXPECT(!rq_pace_may_share(&(RqPace){0}));
	for (int i = 0; i < 2; i++)
		rq_pace_ran(&pace, 1, RQ_MILLISECOND + draw_magnitude(RQ_DAY), false);
	EXPECT(!rq_pace_may_share(&pace));
}

static void
quick_jobs_always_come_to_share(void)
{
	RqPace pace = draw_pace();

	for (int i = 0; i < 30000; i++)
		rq_pace_ran(&pace, 1, QUICK_JOB, false);
	EXPECT(rq_pace_may_share(&pace));
	EXPECT(rq_pace_claim_size(&pace, RQ_PACE_MAX_CLAIM) > 1 &&
		   rq_pace_calls_per_run(&pace) > 1);
}

static void
jobs_in_doubt_run_alone(void)
{
	RqPace pace = draw_pace();
	int njobs = draw_int(1, 200);

	rq_pace_run_alone(&pace, njobs);
	for (int i = 0; i < njobs; i++)
	{
		EXPECT(!rq_pace_may_share(&pace));
		EXPECT(rq_pace_batch_size(&pace, RQ_DAY) == 1);
		rq_pace_ran(&pace, 1, QUICK_JOB, false);
	}
}

static void
a_failure_shortens_runs(void)
{
	RqPace pace = draw_pace();

	rq_pace_ran(&pace, 1, QUICK_JOB, true);
	EXPECT(rq_pace_calls_per_run(&pace) == 1);
}

static void
deaths_do_not_stop_sharing(void)
{
	RqPace pace = draw_pace();
	bool shared = rq_pace_may_share(&pace);
	int claim = rq_pace_claim_size(&pace, RQ_PACE_MAX_CLAIM);

	rq_pace_cut_short(&pace);
	EXPECT(rq_pace_may_share(&pace) == shared);
	EXPECT(rq_pace_claim_size(&pace, RQ_PACE_MAX_CLAIM) <= Min(claim, 16));
}

static void
unsafe_batches_are_forgotten_in_time(void)
{
	RqPace pace = draw_pace();

	rq_pace_batch_ran(&pace, true);
	for (int i = 0; i < 100; i++)
	{
		EXPECT(pace.unsafe_batches > 0);
		rq_pace_batch_ran(&pace, false);
	}
	EXPECT(pace.unsafe_batches == 0);
}

static void
batches_start_small(void)
{
	RqPace pace = {0};
	int64 timeout = RQ_SECOND + draw_magnitude(RQ_DAY);

	EXPECT(rq_pace_batch_size(&pace, timeout) == RQ_PACE_MIN_BATCH);
	rq_pace_ran(&pace, RQ_PACE_MIN_BATCH, QUICK_JOB, false);
	EXPECT(rq_pace_batch_size(&pace, timeout) == RQ_PACE_MAX_BATCH);

	pace = (RqPace){0};
	rq_pace_ran(&pace, 1, timeout / 100, false);
	EXPECT(rq_pace_batch_size(&pace, timeout) <= 25);
}

static void
only_multixacts_of_sharing_stop_it(void)
{
	RqPace pace = {0};
	bool also_alone = draw_int(0, 1);

	rq_pace_multixacts(&pace, false, also_alone);
	rq_pace_ran(&pace, draw_int(100, 1000), QUICK_JOB, false);
	rq_pace_multixacts(&pace, true, true);
	EXPECT(rq_pace_may_share(&pace) == also_alone);
}

/* Jobs that come further apart than the gap never wait, even after a batch. */
static void
only_a_stream_is_gathered(void)
{
	RqPace pace = {0};
	int64 now = RQ_DAY;

	rq_pace_caught_up(&pace, (int) draw_magnitude(100000), now);
	for (int i = 0; i < 200; i++)
	{
		int njobs = draw_int(1, 30);

		now += njobs * RQ_PACE_STREAM_GAP + draw_int(0, 100);
		rq_pace_caught_up(&pace, njobs, now);
		EXPECT(pace.gather_until <= now);
	}

	for (int i = 0; i < 200; i++)
		rq_pace_caught_up(&pace, 1, now += draw_int(0, 150));
	EXPECT(pace.gather_until == now + RQ_PACE_GATHERING);
}

/* Few producers, each of which waits for its job, are not held up for long. */
static void
a_stream_runs_dry(void)
{
	RqPace pace = {0};
	int64 now = RQ_DAY;
	int producers = draw_int(1, 4);
	int waits = 0;

	for (int i = 0; i < 100; i++)
		rq_pace_caught_up(&pace, 100, now++);
	for (; pace.gather_until > now && waits < 100; waits++)
		rq_pace_caught_up(&pace, producers, now = pace.gather_until);
	EXPECT(waits > 0 && waits < 10);
}

void
test_pace(void)
{
	RUN(sizes_stay_in_range, 20000);
	RUN(deaths_do_not_stop_sharing, 2000);
	RUN(unsafe_batches_are_forgotten_in_time, 10);
	RUN(batches_start_small, 100);
	RUN(slow_jobs_stop_sharing, 5000);
	RUN(quick_jobs_always_come_to_share, 100);
	RUN(jobs_in_doubt_run_alone, 2000);
	RUN(a_failure_shortens_runs, 2000);
	RUN(only_multixacts_of_sharing_stop_it, 100);
	RUN(only_a_stream_is_gathered, 200);
	RUN(a_stream_runs_dry, 20);
}
