/*
 * firing.c
 *		Making jobs of schedules' ticks.
 *
 * This is a maintenance task of each queue.  It takes the states that are due,
 * enqueues their jobs and puts the states back with their next ticks, all in one
 * transaction.  So a tick makes its job exactly once, whoever fires it and
 * whatever crashes.  A state that another transaction holds is left for later.
 *
 * A job is made from stored values, with the identity and the rights of the
 * schedule's role.  No SQL runs, and nothing waits for another transaction.
 *
 * A tick that cannot make its job stays due and is tried again, so catch_up
 * decides about it just as about one that fell in downtime.  Failures are rare
 * and subtransaction ids are dear, so many schedules are fired in one
 * subtransaction, and only if that fails, again with one for each tick.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "handler/subxact.h"
#include "queue/firing.h"
#include "queue/transition.h"
#include "shared/xact_state.h"

/* One call takes at most so many states, and stops after about so many ticks. */
#define MAX_AT_ONCE 1000

/* How soon to look again at a held state, since an abort sets no timer. */
#define RETRY_WHEN_HELD (250 * RQ_MILLISECOND)

RqScheduleReader rq_schedule_reader;

typedef struct Batch
{
	const RqQueue *queue;
	TimestampTz now;
	int count;
	RqScheduleState *taken;
	RqScheduleState *fired; /* the same, as firing has left them */

	bool isolates_ticks; /* each in a subtransaction */
	int ticks;
	RqProducer producer;
	MemoryContext context; /* outlasts the producer's steps */
} Batch;

typedef struct Tick
{
	const RqQueue *queue;
	const RqSchedule *schedule;
	TimestampTz at;
	TimestampTz now;
	bool by_hand;

	int64 job_id;
	bool skipped; /* that job held the unique key already */
} Tick;

/* Read the job as of its tick, so that run_at and any delay count from there. */
static RqIfExists
read_job(const Tick *tick, RqJobSpec *spec)
{
	RqClock outer = rq_clock;
	volatile RqIfExists if_exists = RQ_IF_EXISTS_KEEP;

	PG_TRY();
	{
		rq_clock.as_of = tick->at;
		if_exists = rq_schedule_reader(tick->schedule, spec);
	}
	PG_FINALLY();
	{
		rq_clock = outer;
	}
	PG_END_TRY();
	return if_exists;
}

/* An error restores the user along with the (sub)transaction. */
static void
enqueue_tick(Tick *tick, RqProducer *producer)
{
	RqJobSpec spec;
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(tick->schedule->run_as,
						   security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);

	producer->if_exists = read_job(tick, &spec);
	spec.form.enqueued_at = tick->at;
	spec.form.flags |= RQ_JOB_FOR_TICK;
	if (producer->if_exists == RQ_IF_EXISTS_ERROR && !tick->by_hand)
		producer->if_exists = RQ_IF_EXISTS_KEEP;
	producer->now = tick->now;
	producer->keeps_run_at = true;
	producer->never_waits = !tick->by_hand;
	tick->job_id = rq_enqueue(producer, tick->queue, &spec);
	tick->skipped =
		producer->added == NULL && producer->if_exists == RQ_IF_EXISTS_KEEP;

	SetUserIdAndSecContext(user, security);
}

static void
enqueue_tick_alone(void *tick)
{
	RqProducer producer;

	rq_producer_begin(&producer);
	enqueue_tick(tick, &producer);
	rq_producer_end(&producer);
}

/* Returns the problem if the tick has to be tried again, or NULL. */
static const char *
fire_tick(Batch *batch, const RqSchedule *schedule, RqScheduleState *state,
		  TimestampTz at)
{
	Tick tick = {batch->queue, schedule, at, batch->now};
	const char *problem = rq_schedule_check_job(batch->queue, schedule);
	ErrorData *error;

	batch->ticks++;
	if (problem != NULL)
		return problem;
	if (!batch->isolates_ticks)
		enqueue_tick(&tick, &batch->producer);
	else if ((error = rq_subxact_try(enqueue_tick_alone, &tick)) != NULL)
		return MemoryContextStrdup(batch->context, error->message);

	state->problem = NULL;
	if (tick.skipped)
		rq_schedule_log_skipped(batch->queue, state->name, at, at,
								psprintf("job " INT64_FORMAT
										 " holds its unique_key",
										 tick.job_id));
	else
	{
		state->last_at = at;
		state->last_job_id = tick.job_id;
	}
	return NULL;
}

static void
pass_tick(RqScheduleState *state, const RqTiming *timing, TimestampTz tick)
{
	state->done_through = Max(state->done_through, tick);
	state->next_at = rq_timing_next(timing, tick);
}

/* Deal with the ticks up to now.  Returns the problem if one is left, or NULL. */
static const char *
fire_ticks(Batch *batch, const RqSchedule *schedule, const RqTiming *timing,
		   RqScheduleState *state)
{
	TimestampTz now = batch->now;
	TimestampTz first_due = state->next_at;
	TimestampTz started = PgStartTime <= now ? PgStartTime : RQ_ALWAYS;
	RqTickPlan plan = rq_timing_plan(timing, schedule->catch_up, first_due,
									 Max(now - RQ_MAX_LATENESS, started), now);
	const char *problem = NULL;

	if (plan.first_kept == RQ_NEVER)
		pass_tick(state, timing, plan.last_skipped);
	for (TimestampTz at = plan.first_kept; at <= now; at = state->next_at)
	{
		if ((problem = fire_tick(batch, schedule, state, at)) != NULL)
			break;
		pass_tick(state, timing, at);
	}

	/* Until we get past them they stay due, so a long failure is logged once. */
	if (plan.last_skipped < state->next_at)
		rq_schedule_log_skipped(
			batch->queue, state->name, first_due, plan.last_skipped,
			psprintf("missed, and catch_up is '%s'",
					 rq_catch_up_names[schedule->catch_up]));
	return problem;
}

