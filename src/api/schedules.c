/*
 * schedules.c
 *		Making, steering and watching schedules.
 *
 * A call that changes a schedule locks its queue against being dropped, then its
 * definition, and then takes its state.  Until the caller commits, the schedule
 * does not fire; its ticks are then due, and none is lost but by catch_up.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "api/access.h"
#include "api/options.h"
#include "api/rows.h"
#include "api/stored_options.h"
#include "handler/carry.h"
#include "queue/transition.h"
#include "store/changes.h"

#define PAYLOAD_ARGUMENT 3
#define TIME_ZONE_ARGUMENT (PAYLOAD_ARGUMENT + 1 + RQ_OPTIONS)
#define CATCH_UP_ARGUMENT (TIME_ZONE_ARGUMENT + 1)

#define DEFAULT_PREVIEW 5
#define MAX_PREVIEW 1000000

/* A schedule that the caller has locked, and whose state it has taken. */
typedef struct Held
{
	RqQueue *queue;
	RqSchedule *schedule;
	RqScheduleState state;
} Held;

/* Read these two arguments into *timing, and their usual spelling into *schedule. */
static void
read_timing(FunctionCallInfo fcinfo, int cron, int time_zone, RqTiming *timing,
			RqSchedule *schedule)
{
	text *zone_name = rq_arg_key(fcinfo, time_zone);
	pg_tz *zone = rq_timing_zone(
		zone_name ? rq_tidy_keyword(text_to_cstring(zone_name)) : "UTC");
	const char *hint;

	if (zone == NULL || !rq_timing_zone_is_listed(zone))
		rq_arg_refuse(
			fcinfo, time_zone,
			"Use a name from the view pg_timezone_names, such as 'Europe/Berlin'.");
	schedule->time_zone = pstrdup(pg_get_timezone_name(zone));

	rq_arg_require(fcinfo, cron);
	schedule->cron =
		rq_tidy_keyword(text_to_cstring(rq_arg_key(fcinfo, cron)));
	if ((hint = rq_timing_read(schedule->cron, zone, timing)) != NULL)
		rq_arg_refuse(fcinfo, cron, hint);
}

static RqScheduleState
new_state(const RqSchedule *schedule)
{
	return (RqScheduleState){.name = schedule->name,
							 .queue_id = schedule->queue_id,
							 .next_at = RQ_NEVER,
							 .due_at = RQ_NEVER,
							 .done_through = rq_now()};
}

/* The schedule's queue, if the caller manages it; NULL if it has been dropped. */
static RqQueue *
use_queue_of(const RqSchedule *schedule)
{
	RqQueue *queue = rq_queue_by_id(schedule->queue_id);

	if (queue == NULL)
		return NULL;
	if (!rq_access_has(&queue->acl, RQ_MAY_MANAGE))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for schedule \"%s\"", schedule->name),
			errhint("It belongs to a queue that you do not manage."));

	/* This adds the rule for a handler that runs under as_of. */
	rq_access_check_queue(queue, RQ_MAY_MANAGE);
	return rq_queue_use(queue->id);
}

/* Returns false if there is no such schedule. */
static bool
try_hold(const char *name, Held *held)
{
	for (RqSchedule *seen = rq_schedules_find(name);; seen = held->schedule)
	{
		if (seen == NULL || (held->queue = use_queue_of(seen)) == NULL)
			return false;
		held->schedule = rq_schedules_lock(name);
		if (held->schedule != NULL &&
			held->schedule->queue_id == seen->queue_id)
			break;
	}
	if (!rq_schedule_state_take(name, &held->state))
		held->state = new_state(held->schedule);
	return true;
}

static Held
hold(FunctionCallInfo fcinfo)
{
	Held held;
	char *name;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_name(fcinfo, 0);
	if (!try_hold(name, &held))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("schedule \"%s\" does not exist", name),
			errhint("Names are exact. See the view retry_queue.schedules."));
	return held;
}

static bool
is_same_tenant(const RqSchedule *a, const RqSchedule *b)
{
	char *first = rq_stored_option(a, RQ_OPTION_TENANT);
	char *second = rq_stored_option(b, RQ_OPTION_TENANT);

	return first && second ? strcmp(first, second) == 0 : first == second;
}

/*
 * A deployment that repeats the call has no customer's settings, so those stay.
 * None stays beside one that is given, lest a job run with parts of two customers'.
 * Nor does one that the queue does not carry, since the caller may have another.
 */
static RqSchedule
in_place_of(const RqQueue *queue, const RqSchedule *old,
			const RqSchedule *given)
{
	RqSchedule schedule = *given;

	if (given->settings == NULL && is_same_tenant(old, given))
		schedule.settings = rq_carry_subset(queue, old->settings);
	return schedule;
}

/* Two tenants' schedules of one name are most likely meant to be two. */
static void
check_tenant(const RqSchedule *old, const RqSchedule *given)
{
	if (rq_stored_option(old, RQ_OPTION_TENANT) != NULL &&
		!is_same_tenant(old, given))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("schedule \"%s\" belongs to another tenant", given->name),
			errhint("Put the tenant into the name, or unschedule it first."));
}

