/*
 * history_tables.h
 *		The tables of past figures and of errors, described as in columns.h.
 *
 * src/sql/history_tables.sql creates them.
 */
#ifndef RQ_HISTORY_TABLES_H
#define RQ_HISTORY_TABLES_H

/* clang-format off */

/* The totals are in the order of RqTotal, and the backlog in that of RqStatus. */
#define RQ_SAMPLE_COLUMNS(COLUMN) \
	COLUMN(sample, at, timestamptz, "NOT NULL") \
	COLUMN(sample, queue_id, int, "NOT NULL") \
	COLUMN(sample, minutes, int, "NOT NULL") \
	COLUMN(sample, done, bigint, "NOT NULL") \
	COLUMN(sample, cancelled, bigint, "NOT NULL") \
	COLUMN(sample, expired, bigint, "NOT NULL") \
	COLUMN(sample, enqueued, bigint, "NOT NULL") \
	COLUMN(sample, failed, bigint, "NOT NULL") \
	COLUMN(sample, died, bigint, "NOT NULL") \
	COLUMN(sample, scheduled, bigint, "NOT NULL") \
	COLUMN(sample, ready, bigint, "NOT NULL") \
	COLUMN(sample, blocked, bigint, "NOT NULL") \
	COLUMN(sample, running, bigint, "NOT NULL") \
	COLUMN(sample, retrying, bigint, "NOT NULL") \
	COLUMN(sample, paused, bigint, "NOT NULL") \
	COLUMN(sample, dead, bigint, "NOT NULL") \
	COLUMN(sample, suspended, bigint, "NOT NULL") \
	COLUMN(sample, oldest_due, timestamptz, "") \
	COLUMN(sample, waits, real_array, "") /* a histogram: see samples.c */ \
	COLUMN(sample, runs, real_array, "") \
	/* end */

#define RQ_FAILURE_COLUMNS(COLUMN) \
	COLUMN(failure, at, timestamptz, "NOT NULL") \
	COLUMN(failure, job_id, bigint, "NOT NULL") \
	COLUMN(failure, queue_id, int, "NOT NULL") \
	COLUMN(failure, died, boolean, "NOT NULL") \
	COLUMN(failure, previous_at, timestamptz, "") /* when the job last failed in this way */ \
	COLUMN(failure, sqlstate, text, "NOT NULL") \
	COLUMN(failure, pattern, text, "NOT NULL") \
	/* end */

/* sqlstate and pattern are NULL in the tally of all the errors that have none of their own. */
#define RQ_TALLY_COLUMNS(COLUMN) \
	COLUMN(error_tally, first_at, timestamptz, "NOT NULL") \
	COLUMN(error_tally, last_at, timestamptz, "NOT NULL") \
	COLUMN(error_tally, failures, bigint, "NOT NULL") \
	COLUMN(error_tally, jobs, bigint, "NOT NULL") \
	COLUMN(error_tally, deaths, bigint, "NOT NULL") \
	COLUMN(error_tally, last_job_id, bigint, "NOT NULL") \
	COLUMN(error_tally, recent, float8, "NOT NULL") /* see RqError */ \
	COLUMN(error_tally, queue_id, int, "NOT NULL") \
	COLUMN(error_tally, sqlstate, text, "") \
	COLUMN(error_tally, pattern, text, "") \
	/* end */

#define RQ_HISTORY_TABLES(CONFIG, DATA, X) \
	DATA(sample, RQ_TABLE_SAMPLE, RQ_SAMPLE_COLUMNS(X)) \
	DATA(failure, RQ_TABLE_FAILURE, RQ_FAILURE_COLUMNS(X)) \
	DATA(error_tally, RQ_TABLE_TALLY, RQ_TALLY_COLUMNS(X)) \
	/* end */

#define RQ_HISTORY_INDEXES(INDEX, FLOORED) \
	INDEX(sample_age, RQ_SAMPLE_BY_AGE, RQ_TABLE_SAMPLE) \
	INDEX(error_tally_age, RQ_TALLY_BY_AGE, RQ_TABLE_TALLY) \
	FLOORED(failure_age, RQ_FAILURE_BY_AGE, RQ_TABLE_FAILURE) \
	/* end */

/* clang-format on */

#endif /* RQ_HISTORY_TABLES_H */