/*
 * pg_cron may have fired a schedule that we have taken over, until that committed.
 * We can see it, so that is past: only the ticks from now on are surely ours.
 */
static void
finish_takeover(const RqQueue *queue, const RqTiming *timing,
				RqScheduleState *state)
{
	TimestampTz now = GetCurrentTimestamp();

	rq_schedule_skip_to(queue, timing, state, now,
						"it had yet to be taken over from pg_cron");
	state->done_through = now;
	state->at_start = timing->cron.kind == RQ_CRON_AT_START;
}

/* The longer a tick has failed, the less likely it is to succeed soon. */
static TimestampTz
due_time(TimestampTz tick, TimestampTz now)
{
	if (tick > now)
		return tick;
	return now + Min(Max(now - tick, RQ_SECOND) / 4, RQ_MAX_LATENESS);
}

static void
fire_schedule(Batch *batch, RqScheduleState *state)
{
	RqSchedule *schedule = rq_schedules_find(state->name);
	RqTiming timing;
	const char *problem = schedule != NULL
							  ? rq_schedule_timing(schedule, &timing)
							  : "its definition is missing";

	if (problem == NULL && state->done_through == RQ_ALWAYS)
		finish_takeover(batch->queue, &timing, state);
	if (problem == NULL && state->next_at <= batch->now)
		problem = fire_ticks(batch, schedule, &timing, state);

	state->due_at = due_time(state->next_at, batch->now);
	if (problem == NULL)
		return;
	if (state->problem == NULL || strcmp(state->problem, problem) != 0)
		rq_log_for_queue(
			batch->queue,
			&(RqEvent){.event = "tick_failed",
					   .message = psprintf("schedule \"%s\" cannot fire: %s",
										   state->name, problem)});
	state->problem = problem;
}

/* This may be undone and called again. */
static void
fire_batch(void *arg)
{
	Batch *batch = arg;

	memcpy(batch->fired, batch->taken, batch->count * sizeof(RqScheduleState));
	batch->ticks = 0;
	rq_producer_begin(&batch->producer);
	for (int i = 0; i < batch->count && batch->ticks < MAX_AT_ONCE; i++)
	{
		rq_producer_step(&batch->producer);
		fire_schedule(batch, &batch->fired[i]);
	}
	rq_producer_end(&batch->producer);
}

/* Returns when the first of the states that were not taken is due. */
static TimestampTz
take_due(Batch *batch)
{
	TimestampTz next = RQ_NEVER;
	RqScan scan;

	rq_scan_open(&scan, RQ_SCHEDULE_STATE_BY_TIME);
	rq_scan_from_floor(&scan, batch->queue->id, NULL);
	while (rq_scan_next(&scan))
	{
		RqScheduleState state = rq_schedule_state_read(&scan);

		if (state.due_at > batch->now || batch->count == MAX_AT_ONCE)
		{
			next = Min(next, state.due_at);
			break;
		}
		if (batch->taken == NULL)
			batch->taken = palloc(MAX_AT_ONCE * sizeof(RqScheduleState));
		if (rq_schedule_state_try_take(&scan))
			batch->taken[batch->count++] = state;
		else
			next = batch->now + RETRY_WHEN_HELD;
	}
	rq_scan_close(&scan);
	return next;
}

/* Fire the queue's due schedules.  Returns when to do so again. */
TimestampTz
rq_fire_due(const RqQueue *queue)
{
	Batch batch;
	TimestampTz next;

	if (!queue->active ||
		rq_key_floor(RQ_SCHEDULE_STATE_BY_TIME, queue->id, NULL) == RQ_NEVER)
		return RQ_NEVER;

	/* Going by the horizon lets a dispatch run the jobs that it makes. */
	batch = (Batch){queue, Min(rq_clock.horizon, rq_now()),
					.context = CurrentMemoryContext};
	next = take_due(&batch);
	if (batch.count == 0)
		return next;

	batch.fired = palloc(batch.count * sizeof(RqScheduleState));
	if (rq_subxact_try(fire_batch, &batch) != NULL)
	{
		batch.isolates_ticks = true;
		fire_batch(&batch);
	}
	rq_schedule_states_put(batch.fired, batch.count);

	/* The keeper need not be the caller, and may never see these rows otherwise. */
	for (int i = 0; i < batch.count; i++)
		next = Min(next, batch.fired[i].due_at);
	rq_xact_schedule_maintenance(queue->entry, next);
	return next <= batch.now ? RQ_ALWAYS : next;
}

/* Enqueue the job of a taken state as though a tick fell now, or else fail. */
void
rq_fire_by_hand(const RqQueue *queue, const RqSchedule *schedule,
				RqScheduleState *state)
{
	TimestampTz now = rq_now();
	Tick tick = {queue, schedule, now, now, .by_hand = true};
	const char *problem = rq_schedule_check_job(queue, schedule);

	if (problem != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("schedule \"%s\" cannot fire: %s", schedule->name, problem),
			errhint("Make it again with retry_queue.schedule."));
	enqueue_tick_alone(&tick);
	state->problem = NULL;
	state->last_at = tick.at;
	state->last_job_id = tick.job_id;
}
