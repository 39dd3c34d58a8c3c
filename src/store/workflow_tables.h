/*
 * workflow_tables.h
 *		The tables and indexes of workflows, described as in columns.h.
 *
 * src/sql/workflow_tables.sql creates them.
 */
#ifndef RQ_WORKFLOW_TABLES_H
#define RQ_WORKFLOW_TABLES_H

/* clang-format off */

#define RQ_EDGE_COLUMNS(COLUMN) \
	COLUMN(job_edge, job_id, bigint, "NOT NULL") /* the waiter */ \
	COLUMN(job_edge, after_id, bigint, "NOT NULL") /* its predecessor */ \
	COLUMN(job_edge, queue_id, int, "NOT NULL") \
	COLUMN(job_edge, after_queue_id, int, "NOT NULL") \
	COLUMN(job_edge, if_failed, smallint, "NOT NULL") /* an RqIfFailed */ \
	COLUMN(job_edge, only_from, role_ref, "") /* see RqEdge */ \
	/* end */

#define RQ_OUTCOME_COLUMNS(COLUMN) \
	COLUMN(job_outcome, job_id, bigint, "NOT NULL") \
	COLUMN(job_outcome, after_id, bigint, "NOT NULL") \
	COLUMN(job_outcome, queue_id, int, "NOT NULL") \
	COLUMN(job_outcome, ending, smallint, "NOT NULL") /* an RqEnd */ \
	COLUMN(job_outcome, key, text, "") \
	COLUMN(job_outcome, result, jsonb, "") \
	COLUMN(job_outcome, error, text, "") \
	/* end */

#define RQ_SIGNAL_COLUMNS(COLUMN) \
	COLUMN(job_signal, job_id, bigint, "NOT NULL") \
	COLUMN(job_signal, id, bigint, "NOT NULL") \
	COLUMN(job_signal, last_job_id, bigint, "NOT NULL") \
	COLUMN(job_signal, queue_id, int, "NOT NULL") \
	COLUMN(job_signal, signal_name, text, "COLLATE \"C\" NOT NULL") \
	COLUMN(job_signal, payload, jsonb, "NOT NULL") \
	/* end */

#define RQ_WORKFLOW_TABLES(CONFIG, DATA, X) \
	DATA(job_edge, RQ_TABLE_EDGE, RQ_EDGE_COLUMNS(X)) \
	DATA(job_outcome, RQ_TABLE_OUTCOME, RQ_OUTCOME_COLUMNS(X)) \
	DATA(job_signal, RQ_TABLE_SIGNAL, RQ_SIGNAL_COLUMNS(X)) \
	/* end */

#define RQ_WORKFLOW_INDEXES(INDEX, FLOORED) \
	FLOORED(job_edge_waiter, RQ_EDGE_BY_WAITER, RQ_TABLE_EDGE) \
	FLOORED(job_edge_after, RQ_EDGE_BY_PREDECESSOR, RQ_TABLE_EDGE) \
	INDEX(job_outcome_waiter, RQ_OUTCOME_BY_WAITER, RQ_TABLE_OUTCOME) \
	INDEX(job_outcome_after, RQ_OUTCOME_BY_PREDECESSOR, RQ_TABLE_OUTCOME) \
	FLOORED(job_signal_job, RQ_SIGNAL_BY_JOB, RQ_TABLE_SIGNAL) \
	FLOORED(job_signal_name, RQ_SIGNAL_BY_NAME, RQ_TABLE_SIGNAL) \
	/* end */

/* clang-format on */

#endif /* RQ_WORKFLOW_TABLES_H */
