/*
 * rate.c
 *		Properties of policy/rate.c, checked against a log of every start.
 */
#include "c.h"

#include "policy/rate.h"
#include "property.h"

#define STEPS 400

typedef struct Log
{
	RqRateWindow window;
	int limit;
	int64 period;
	int64 now;
	int length;
	int64 at[STEPS];
	int starts[STEPS];
} Log;

static Log
draw_log(void)
{
	return (Log){.limit = (int) draw_magnitude(1000000),
				 .period = draw_magnitude(RQ_DAY),
				 .now = draw_magnitude(RQ_MAX_DURATION)};
}

static int64
starts_between(const Log *log, int64 from, int64 to)
{
	int64 count = 0;

	for (int i = 0; i < log->length; i++)
		if (log->at[i] >= from && log->at[i] <= to)
			count += log->starts[i];
	return count;
}

/* Some time passes, and then some jobs ask to start.  Returns their grant. */
static int
step(Log *log, int wanted, uint64 *ticket)
{
	log->now += draw_magnitude(log->period + 1) - 1;
	log->at[log->length] = log->now;
	log->starts[log->length] = rq_rate_take(
		&log->window, log->limit, log->period, log->now, wanted, ticket);
	return log->starts[log->length++];
}

/* Grants are partly refunded, or start late, a few steps after being taken. */
static void
no_period_has_more_starts_than_the_limit(void)
{
	Log log = draw_log();
	uint64 tickets[STEPS];

	for (int i = 0; i < STEPS; i++)
	{
		int wanted = (int) draw_magnitude(log.limit);
		int granted = step(&log, wanted, &tickets[i]);
		int earlier = i - draw_int(0, Min(i, 40));

		EXPECT(granted >= 0 && granted <= wanted);
		if (draw_int(0, 3) == 0)
		{
			log.now += draw_magnitude(log.period);
			log.at[i] = log.now;
			rq_rate_restamp(&log.window, tickets[i], log.now);
		}
		if (draw_int(0, 3) == 0)
		{
			int unused = draw_int(0, log.starts[earlier]);

			log.starts[earlier] -= unused;
			rq_rate_refund(&log.window, tickets[earlier], unused);
		}
	}
	for (int i = 0; i < STEPS; i++)
		EXPECT(starts_between(&log, log.at[i], log.at[i] + log.period) <=
			   log.limit);
}

/* Leases are put back, from any number of grants at once and however late. */
static void
late_refunds_keep_the_limit(void)
{
	Log log = draw_log();
	RqRateRefund refund = {0};
	uint64 ticket;

	for (int i = 0; i < STEPS; i++)
	{
		int earlier = i - draw_int(0, Min(i, 40));
		int unused;

		step(&log, (int) draw_magnitude(log.limit), &ticket);
		unused = draw_int(0, log.starts[earlier]);
		log.starts[earlier] -= unused;
		rq_rate_add_refund(&refund, (RqRateRefund){unused, log.at[earlier]});
		if (draw_int(0, 1) == 0)
		{
			rq_rate_refund_late(&log.window, refund);
			refund = (RqRateRefund){0};
		}
	}
	for (int i = 0; i < STEPS; i++)
		EXPECT(starts_between(&log, log.at[i], log.at[i] + log.period) <=
			   log.limit);
}

static void
a_late_refund_outlasts_claims_that_find_nothing(void)
{
	Log log = draw_log();
	int64 end = log.now + log.period;
	int leased = draw_int(1, log.limit);
	RqRateRefund refund = {draw_int(1, leased), log.now};
	uint64 ticket;

	rq_rate_take(&log.window, log.limit, log.period, log.now, leased, &ticket);
	for (; log.now < end;
		 log.now += draw_magnitude(log.period) + log.period / 50)
	{
		int granted = rq_rate_take(&log.window, log.limit, log.period, log.now,
								   1, &ticket);

		rq_rate_refund(&log.window, ticket, granted);
	}
	rq_rate_refund_late(&log.window, refund);
	EXPECT(rq_rate_take(&log.window, log.limit, log.period, end, log.limit,
						&ticket) == log.limit - leased + refund.starts);
}

static void
a_start_counts_a_sixteenth_too_long_at_most(void)
{
	Log log = draw_log();
	uint64 ticket;

	for (int i = 0; i < STEPS; i++)
	{
		int wanted = (int) draw_magnitude(log.limit);

		if (step(&log, wanted, &ticket) < wanted)
			EXPECT(starts_between(&log, log.now - log.period * 17 / 16,
								  log.now) >= log.limit);
	}
}

static void
next_start_is_the_first_possible(void)
{
	Log log = draw_log();
	uint64 ticket;
	int64 next;

	for (int n = draw_int(0, 50); n > 0; n--)
		step(&log, (int) draw_magnitude(log.limit), &ticket);

	next = rq_rate_next_start(&log.window, log.limit, log.period, log.now);
	EXPECT(next >= log.now && next <= log.now + log.period + 1);
	if (next > log.now)
		EXPECT(!rq_rate_take(&log.window, log.limit, log.period, next - 1, 1,
							 &ticket));
	EXPECT(rq_rate_take(&log.window, log.limit, log.period, next, 1, &ticket));
}

static void
a_clock_set_back_costs_one_period_at_most(void)
{
	Log log = draw_log();
	uint64 ticket;

	step(&log, log.limit, &ticket);
	log.now -= draw_magnitude(RQ_DAY);
	rq_rate_rewind(&log.window, log.now);
	EXPECT(rq_rate_next_start(&log.window, log.limit, log.period, log.now) ==
		   log.now + log.period + 1);
}

void
test_rate(void)
{
	RUN(a_clock_set_back_costs_one_period_at_most, 1000);
	RUN(no_period_has_more_starts_than_the_limit, 1000);
	RUN(late_refunds_keep_the_limit, 1000);
	RUN(a_late_refund_outlasts_claims_that_find_nothing, 5000);
	RUN(a_start_counts_a_sixteenth_too_long_at_most, 1000);
	RUN(next_start_is_the_first_possible, 20000);
}
