/*
 * schedule.c
 *		What a schedule's definition implies for its state.
 *
 * Invariant: unless a schedule is paused or has a problem, its next_at is a tick
 * of its definition, and the keeper's timer is no later than its due_at.  Both
 * hold because a definition changes only while its state is taken.
 *
 * A "problem" is the reason why a schedule cannot fire, in words for health().
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "queue/schedule.h"
#include "queue/transition.h"
#include "shared/settings.h"
#include "shared/xact_state.h"

#define NO_RIGHT "its role is gone, or may not enqueue to its queue"

/* Fill in *timing.  Returns the problem if that cannot be done, or NULL. */
const char *
rq_schedule_timing(const RqSchedule *schedule, RqTiming *timing)
{
	pg_tz *zone = rq_timing_zone(schedule->time_zone);

	if (zone == NULL)
		return "this server does not know its time_zone";
	if (rq_timing_read(schedule->cron, zone, timing) != NULL)
		return "its cron expression is not valid";
	return NULL;
}

/* Returns the problem if the job is sure to be refused, or NULL. */
const char *
rq_schedule_check_job(const RqQueue *queue, const RqSchedule *schedule)
{
	if (schedule->options == NULL)
		return "its command is not a plain call of enqueue to its queue";
	if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(schedule->run_as)) ||
		!rq_acl_allows(&queue->acl, schedule->run_as, RQ_MAY_ENQUEUE))
		return NO_RIGHT;
	return NULL;
}

/*
 * Why a schedule does not fire, or will not; NULL if all is well.  Rights are
 * judged as they are now, since the next tick may be a month away.  "mine" says
 * that this transaction wrote the state, as a test that is to be rolled back does.
 */
const char *
rq_schedule_problem(const RqQueue *queue, const RqScheduleState *state,
					bool mine)
{
	RqSchedule *schedule = rq_schedules_find(state->name);
	const char *problem;
	RqTiming timing;

	if (schedule == NULL || state->paused)
		return NULL;
	if ((problem = rq_schedule_timing(schedule, &timing)) != NULL ||
		(problem = rq_schedule_check_job(queue, schedule)) != NULL)
		return problem;
	if (state->problem != NULL && strcmp(state->problem, NO_RIGHT) != 0)
		return state->problem;
	if (state->next_at == RQ_NEVER && timing.cron.kind != RQ_CRON_AT_START)
		return "no date matches its cron expression";
	if (Max(state->next_at, state->due_at) < rq_now() - RQ_MAX_LATENESS &&
		queue->active && !RecoveryInProgress())
		return psprintf(
			"its tick at %s is overdue; workers are off, or an open transaction holds it",
			timestamptz_to_str(state->next_at));
	if (rq_run_workers && !mine &&
		rq_timing_next(&timing, GetCurrentTimestamp() + RQ_MAX_LATENESS) <=
			state->done_through)
		return psprintf(
			"as_of or a wrong clock has used up its ticks until %s; to start afresh, unschedule it and schedule it again",
			timestamptz_to_str(state->done_through));
	return NULL;
}

void
rq_schedule_log_skipped(const RqQueue *queue, const char *name,
						TimestampTz first, TimestampTz last,
						const char *reason)
{
	char *from = pstrdup(timestamptz_to_str(first));
	char *ticks = first == last ? psprintf("tick at %s", from)
								: psprintf("ticks from %s to %s", from,
										   timestamptz_to_str(last));
	RqEvent event = {.event = "tick_skipped",
					 .message = psprintf("schedule \"%s\" skipped its %s: %s",
										 name, ticks, reason)};

	rq_log_for_queue(queue, &event);
}

/* Give up whatever ticks of a taken state are due by now. */
void
rq_schedule_skip_to(const RqQueue *queue, const RqTiming *timing,
					RqScheduleState *state, TimestampTz now,
					const char *reason)
{
	if (state->next_at <= now)
	{
		RqTickPlan plan =
			rq_timing_plan(timing, RQ_CATCH_UP_LAST, state->next_at, now, now);

		rq_schedule_log_skipped(queue, state->name, state->next_at,
								plan.first_kept, reason);
	}
	state->next_at = rq_timing_next(timing, Max(state->done_through, now));
}

/* Do the two have the same ticks from this one up to now?  This may err to "no". */
static bool
same_ticks(const RqTiming *a, const RqTiming *b, TimestampTz tick,
		   TimestampTz now)
{
	if (a->zone == b->zone && rq_cron_equal(&a->cron, &b->cron))
		return true;
	return rq_timing_next(b, tick - 1) == tick &&
		   rq_timing_next(a, tick) > now && rq_timing_next(b, tick) > now;
}

/*
 * Bring a taken state in line with its schedule, which has been paused, resumed or
 * changed, or with no "old" is new.  Overdue ticks stay due if the new definition
 * has them too.  It does not apply to the past, so otherwise they are skipped.
 */
void
rq_schedule_restart(const RqQueue *queue, const RqSchedule *old,
					const RqSchedule *schedule, RqScheduleState *state)
{
	TimestampTz now = rq_now();
	TimestampTz after = Max(state->done_through, now);
	RqTiming timing;
	RqTiming was;
	bool ticks;

	state->queue_id = schedule->queue_id;
	state->problem = rq_schedule_timing(schedule, &timing);
	ticks = state->problem == NULL && !state->paused;

	if (state->next_at <= now && rq_schedule_timing(old, &was) == NULL)
	{
		if (ticks && same_ticks(&was, &timing, state->next_at, now))
			after = state->next_at - 1;
		else
			rq_schedule_skip_to(queue, &was, state, now,
								state->paused ? "overdue when it was paused"
											  : "overdue when it was changed");
	}

	state->next_at = state->due_at = RQ_NEVER;
	state->at_start = false;
	if (!ticks)
		return;

	if (timing.cron.kind == RQ_CRON_AT_START)
	{
		state->at_start = true;
		state->done_through = Max(state->done_through, now);
	}
	state->next_at = rq_timing_next(&timing, after);

	/* A takeover from pg_cron is finished by whoever first sees it. */
	state->due_at = state->done_through == RQ_ALWAYS ? now : state->next_at;
}

/* Write a new or taken state, and have the keeper come when it is due. */
void
rq_schedule_put(const RqQueue *queue, const RqScheduleState *state)
{
	Assert(state->queue_id == queue->id);

	rq_schedule_states_put(state, 1);
	rq_xact_schedule_maintenance(queue->entry, state->due_at);
}

/* A maintenance task: make due the schedules that tick when the server starts. */
TimestampTz
rq_schedule_note_start(const RqQueue *queue)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_SCHEDULE_STATE_AT_START);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	while (rq_scan_next(&scan))
	{
		RqScheduleState state = rq_schedule_state_read(&scan);

		if (state.done_through < PgStartTime && state.next_at == RQ_NEVER &&
			rq_schedule_state_try_take(&scan))
		{
			state.next_at = state.due_at = PgStartTime;
			rq_schedule_put(queue, &state);
		}
	}
	rq_scan_close(&scan);
	return RQ_NEVER;
}
