/*
 * schedule_tables.h
 *		The tables and indexes of schedules, described as in columns.h.
 *
 * src/sql/schedule_tables.sql creates them.
 */
#ifndef RQ_SCHEDULE_TABLES_H
#define RQ_SCHEDULE_TABLES_H

/* clang-format off */

#define RQ_SCHEDULE_TABLES(CONFIG, DATA, X) \
	/* end */

#define RQ_SCHEDULE_INDEXES(INDEX, FLOORED) \
	/* end */

/* clang-format on */

#endif /* RQ_SCHEDULE_TABLES_H */
