/*
 * ticks.c
 *		When a schedule ticks, and which of its due ticks make jobs.
 *
 * The ticks depend on the expression and the zone alone, not on when a schedule
 * was made or last fired.  So every process, and a preview, finds the same ones.
 *
 * A "wall time" is what the zone's clocks show, counted in seconds as though it
 * were UTC.  When the clocks change, wall times are skipped or repeated:
 *
 *	- An expression that allows every hour goes by elapsed time.  It ticks whenever
 *	  the clocks show a matching time, be that twice or not at all.
 *	- Any other ticks when the clocks first reach or pass a matching time.  So a
 *	  repeated time ticks once, and skipped ones tick once, when the gap ends.
 */
#include "c.h"

#include "policy/ticks.h"

#define MINUTE 60
#define HOUR 3600
#define DAY INT64CONST(86400)
#define EVERY_HOUR ((UINT64CONST(1) << 24) - 1)

/* No zone has set its clocks back by as much. */
#define LONGEST_REPEAT (2 * DAY)

const char *const rq_catch_up_names[RQ_CATCH_UPS] = {"last", "all", "none"};

typedef struct Date
{
	int month;
	int day;
	int month_length;
} Date;

static const int month_lengths[] = {0,	31, 29, 31, 30, 31, 30,
									31, 31, 30, 31, 30, 31};

static int64
floor_div(int64 dividend, int64 divisor)
{
	return dividend / divisor - (dividend % divisor < 0);
}

static int64
floor_mod(int64 dividend, int64 divisor)
{
	return dividend - floor_div(dividend, divisor) * divisor;
}

/*
 * The date so many days after 1970-01-01.  The calendar repeats every 400 years,
 * and counting each year from March puts its leap day at the end.
 */
static Date
date_of(int64 days)
{
	int day = (int) floor_mod(days + 719468, 146097);
	int year = (day - day / 1460 + day / 36524 - day / 146096) / 365;
	int of_year = day - (365 * year + year / 4 - year / 100);
	int from_march = (5 * of_year + 2) / 153;
	Date date = {.month = (from_march + 2) % 12 + 1,
				 .day = of_year - (153 * from_march + 2) / 5 + 1};
	bool leaps = (year + 1) % 4 == 0 && ((year + 1) % 100 != 0 || year == 399);

	date.month_length =
		month_lengths[date.month] - (date.month == 2 && !leaps);
	return date;
}

/* Any date that exists falls on each weekday sooner or later. */
static bool
has_a_date(const RqCron *cron)
{
	for (int month = 1; month <= 12; month++)
		if (rq_cron_allows(cron, RQ_CRON_MONTH, month) &&
			(cron->allowed[RQ_CRON_DAY] &
			 ((UINT64CONST(2) << month_lengths[month]) - 1)) != 0)
			return true;
	return cron->either_day;
}

static bool
allows_day(const RqCron *cron, int64 days, Date date)
{
	bool by_day = rq_cron_allows(cron, RQ_CRON_DAY, date.day) ||
				  (date.day == date.month_length &&
				   rq_cron_allows(cron, RQ_CRON_DAY, RQ_CRON_LAST_DAY));
	bool by_weekday =
		rq_cron_allows(cron, RQ_CRON_WEEKDAY, (int) floor_mod(days + 4, 7));

	return cron->either_day ? by_day || by_weekday : by_day && by_weekday;
}

/* The first matching wall time that is not before this one. */
static int64
next_wall_time(const RqCron *cron, int64 wall)
{
	wall += floor_mod(-wall, MINUTE);
	for (;;)
	{
		int64 days = floor_div(wall, DAY);
		int second = (int) (wall - days * DAY);
		Date date = date_of(days);

		if (!rq_cron_allows(cron, RQ_CRON_MONTH, date.month))
			wall = (days + date.month_length - date.day + 1) * DAY;
		else if (!allows_day(cron, days, date))
			wall = (days + 1) * DAY;
		else if (!rq_cron_allows(cron, RQ_CRON_HOUR, second / HOUR))
			wall += HOUR - second % HOUR;
		else if (!rq_cron_allows(cron, RQ_CRON_MINUTE, second % HOUR / MINUTE))
			wall += MINUTE;
		else
			return wall;
	}
}

/* Go through the periods in which the zone's offset stays the same. */
static int64
next_by_calendar(const RqTiming *timing, int64 after)
{
	bool by_elapsed_time = timing->cron.allowed[RQ_CRON_HOUR] == EVERY_HOUR;
	int64 reached =
		RQ_ALWAYS; /* clocks have shown or passed all before this */
	int64 start = after - LONGEST_REPEAT;

	for (;;)
	{
		int64 offset;
		int64 end = timing->look_up(timing->zone, start, &offset);

		if (end > after + 1)
		{
			int64 shown = Max(start, after + 1) + offset;
			int64 from = by_elapsed_time ? shown
						 : start > after ? reached
										 : Max(shown, reached);
			int64 tick = next_wall_time(&timing->cron, from) - offset;

			if (tick < end)
				return Max(tick, start);
		}
		reached = Max(reached, end + offset);
		start = end;
	}
}

/* The first tick after this time, or RQ_NEVER if the clock brings none. */
int64
rq_ticks_next(const RqTiming *timing, int64 after)
{
	const RqCron *cron = &timing->cron;

	if (cron->kind == RQ_CRON_INTERVAL)
		return after - floor_mod(after, cron->interval) + cron->interval;
	if (cron->kind == RQ_CRON_CALENDAR && has_a_date(cron))
		return next_by_calendar(timing, after);
	return RQ_NEVER;
}

/* Are there more than so many ticks from this one up to now? */
static bool
has_more_than(const RqTiming *timing, int count, int64 tick, int64 now)
{
	for (; count > 0 && tick <= now; count--)
		tick = rq_ticks_next(timing, tick);
	return tick <= now;
}

/*
 * The due tick that has just so many after it, or RQ_NEVER if there are too few.
 * A gap can hold millions of ticks, so it is found by bisection.
 */
static int64
tick_before_last(const RqTiming *timing, int count, int64 first_due, int64 now)
{
	int64 low = first_due; /* a tick, and not later than the one we want */
	int64 high = now;

	if (!has_more_than(timing, count, first_due, now))
		return RQ_NEVER;
	while (low < high)
	{
		int64 middle = low + (high - low) / 2;
		int64 tick = rq_ticks_next(timing, middle);

		if (has_more_than(timing, count, tick, now))
			low = tick;
		else
			high = middle;
	}
	return low;
}

/*
 * Decide about the ticks from first_due up to now.  All but the last have been
 * missed, and so has that one if it came before on_time_since.
 */
RqTickPlan
rq_ticks_plan(const RqTiming *timing, RqCatchUp catch_up, int64 first_due,
			  int64 on_time_since, int64 now)
{
	int most = catch_up == RQ_CATCH_UP_ALL ? RQ_MAX_CATCH_UP : 1;
	RqTickPlan plan = {tick_before_last(timing, most, first_due, now),
					   first_due};

	Assert(first_due <= now);

	if (plan.last_skipped != RQ_NEVER)
		plan.first_kept = rq_ticks_next(timing, plan.last_skipped);

	if (catch_up == RQ_CATCH_UP_NONE && plan.first_kept < on_time_since)
		plan = (RqTickPlan){plan.first_kept, RQ_NEVER};
	return plan;
}