/* Returns false if another transaction has got in between; then try again. */
static bool
define(const RqQueue *queue, const RqSchedule *given)
{
	RqSchedule *old = rq_schedules_find(given->name);
	RqSchedule schedule = old ? in_place_of(queue, old, given) : *given;
	Held held = {.state = new_state(given)};

	/* Deployments repeat the call, so that takes no lock and writes nothing. */
	if (old != NULL && rq_schedules_equal(old, &schedule))
		return true;

	/* A partial restore can leave a schedule without its queue. */
	if (old != NULL && rq_queue_by_id(old->queue_id) == NULL)
		rq_schedules_remove_of_queue(old->queue_id);

	if (try_hold(given->name, &held))
	{
		check_tenant(held.schedule, given);
		schedule = in_place_of(queue, held.schedule, given);
		rq_schedules_replace(&schedule);
	}
	else
	{
		schedule = *given;
		if (!rq_schedules_add(&schedule))
			return false;
	}

	rq_schedule_restart(queue, held.schedule, &schedule, &held.state);
	rq_schedule_put(queue, &held.state);
	return true;
}

RQ_SQL_FUNCTION(schedule)
{
	RqSchedule schedule = {.run_as = GetUserId()};
	RqTiming timing;
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	schedule.name = rq_arg_new_name(fcinfo, 0);
	read_timing(fcinfo, 1, TIME_ZONE_ARGUMENT, &timing, &schedule);
	queue = rq_access_queue(rq_arg_name(fcinfo, 2), RQ_MAY_MANAGE);
	rq_access_check_queue(queue, RQ_MAY_ENQUEUE);
	schedule.queue_id = queue->id;
	schedule.options = rq_stored_options_make(fcinfo, PAYLOAD_ARGUMENT);
	schedule.payload = rq_arg_payload(fcinfo, PAYLOAD_ARGUMENT);
	schedule.settings = rq_carry_capture(queue);
	schedule.catch_up =
		rq_arg_keyword(fcinfo, CATCH_UP_ARGUMENT, rq_catch_up_names,
					   RQ_CATCH_UPS, RQ_CATCH_UP_LAST);

	while (!define(queue, &schedule))
		CHECK_FOR_INTERRUPTS();

	if (timing.cron.has_long_step)
		ereport(
			WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"a step in \"%s\" is longer than its field, and allows only the first value",
				schedule.cron),
			errhint(
				"For a fixed period, give an interval such as '90 minutes'."));

	/* Some people write the 30th of February for "only when I say so". */
	if (timing.cron.kind != RQ_CRON_AT_START &&
		rq_timing_next(&timing, rq_now()) == RQ_NEVER)
		ereport(
			WARNING, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("schedule \"%s\" will never tick: no date matches \"%s\"",
				   schedule.name, schedule.cron),
			errhint("To hold a schedule, use pause_schedule."));
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(unschedule)
{
	Held held;

	rq_access_begin_writing(fcinfo);
	if (!try_hold(rq_arg_name(fcinfo, 0), &held))
		PG_RETURN_BOOL(false);
	rq_schedules_remove(held.schedule->name);
	PG_RETURN_BOOL(true);
}

static void
log_action(const Held *held, const char *event, const char *reason)
{
	rq_log_action(held->queue, NULL, event, reason,
				  psprintf("schedule \"%s\"", held->schedule->name));
	rq_changes_add(
		&(RqChange){.event = event,
					.object_id = held->queue->id,
					.schedule = cstring_to_text(held->schedule->name),
					.reason = reason});
}

static Datum
set_paused(FunctionCallInfo fcinfo, bool paused)
{
	Held held = hold(fcinfo);

	if (held.state.paused != paused)
	{
		held.state.paused = paused;
		rq_schedule_restart(held.queue, held.schedule, held.schedule,
							&held.state);
		log_action(&held, paused ? "schedule_paused" : "schedule_resumed",
				   rq_arg_string(fcinfo, 1));
	}
	rq_schedule_put(held.queue, &held.state);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(pause_schedule)
{
	return set_paused(fcinfo, true);
}

RQ_SQL_FUNCTION(resume_schedule)
{
	return set_paused(fcinfo, false);
}

RQ_SQL_FUNCTION(run_schedule)
{
	Held held = hold(fcinfo);

	rq_fire_by_hand(held.queue, held.schedule, &held.state);
	rq_schedule_put(held.queue, &held.state);
	log_action(&held, "schedule_run", NULL);
	PG_RETURN_INT64(held.state.last_job_id);
}

RQ_SQL_FUNCTION(next_ticks)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	TimestampTz tick =
		rq_arg_time(fcinfo, 2, GetCurrentTransactionStartTimestamp());
	int left = rq_arg_int(fcinfo, 3, DEFAULT_PREVIEW, 0, MAX_PREVIEW);
	RqSchedule unused;
	RqTiming timing;

	read_timing(fcinfo, 0, 1, &timing, &unused);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	while (left-- > 0 && (tick = rq_timing_next(&timing, tick)) != RQ_NEVER)
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(set->setResult, set->setDesc,
							 &(Datum){TimestampTzGetDatum(tick)},
							 &(bool){false});
	}
	PG_RETURN_NULL();
}

RQ_SQL_FUNCTION(schedule_problems)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue schedule", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old;
	RqScan scan;

	rq_catalog_enter();
	rq_result_set_begin(fcinfo);
	rq_scan_open_visible(&scan, RQ_SCHEDULE_STATE_BY_NAME, NULL);
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		RqScheduleState state = rq_schedule_state_read(&scan);
		RqQueue *queue = rq_queue_by_id(state.queue_id);
		const char *problem =
			queue != NULL && rq_access_watches(queue)
				? rq_schedule_problem(queue, &state, scan.mine)
				: NULL;

		if (problem != NULL)
		{
			RqResultRow row = {0};

			rq_add_string(&row, state.name);
			rq_add_string(&row, problem);
			rq_result_set_add(fcinfo, &row);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(scratch);
	PG_RETURN_NULL();
}
