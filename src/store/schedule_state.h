/*
 * schedule_state.h
 *		How far each schedule has got.
 */
#ifndef RQ_SCHEDULE_STATE_H
#define RQ_SCHEDULE_STATE_H

#include "datatype/timestamp.h"

#include "store/scan.h"

typedef struct RqScheduleState
{
	char *name;
	int32 queue_id;
	bool paused;
	bool at_start; /* it ticks when the server starts, and is not paused */

	/* The first tick that has been neither fired nor skipped, or RQ_NEVER. */
	TimestampTz next_at;

	/* When to attend to it: at next_at, but later while it has a problem. */
	TimestampTz due_at;

	/*
	 * No tick up to this time fires again, whatever becomes of the definition or
	 * the clock.  RQ_ALWAYS while it is unknown up to when pg_cron fired them.
	 */
	TimestampTz done_through;

	TimestampTz last_at; /* the tick of last_job_id */
	int64 last_job_id;	 /* 0 if it has made none */
	const char *problem; /* why the last try failed, or NULL */
} RqScheduleState;

extern RqScheduleState rq_schedule_state_read(const RqScan *scan);
extern bool rq_schedule_state_try_take(const RqScan *scan);
extern bool rq_schedule_state_take(const char *name, RqScheduleState *state);
extern void rq_schedule_states_put(const RqScheduleState *states, int count);

#endif /* RQ_SCHEDULE_STATE_H */
