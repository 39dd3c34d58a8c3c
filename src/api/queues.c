/*
 * queues.c
 *		Making, changing, pausing and dropping queues.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/queue_options.h"
#include "handler/run.h"
#include "queue/json.h"
#include "queue/leave.h"
#include "queue/outage.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "queue/resync.h"
#include "shared/pool.h"
#include "shared/queue_locks.h"
#include "shared/xact_state.h"
#include "store/changes.h"
#include "store/define.h"
#include "store/listing.h"
#include "store/schedules.h"

/* The caller's queue, as it is once nobody else is changing it. */
static RqQueue *
lock_own_queue(const char *name)
{
	rq_define_lock_queue(rq_access_queue(name, RQ_MAY_OWN)->id);
	rq_catalog_config_changed();
	return rq_access_queue(name, RQ_MAY_OWN);
}

/* Taking a queue over, with its jobs and grants, must not happen by default. */
static void
replace_queue(FunctionCallInfo fcinfo, const RqQueue *queue)
{
	if (PG_ARGISNULL(RQ_QUEUE_OWNER_ARGUMENT) &&
		queue->acl.owner != GetUserId())
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("queue \"%s\" belongs to another role", queue->name),
			errhint("Pass owner, to keep that role or to name a new one."));
	rq_queue_options_apply(fcinfo, queue, true);
}

RQ_SQL_FUNCTION(create_queue)
{
	char *name;
	int32 id;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_new_name(fcinfo, 0);
	id = rq_define_queue(name, rq_queue_options_owner(fcinfo));

	if (id != 0)
	{
		rq_entry_set_empty(rq_queue_attach(id));
		rq_queue_options_apply(fcinfo, rq_queue_by_id(id), true);
		rq_changes_add_new_queue(id);
	}
	else if (rq_arg_bool(fcinfo, RQ_QUEUE_MODE_ARGUMENT, false))
		replace_queue(fcinfo, lock_own_queue(name));
	else
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("queue \"%s\" already exists", name),
			errhint("Pass or_replace => true to make it match this call."));
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(alter_queue)
{
	rq_access_begin_writing(fcinfo);
	rq_queue_options_apply(fcinfo, lock_own_queue(rq_arg_name(fcinfo, 0)),
						   false);
	PG_RETURN_VOID();
}

static void
check_unneeded(const RqQueue *queue)
{
	Snapshot snapshot = RegisterSnapshot(rq_fresh_snapshot());
	RqListing *listing =
		rq_listing_begin(snapshot, RQ_ANY_STATUS & ~RQ_ANY_OUTCOME);
	RqListed *listed;

	rq_listing_by_queue(listing, queue, NULL);
	if ((listed = rq_listing_next(listing)) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("queue \"%s\" has unfinished or dead jobs", queue->name),
			errdetail("Job " INT64_FORMAT " is %s.", listed->job->form->id,
					  rq_status_names[listed->status]),
			errhint("Let them finish, purge them, or pass force => true."));
	rq_listing_end(listing);
	UnregisterSnapshot(snapshot);

	if (rq_define_is_on_dead(queue->id))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("queue \"%s\" is the on_dead queue of another",
					   queue->name),
				errhint("Reset that queue's on_dead, or pass force => true."));
}

/*
 * Have workers undo the queue's running jobs, and start no more for long enough
 * that our wait for the queue's lock comes first.
 */
static void
send_workers_away(const RqQueue *queue)
{
	rq_limits_throttle(rq_queue_attach(queue->id), RQ_SECOND);
	rq_pool_preempt(MyDatabaseId, queue->id, false);
}

RQ_SQL_FUNCTION(drop_queue)
{
	bool force = rq_arg_bool(fcinfo, 1, false);
	RqQueue *queue;
	char *name;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_name(fcinfo, 0);

	do
	{
		if (rq_arg_bool(fcinfo, 2, false) && rq_queue_by_name(name) == NULL)
			PG_RETURN_VOID();
		queue = rq_access_find_queue(name);
		rq_access_check_queue(queue, RQ_MAY_OWN);
		if (rq_run_is_under_way(queue->id))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot drop queue \"%s\" from its own handler", name),
				errhint("Drop it from a job of another queue."));

		if (force)
			send_workers_away(queue);
		else
			check_unneeded(queue);
		rq_queue_lock_to_drop(queue->id);
	} while ((queue = rq_queue_use(queue->id)) == NULL);

	rq_access_check_queue(queue, RQ_MAY_OWN);
	if (!force)
		check_unneeded(queue);
	rq_schedules_remove_of_queue(queue->id);
	rq_leave_with_queue(queue);
	rq_define_drop_queue(queue->id);
	rq_xact_changes(queue->entry)->dropped = true;
	PG_RETURN_VOID();
}

