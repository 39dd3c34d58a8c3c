/*
 * schedule_tables.h
 *		The tables and indexes of schedules, described as in columns.h.
 *
 * src/sql/schedule_tables.sql creates them.
 */
#ifndef RQ_SCHEDULE_TABLES_H
#define RQ_SCHEDULE_TABLES_H

/* clang-format off */

/*
 * A row of format 1 ends with run_as, and has its job in "command", as SQL text.
 * convert_schedules() fills in the rest, and clears a command that it could read.
 */
#define RQ_SCHEDULE_COLUMNS(COLUMN) \
	COLUMN(schedule, name, text, "COLLATE \"C\" PRIMARY KEY") \
	COLUMN(schedule, queue_id, int, "NOT NULL") \
	COLUMN(schedule, cron, text, "NOT NULL") \
	COLUMN(schedule, command, text, "") \
	COLUMN(schedule, run_as, role_ref, "NOT NULL") \
	COLUMN(schedule, time_zone, text, "") \
	COLUMN(schedule, catch_up, text, "") \
	COLUMN(schedule, payload, jsonb, "") \
	COLUMN(schedule, options, jsonb, "") /* the text of each job option, by name */ \
	COLUMN(schedule, settings, jsonb, "") /* that its jobs carry */ \
	/* end */

/* RqScheduleState says what these mean. */
#define RQ_SCHEDULE_STATE_COLUMNS(COLUMN) \
	COLUMN(schedule_state, due_at, timestamptz, "NOT NULL") \
	COLUMN(schedule_state, next_at, timestamptz, "NOT NULL") \
	COLUMN(schedule_state, done_through, timestamptz, "NOT NULL") \
	COLUMN(schedule_state, last_at, timestamptz, "") \
	COLUMN(schedule_state, last_job_id, bigint, "") \
	COLUMN(schedule_state, queue_id, int, "NOT NULL") \
	COLUMN(schedule_state, paused, boolean, "NOT NULL") \
	COLUMN(schedule_state, at_start, boolean, "NOT NULL") \
	COLUMN(schedule_state, name, text, "COLLATE \"C\" PRIMARY KEY") \
	COLUMN(schedule_state, problem, text, "") \
	/* end */

#define RQ_SCHEDULE_TABLES(CONFIG, DATA, X) \
	DATA(schedule, RQ_TABLE_SCHEDULE, RQ_SCHEDULE_COLUMNS(X)) \
	DATA(schedule_state, RQ_TABLE_SCHEDULE_STATE, RQ_SCHEDULE_STATE_COLUMNS(X)) \
	/* end */

#define RQ_SCHEDULE_INDEXES(INDEX, FLOORED) \
	INDEX(schedule_pkey, RQ_SCHEDULE_BY_NAME, RQ_TABLE_SCHEDULE) \
	INDEX(schedule_state_pkey, RQ_SCHEDULE_STATE_BY_NAME, RQ_TABLE_SCHEDULE_STATE) \
	INDEX(schedule_state_start, RQ_SCHEDULE_STATE_AT_START, RQ_TABLE_SCHEDULE_STATE) \
	FLOORED(schedule_state_due, RQ_SCHEDULE_STATE_BY_TIME, RQ_TABLE_SCHEDULE_STATE) \
	/* end */

/* clang-format on */

#endif /* RQ_SCHEDULE_TABLES_H */
