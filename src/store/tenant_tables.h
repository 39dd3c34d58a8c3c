/*
 * tenant_tables.h
 *		The tables and indexes of tenants, described as in columns.h.
 *
 * src/sql/tenant_tables.sql creates them.
 */
#ifndef RQ_TENANT_TABLES_H
#define RQ_TENANT_TABLES_H

/* clang-format off */

#define RQ_TENANT_TABLES(CONFIG, DATA, X) \
	/* end */

#define RQ_TENANT_INDEXES(INDEX, FLOORED) \
	/* end */

/* clang-format on */

#endif /* RQ_TENANT_TABLES_H */
