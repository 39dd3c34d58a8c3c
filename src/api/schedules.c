/*
 * schedules.c
 *		Recurring jobs.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "api/access.h"
#include "api/options.h"
#include "store/schedules.h"

#define QUEUE_ARGUMENT 2
#define PAYLOAD_ARGUMENT 3

/* The call of enqueue with the arguments that were given to schedule. */
static char *
enqueue_command(FunctionCallInfo fcinfo)
{
	StringInfoData command;

	initStringInfo(&command);
	appendStringInfo(
		&command, "SELECT retry_queue.enqueue(%s",
		quote_literal_cstr(rq_arg_string(fcinfo, QUEUE_ARGUMENT)));
	for (int n = PAYLOAD_ARGUMENT; n < PG_NARGS(); n++)
		if (!PG_ARGISNULL(n))
			appendStringInfo(&command, ", %s => %s", rq_arg_label(fcinfo, n),
							 quote_literal_cstr(rq_arg_text_form(fcinfo, n)));
	appendStringInfoChar(&command, ')');
	return command.data;
}

static void
report_no_cron(const char *name, const char *cron, const char *command)
{
	const char *here = get_database_name(MyDatabaseId);
	const char *home = GetConfigOption("cron.database_name", true, false);
	char *statement =
		psprintf("SELECT cron.schedule_in_database(%s, %s, %s, %s);",
				 quote_literal_cstr(name), quote_literal_cstr(cron),
				 quote_literal_cstr(command), quote_literal_cstr(here));

	if (home != NULL && strcmp(home, here) != 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pg_cron lives in database \"%s\", not in this one", home),
			errhint("Run this there: %s", statement));
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("recurring jobs need the extension pg_cron"),
		errhint(
			"Add pg_cron to shared_preload_libraries, set cron.database_name to this database, and run CREATE EXTENSION pg_cron; or run this wherever pg_cron is: %s",
			statement));
}

/* Returns false if there is no such schedule. */
static bool
remove_schedule(const char *name)
{
	RqQueue *queue = rq_queue_by_id(rq_schedules_queue_of(name));

	if (queue == NULL)
		return false;
	if (!rq_access_has(&queue->acl, RQ_MAY_MANAGE))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for schedule \"%s\"", name),
				errhint("It belongs to a queue that you do not manage."));
	rq_schedules_remove(name);
	return true;
}

RQ_SQL_FUNCTION(schedule)
{
	static const RqOption instants[] = {RQ_OPTION_RUN_AT,
										RQ_OPTION_EXPIRES_AT};
	ErrorContextCallback hint;
	RqProducer producer;
	RqJobSpec spec;
	RqQueue *queue;
	char *name;
	char *cron;

	rq_access_begin_writing(fcinfo);
	name = rq_arg_new_name(fcinfo, 0);
	rq_arg_require(fcinfo, 1);
	cron = rq_tidy_keyword(text_to_cstring(rq_arg_key(fcinfo, 1)));
	queue =
		rq_access_queue(rq_arg_name(fcinfo, QUEUE_ARGUMENT), RQ_MAY_MANAGE);
	rq_access_check_queue(queue, RQ_MAY_ENQUEUE);

	/* Refuse now what enqueue would refuse at each tick. */
	rq_options_read(fcinfo, PAYLOAD_ARGUMENT, &producer, &spec);
	for (size_t i = 0; i < lengthof(instants); i++)
		if (!PG_ARGISNULL(RQ_OPTION_ARGUMENT(instants[i])))
			rq_arg_refuse(
				fcinfo, RQ_OPTION_ARGUMENT(instants[i]),
				"One instant cannot hold for every run of a schedule.");

	if (!rq_schedules_have_cron())
		report_no_cron(name, cron, enqueue_command(fcinfo));
	remove_schedule(name);
	rq_hint_begin(
		&hint,
		"Give five fields: minute, hour, day of month, month and day of week, as in '*/5 * * * *'.");
	rq_schedules_add(name, queue->id, cron, enqueue_command(fcinfo));
	rq_hint_end(&hint);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(unschedule)
{
	rq_access_begin_writing(fcinfo);
	PG_RETURN_BOOL(remove_schedule(rq_arg_name(fcinfo, 0)));
}
