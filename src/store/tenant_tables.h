/*
 * tenant_tables.h
 *		The tables and indexes of tenants, described as in columns.h.
 *
 * src/sql/tenant_tables.sql creates them.
 */
#ifndef RQ_TENANT_TABLES_H
#define RQ_TENANT_TABLES_H

/* clang-format off */

/* From "weight" on, these are the options of alter_tenant.  NULL is not overridden. */
#define RQ_TENANT_OVERRIDE_COLUMNS(COLUMN) \
	COLUMN(tenant_override, queue_id, int, "NOT NULL") \
	COLUMN(tenant_override, tenant, text, "COLLATE \"C\" NOT NULL") \
	COLUMN(tenant_override, weight, int, "") \
	COLUMN(tenant_override, max_concurrency, int, "") \
	COLUMN(tenant_override, rate_limit, int, "") \
	COLUMN(tenant_override, max_backlog, bigint, "") \
	/* end */

#define RQ_TENANT_PAUSE_COLUMNS(COLUMN) \
	COLUMN(tenant_pause, queue_id, int, "NOT NULL") \
	COLUMN(tenant_pause, tenant, text, "COLLATE \"C\" NOT NULL") \
	COLUMN(tenant_pause, until, timestamptz, "NOT NULL") \
	COLUMN(tenant_pause, reason, text, "") \
	COLUMN(tenant_pause, by_consumer, boolean, "NOT NULL DEFAULT false") /* or by a handler */ \
	/* end */

/* They are not CONFIG: a change to one tenant must not reset every cache. */
#define RQ_TENANT_TABLES(CONFIG, DATA, X) \
	DATA(tenant_override, RQ_TABLE_TENANT_OVERRIDE, RQ_TENANT_OVERRIDE_COLUMNS(X)) \
	DATA(tenant_pause, RQ_TABLE_TENANT_PAUSE, RQ_TENANT_PAUSE_COLUMNS(X)) \
	/* end */

#define RQ_TENANT_INDEXES(INDEX, FLOORED) \
	INDEX(job_tenant, RQ_JOB_BY_TENANT, RQ_TABLE_JOB) \
	INDEX(tenant_override_id, RQ_OVERRIDE_BY_TENANT, RQ_TABLE_TENANT_OVERRIDE) \
	INDEX(tenant_pause_id, RQ_PAUSE_BY_TENANT, RQ_TABLE_TENANT_PAUSE) \
	/* end */

/* clang-format on */

#endif /* RQ_TENANT_TABLES_H */
