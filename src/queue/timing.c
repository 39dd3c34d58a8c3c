/*
 * timing.c
 *		Ticks in the server's own terms: its time zones and its timestamps.
 *
 * policy/ticks.c decides, in whole seconds.  This file gives it the zones' rules,
 * and turns its answers into timestamps.
 */
#include "postgres.h"

#include "queue/timing.h"

#define UNIX_TO_POSTGRES                                                      \
	((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* This rounds down. */
static int64
to_seconds(TimestampTz time)
{
	return time / RQ_SECOND - (time % RQ_SECOND < 0) + UNIX_TO_POSTGRES;
}

static TimestampTz
to_timestamp(int64 seconds)
{
	return seconds >= to_seconds(END_TIMESTAMP)
			   ? RQ_NEVER
			   : (seconds - UNIX_TO_POSTGRES) * RQ_SECOND;
}

static int64
look_up_offset(const void *zone, int64 time, int64 *offset)
{
	pg_time_t at = time;
	pg_time_t boundary;
	long before;
	long after;
	int is_dst;
	int found = pg_next_dst_boundary(&at, &before, &is_dst, &boundary, &after,
									 &is_dst, zone);

	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	*offset = before;
	return found ? Max(boundary, time + 1) : RQ_NEVER;
}

/* Returns NULL if the server can make nothing of the name. */
pg_tz *
rq_timing_zone(const char *name)
{
	pg_tz *zone = pg_tzset(name);

	return zone != NULL && pg_tz_acceptable(zone) ? zone : NULL;
}

/*
 * Is the zone one of pg_timezone_names?  The server reads any other name that has
 * a number in it as a POSIX rule, in which 'UTC+2' lies west of Greenwich.
 */
bool
rq_timing_zone_is_listed(pg_tz *zone)
{
	static const pg_tz *last_found; /* the search reads every zone's file */
	const char *name = pg_get_timezone_name(zone);
	pg_tzenum *zones;
	pg_tz *listed;

	if (zone == last_found || strpbrk(name, "0123456789") == NULL)
		return true;

	zones = pg_tzenumerate_start();
	while (zone != last_found && (listed = pg_tzenumerate_next(zones)) != NULL)
		if (pg_strcasecmp(pg_get_timezone_name(listed), name) == 0)
			last_found = zone;
	pg_tzenumerate_end(zones);
	return zone == last_found;
}

/* Returns NULL, or if the expression is not valid, a hint on how to mend it. */
const char *
rq_timing_read(const char *cron, pg_tz *zone, RqTiming *timing)
{
	timing->zone = zone;
	timing->look_up = look_up_offset;
	return rq_cron_parse(cron, &timing->cron);
}

/* The first tick after this time, or RQ_NEVER. */
TimestampTz
rq_timing_next(const RqTiming *timing, TimestampTz after)
{
	return to_timestamp(rq_ticks_next(timing, to_seconds(after)));
}

/* As rq_ticks_plan, but all the times, in the result too, are timestamps. */
RqTickPlan
rq_timing_plan(const RqTiming *timing, RqCatchUp catch_up,
			   TimestampTz first_due, TimestampTz on_time_since,
			   TimestampTz now)
{
	RqTickPlan plan;

	/* The server's start is always in the past, and yet has not been missed. */
	if (timing->cron.kind == RQ_CRON_AT_START)
		return (RqTickPlan){RQ_NEVER, first_due};

	plan = rq_ticks_plan(timing, catch_up, to_seconds(first_due),
						 to_seconds(on_time_since - 1) + 1, to_seconds(now));
	return (RqTickPlan){to_timestamp(plan.last_skipped),
						to_timestamp(plan.first_kept)};
}
