/*
 * timing.h
 *		Ticks in the server's own terms: its time zones and its timestamps.
 */
#ifndef RQ_TIMING_H
#define RQ_TIMING_H

#include "datatype/timestamp.h"
#include "pgtime.h"

#include "policy/ticks.h"

extern pg_tz *rq_timing_zone(const char *name);
extern bool rq_timing_zone_is_listed(pg_tz *zone);
extern const char *rq_timing_read(const char *cron, pg_tz *zone,
								  RqTiming *timing);
extern TimestampTz rq_timing_next(const RqTiming *timing, TimestampTz after);
extern RqTickPlan rq_timing_plan(const RqTiming *timing, RqCatchUp catch_up,
								 TimestampTz first_due,
								 TimestampTz on_time_since, TimestampTz now);

#endif /* RQ_TIMING_H */
