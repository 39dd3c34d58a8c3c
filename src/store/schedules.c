/*
 * schedules.c
 *		Recurring jobs, kept both here and in pg_cron.
 *
 * pg_cron runs each one's command as the role that made the schedule.  That
 * role needs no rights in pg_cron: all the command does is enqueue.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"

#include "store/ids.h"
#include "store/schedules.h"
#include "store/sql.h"

#define PREFIX "retry_queue:"

/*
 * Some versions of pg_cron cut names at 63 bytes, so a long one is hashed, and
 * led by a space, which no name is.
 */
static char *
cron_name(const char *name)
{
	return linitial(
		RQ_SQL("SELECT CASE WHEN octet_length($1) < 52 THEN '" PREFIX "' || $1"
			   " ELSE '" PREFIX
			   " ' || left(encode(sha256(textsend($1)), 'hex'), 40) END",
			   RQ_TEXT(name)));
}

bool
rq_schedules_have_cron(void)
{
	return OidIsValid(get_extension_oid("pg_cron", true));
}

/* The id of a schedule's queue, or 0 if there is no such schedule. */
int32
rq_schedules_queue_of(const char *name)
{
	List *rows = RQ_SQL("SELECT queue_id FROM retry_queue.schedule"
						" WHERE name = $1 FOR UPDATE",
						RQ_TEXT(name));

	return rows != NIL ? pg_strtoint32(linitial(rows)) : 0;
}

/*
 * cron.schedule_in_database would call nextval, and so change the caller's
 * lastval().  Instead we insert its row, and have cron.alter_job make the same
 * checks of the schedule, the role and the database.
 */
static void
add_to_cron(const char *name, const char *cron, const char *command)
{
	const char *role = GetUserNameFromId(GetUserId(), false);
	RqParameter id = {INT8OID, Int64GetDatum(rq_ids_next_cron_job())};

	RQ_SQL("DELETE FROM cron.job WHERE jobname = $1 AND username = $2",
		   RQ_TEXT(name), RQ_TEXT(role));
	RQ_SQL("INSERT INTO cron.job"
		   " (jobid, jobname, schedule, command, username, nodename, nodeport)"
		   " VALUES ($1, $2, $3, $4, $5, current_setting('cron.host'),"
		   "         current_setting('port')::int)",
		   id, RQ_TEXT(name), RQ_TEXT(cron), RQ_TEXT(command), RQ_TEXT(role));
	RQ_SQL("SELECT cron.alter_job($1, schedule => $2,"
		   " database => current_database(), username => $3)",
		   id, RQ_TEXT(cron), RQ_TEXT(role));
}

void
rq_schedules_add(const char *name, int32 queue_id, const char *cron,
				 const char *command)
{
	RQ_SQL("INSERT INTO retry_queue.schedule VALUES ($1, $2, $3, $4, $5)",
		   RQ_TEXT(name), RQ_INT(queue_id), RQ_TEXT(cron), RQ_TEXT(command),
		   RQ_OID(GetUserId()));
	add_to_cron(cron_name(name), cron, command);
}

void
rq_schedules_remove(const char *name)
{
	RQ_SQL("DELETE FROM retry_queue.schedule WHERE name = $1", RQ_TEXT(name));
	if (rq_schedules_have_cron())
		RQ_SQL("SELECT cron.unschedule(jobid) FROM cron.job"
			   " WHERE jobname = $1 AND database = current_database()",
			   RQ_TEXT(cron_name(name)));
}

void
rq_schedules_remove_of_queue(int32 queue_id)
{
	ListCell *cell;

	foreach (cell, RQ_SQL("SELECT name FROM retry_queue.schedule"
						  " WHERE queue_id = $1",
						  RQ_INT(queue_id)))
		rq_schedules_remove(lfirst(cell));
}

/* Have the schedules that run as one role run as another. */
void
rq_schedules_reassign(Oid role, Oid heir)
{
	List *names = RQ_SQL("UPDATE retry_queue.schedule SET run_as = $2"
						 " WHERE run_as = $1 RETURNING name",
						 RQ_OID(role), RQ_OID(heir));
	ListCell *cell;

	foreach (cell, rq_schedules_have_cron() ? names : NIL)
		RQ_SQL("UPDATE cron.job SET username = $2"
			   " WHERE jobname = $1 AND database = current_database()",
			   RQ_TEXT(cron_name(lfirst(cell))),
			   RQ_TEXT(GetUserNameFromId(heir, false)));
}

/* The current user is dropping the extension, whose own tables are gone. */
void
rq_schedules_remove_all_from_cron(void *unused)
{
	if (rq_schedules_have_cron())
		rq_sql_run_as(
			GetUserId(),
			"DELETE FROM cron.job WHERE database = current_database()"
			" AND starts_with(jobname, '" PREFIX "')",
			0, NULL);
}
