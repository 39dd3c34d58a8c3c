/*
 * schedules.c
 *		The definitions of schedules.
 *
 * Like queues they are read as of now, and written in SQL.  Whoever changes a
 * schedule locks its row here before taking its state (see schedule_state.c).
 * Firing it takes only the state.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "store/layout.h"
#include "store/scan.h"
#include "store/schedules.h"
#include "store/sql.h"

static Jsonb *
copy_json(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum)
			   ? NULL
			   : DatumGetJsonbPCopy(RQ_COLUMN(*row, attnum));
}

static char *
copy_string(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum)
			   ? pstrdup("")
			   : TextDatumGetCString(RQ_COLUMN(*row, attnum));
}

static RqSchedule *
read_schedule(HeapTuple tuple)
{
	RqSchedule *schedule = palloc0(sizeof(RqSchedule));
	char *catch_up;
	RqRow row;

	heap_deform_tuple(tuple, rq_table_desc(RQ_TABLE_SCHEDULE), row.values,
					  row.nulls);
	schedule->name = copy_string(&row, Anum_schedule_name);
	schedule->queue_id = DatumGetInt32(RQ_COLUMN(row, Anum_schedule_queue_id));
	schedule->cron = copy_string(&row, Anum_schedule_cron);
	schedule->time_zone = copy_string(&row, Anum_schedule_time_zone);
	schedule->run_as = DatumGetObjectId(RQ_COLUMN(row, Anum_schedule_run_as));
	schedule->payload = copy_json(&row, Anum_schedule_payload);
	schedule->options = copy_json(&row, Anum_schedule_options);
	schedule->settings = copy_json(&row, Anum_schedule_settings);

	catch_up = copy_string(&row, Anum_schedule_catch_up);
	for (RqCatchUp i = 0; i < RQ_CATCH_UPS; i++)
		if (strcmp(catch_up, rq_catch_up_names[i]) == 0)
			schedule->catch_up = i;
	return schedule;
}

/* Returns NULL if there is no such schedule. */
RqSchedule *
rq_schedules_find(const char *name)
{
	RqSchedule *schedule = NULL;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_SCHEDULE_BY_NAME, NULL);
	rq_scan_equal(&scan, 1, CStringGetTextDatum(name));
	if (rq_scan_next(&scan))
		schedule = read_schedule(scan.tuple);
	rq_scan_close(&scan);
	return schedule;
}

/* The same, but wait for others who are changing it, and keep them waiting. */
RqSchedule *
rq_schedules_lock(const char *name)
{
	if (RQ_SQL("SELECT 1 FROM retry_queue.schedule WHERE name = $1 FOR UPDATE",
			   RQ_TEXT(name)) == NIL)
		return NULL;
	return rq_schedules_find(name);
}

/* Unlike jsonb's own equality, this tells 1.0 from 1.00. */
static bool
same_json(const Jsonb *a, const Jsonb *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

bool
rq_schedules_equal(const RqSchedule *a, const RqSchedule *b)
{
	return strcmp(a->name, b->name) == 0 && a->queue_id == b->queue_id &&
		   strcmp(a->cron, b->cron) == 0 &&
		   strcmp(a->time_zone, b->time_zone) == 0 &&
		   a->catch_up == b->catch_up && a->run_as == b->run_as &&
		   same_json(a->payload, b->payload) &&
		   same_json(a->options, b->options) &&
		   same_json(a->settings, b->settings);
}

#define COLUMNS                                                               \
	"(name, queue_id, cron, time_zone, catch_up, run_as, payload, options, settings, command)"
#define VALUES "($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL)"

static RqParameter
json_parameter(const Jsonb *value)
{
	return (RqParameter){JSONBOID, PointerGetDatum(value), value == NULL};
}

static List *
write_schedule(const char *query, const RqSchedule *schedule)
{
	return RQ_SQL(query, RQ_TEXT(schedule->name), RQ_INT(schedule->queue_id),
				  RQ_TEXT(schedule->cron), RQ_TEXT(schedule->time_zone),
				  RQ_TEXT(rq_catch_up_names[schedule->catch_up]),
				  RQ_OID(schedule->run_as), json_parameter(schedule->payload),
				  json_parameter(schedule->options),
				  json_parameter(schedule->settings));
}

/* Returns false if the name is taken, perhaps by a transaction that we waited for. */
bool
rq_schedules_add(const RqSchedule *schedule)
{
	return write_schedule("INSERT INTO retry_queue.schedule " COLUMNS
						  " VALUES " VALUES
						  " ON CONFLICT (name) DO NOTHING RETURNING 1",
						  schedule) != NIL;
}

/* The caller of this and the next has locked the schedule. */
void
rq_schedules_replace(const RqSchedule *schedule)
{
	write_schedule("UPDATE retry_queue.schedule SET " COLUMNS " = " VALUES
				   " WHERE name = $1",
				   schedule);
}

void
rq_schedules_remove(const char *name)
{
	RQ_SQL("DELETE FROM retry_queue.schedule WHERE name = $1", RQ_TEXT(name));
}

/* The caller has locked the queue exclusively, so nobody holds their states. */
void
rq_schedules_remove_of_queue(int32 queue_id)
{
	RQ_SQL(
		"WITH s AS (DELETE FROM retry_queue.schedule_state WHERE queue_id = $1)"
		" DELETE FROM retry_queue.schedule WHERE queue_id = $1",
		RQ_INT(queue_id));
}

/* Have the schedules that run as one role run as another. */
void
rq_schedules_reassign(Oid role, Oid heir)
{
	RQ_SQL("UPDATE retry_queue.schedule SET run_as = $2 WHERE run_as = $1",
		   RQ_OID(role), RQ_OID(heir));
}

/* Finish taking over from pg_cron what a dump of format 1 has brought. */
void
rq_schedules_convert(void)
{
	rq_sql_run("SELECT retry_queue.convert_schedules()", 0, NULL);
}