static TimestampTz
paused_until(const RqQueue *queue, const text *tenant)
{
	RqTenantRules rules = {.paused_until = queue->paused_until};

	if (tenant != NULL)
		rq_tenant_rules(queue, rq_tenant_named(tenant), &rules);
	return rules.paused_until > rq_now() ? rules.paused_until : RQ_ALWAYS;
}

/* A consumer's pause is an answer to a busy service, and no change that someone made. */
static void
log_pause(const RqQueue *queue, const text *tenant, TimestampTz was,
		  TimestampTz until, const char *reason)
{
	char *event = psprintf("%s_%s", tenant ? "tenant" : "queue",
						   until == RQ_ALWAYS ? "resumed" : "paused");

	rq_log_for_queue(
		queue, &(RqEvent){.event = event,
						  .message = reason,
						  .detail = TIMESTAMP_NOT_FINITE(until)
										? NULL
										: psprintf("until %s",
												   timestamptz_to_str(until)),
						  .actor = GetUserNameFromId(GetUserId(), true),
						  .tenant = tenant});
	if (rq_access_has(&queue->acl, RQ_MAY_MANAGE))
		rq_changes_add(&(RqChange){.event = event,
								   .object_id = queue->id,
								   .tenant = tenant,
								   .old_value = rq_json_pause(was),
								   .new_value = rq_json_pause(until),
								   .reason = reason});
}

/* Pause the tenant, or with NULL the queue.  RQ_ALWAYS resumes it. */
static void
set_pause(const RqQueue *queue, const text *tenant, TimestampTz until,
		  const char *reason)
{
	bool only_extend = !rq_access_has(&queue->acl, RQ_MAY_MANAGE);
	TimestampTz was = paused_until(queue, tenant);
	const char *kept_reason = until == RQ_ALWAYS ? NULL : reason;

	if (tenant != NULL)
		rq_tenant_pause(queue, tenant, until, kept_reason, only_extend);
	else
		rq_define_pause(queue->id, until, kept_reason, only_extend);
	if (until != RQ_ALWAYS || was != RQ_ALWAYS)
		log_pause(queue, tenant, was, until, reason);
}

RQ_SQL_FUNCTION(pause_queue)
{
	TimestampTz until;
	RqQueue *queue;
	text *tenant;

	rq_access_begin_writing(fcinfo);
	until = PG_ARGISNULL(1) ? RQ_NEVER : PG_GETARG_TIMESTAMPTZ(1);
	if (until < GetCurrentTransactionStartTimestamp())
		rq_arg_refuse(fcinfo, 1, "Use a time in the future, or resume_queue.");

	queue = rq_access_queue(
		rq_arg_name(fcinfo, 0),
		until == RQ_NEVER ? RQ_MAY_MANAGE : RQ_MAY_MANAGE | RQ_MAY_CONSUME);
	tenant = rq_arg_key(fcinfo, 3);
	set_pause(queue, tenant, until, rq_arg_string(fcinfo, 2));
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(resume_queue)
{
	RqQueue *queue;
	text *tenant;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_MANAGE);
	tenant = rq_arg_key(fcinfo, 2);
	set_pause(queue, tenant, RQ_ALWAYS, rq_arg_string(fcinfo, 1));
	rq_outage_end(queue, tenant);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(activate)
{
	int count;

	rq_access_begin_writing(fcinfo);
	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to activate restored queues"),
				errhint("Ask whoever restored the database."));

	rq_schedules_convert();
	count = rq_define_activate();
	rq_resync_invalidate(0);
	rq_xact_at_commit(rq_resync_invalidate, 0);
	PG_RETURN_INT32(count);
}
