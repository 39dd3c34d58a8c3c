/*
 * ticks.c
 *		Properties of policy/cron.c and policy/ticks.c.
 */
#include "c.h"

#include "policy/ticks.h"
#include "property.h"

/* The server's own version is not linked in. */
#undef snprintf

#define MINUTE INT64CONST(60)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* A zone whose clocks change once. */
typedef struct Zone
{
	int64 change;
	int64 before;
	int64 after;
} Zone;

static int64
look_up(const void *arg, int64 time, int64 *offset)
{
	const Zone *zone = arg;

	*offset = time < zone->change ? zone->before : zone->after;
	return time < zone->change ? zone->change : RQ_NEVER;
}

/* Any times of any day. */
static RqTiming
draw_timing(Zone *zone)
{
	RqTiming timing = {.zone = zone, .look_up = look_up};
	int step = draw_int(1, 70);
	char text[32];

	zone->change = draw_int(-1000000, 1000000) * HOUR;
	zone->before = draw_int(-48, 48) * (15 * MINUTE);
	zone->after = zone->before + draw_int(-12, 12) * (15 * MINUTE);
	snprintf(text, sizeof(text), "%d/%d %d/%d * * *", draw_int(0, 59), step,
			 draw_int(0, 3), draw_int(1, 4));
	EXPECT(rq_cron_parse(text, &timing.cron) == NULL);
	EXPECT(timing.cron.has_long_step == (step > 60));
	return timing;
}

static bool
matches(const RqCron *cron, int64 wall)
{
	int64 second = (wall % DAY + DAY) % DAY;

	return rq_cron_allows(cron, RQ_CRON_HOUR, (int) (second / HOUR)) &&
		   rq_cron_allows(cron, RQ_CRON_MINUTE, (int) (second / MINUTE % 60));
}

static void
ticks_are_those_of_a_cron_that_wakes_each_minute(void)
{
	Zone zone;
	RqTiming timing = draw_timing(&zone);
	bool any_hour = timing.cron.allowed[RQ_CRON_HOUR] == 0xFFFFFF;
	int64 last = zone.change - 6 * HOUR;
	int64 reached = last + zone.before;

	for (int64 time = last + MINUTE; time < zone.change + 6 * HOUR;
		 time += MINUTE)
	{
		int64 wall = time + (time < zone.change ? zone.before : zone.after);
		bool ticks = false;

		if (any_hour)
			ticks = matches(&timing.cron, wall);
		else
			while (reached < wall)
				ticks |= matches(&timing.cron, reached += MINUTE);
		if (!ticks)
			continue;
		EXPECT(rq_ticks_next(&timing, last) == time);
		EXPECT(rq_ticks_next(&timing, last + draw_int(0, (int) (time - last) -
															 1)) == time);
		last = time;
	}
}

static void
a_plan_keeps_the_last_ticks(void)
{
	Zone zone;
	RqTiming timing = draw_timing(&zone);
	RqCatchUp catch_up = draw_int(0, RQ_CATCH_UPS - 1);
	int64 first = rq_ticks_next(&timing, zone.change - draw_magnitude(DAY));
	int64 now = first + draw_magnitude(20 * DAY);
	int64 on_time_since = now - draw_magnitude(HOUR);
	RqTickPlan plan =
		rq_ticks_plan(&timing, catch_up, first, on_time_since, now);
	int64 last_skipped = RQ_NEVER;
	int64 last = first;
	int due = 0;
	int kept = 0;

	for (int64 tick = first; tick <= now; tick = rq_ticks_next(&timing, tick))
	{
		due++;
		last = tick;
		if (tick >= plan.first_kept)
			kept++;
		else
			last_skipped = tick;
	}
	EXPECT(plan.last_skipped == last_skipped);
	EXPECT(kept == (catch_up == RQ_CATCH_UP_ALL	   ? Min(due, RQ_MAX_CATCH_UP)
					: catch_up == RQ_CATCH_UP_LAST ? 1
												   : last >= on_time_since));
}

static void
whatever_is_accepted_has_an_answer(void)
{
	static const char *const pieces[] = {
		"*",  "*",	 "*",	"1", "2", "30", "0", "7", "$",
		"31", "feb", "sun", "-", "/", ",",	"s", "@", "99999999999999999999"};
	RqTiming timing = {.zone = &(Zone){0}, .look_up = look_up};
	int64 after = draw_magnitude(DAY * 365 * 200000);
	char text[512];
	char *end = text;

	for (int words = draw_int(0, 3) > 0 ? 5 : draw_int(1, 6); words > 0;
		 words--)
	{
		for (int n = draw_int(0, 4) > 0 ? 1 : draw_int(2, 4); n > 0; n--)
			end = stpcpy(end, pieces[draw_int(0, lengthof(pieces) - 1)]);
		end = stpcpy(end, " ");
	}
	if (rq_cron_parse(text, &timing.cron) == NULL)
		EXPECT(rq_ticks_next(&timing, after) > after);
}

void
test_ticks(void)
{
	RUN(ticks_are_those_of_a_cron_that_wakes_each_minute, 10000);
	RUN(a_plan_keeps_the_last_ticks, 2000);
	RUN(whatever_is_accepted_has_an_answer, 300000);
}
