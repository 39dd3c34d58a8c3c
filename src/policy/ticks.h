/*
 * ticks.h
 *		When a schedule ticks, and which of its due ticks make jobs.
 *
 * Unlike elsewhere, times here are whole seconds since the Unix epoch, as in the
 * server's time zone code.
 */
#ifndef RQ_TICKS_H
#define RQ_TICKS_H

#include "policy/cron.h"
#include "policy/states.h"

/* The most ticks that RQ_CATCH_UP_ALL makes up for. */
#define RQ_MAX_CATCH_UP 1000

/*
 * Sets *offset to the zone's seconds east of UTC at this time, and returns a
 * later time up to which that holds, or RQ_NEVER.
 */
typedef int64 (*RqZoneLookup)(const void *zone, int64 time, int64 *offset);

typedef struct RqTiming
{
	RqCron cron;
	const void *zone;
	RqZoneLookup look_up;
} RqTiming;

typedef enum RqCatchUp
{
	RQ_CATCH_UP_LAST,
	RQ_CATCH_UP_ALL,
	RQ_CATCH_UP_NONE,
	RQ_CATCH_UPS
} RqCatchUp;

extern const char *const rq_catch_up_names[RQ_CATCH_UPS];

/*
 * The due ticks up to last_skipped make no job, and those from first_kept on
 * make one each.  Either is RQ_NEVER if there is no such tick.
 */
typedef struct RqTickPlan
{
	int64 last_skipped;
	int64 first_kept;
} RqTickPlan;

extern int64 rq_ticks_next(const RqTiming *timing, int64 after);
extern RqTickPlan rq_ticks_plan(const RqTiming *timing, RqCatchUp catch_up,
								int64 first_due, int64 on_time_since,
								int64 now);

#endif /* RQ_TICKS_H */
