/*
 * workflow_tables.h
 *		The tables and indexes of workflows, described as in columns.h.
 *
 * src/sql/workflow_tables.sql creates them.
 */
#ifndef RQ_WORKFLOW_TABLES_H
#define RQ_WORKFLOW_TABLES_H

/* clang-format off */

#define RQ_WORKFLOW_TABLES(CONFIG, DATA, X) \
	/* end */

#define RQ_WORKFLOW_INDEXES(INDEX, FLOORED) \
	/* end */

/* clang-format on */

#endif /* RQ_WORKFLOW_TABLES_H */
