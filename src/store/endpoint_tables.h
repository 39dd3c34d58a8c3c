/*
 * endpoint_tables.h
 *		The tables and indexes of endpoints, described as in columns.h.
 *
 * src/sql/endpoint_tables.sql creates them, and endpoints.c says why there are two.
 */
#ifndef RQ_ENDPOINT_TABLES_H
#define RQ_ENDPOINT_TABLES_H

/* clang-format off */

/* A row whose version is NULL only holds the place of one, and is never committed. */
#define RQ_ENDPOINT_COLUMNS(COLUMN) \
	COLUMN(endpoint, queue_id, int, "NOT NULL") \
	COLUMN(endpoint, tenant, text, "COLLATE \"C\" NOT NULL") \
	COLUMN(endpoint, version, bigint, "") /* another after each set_endpoint */ \
	COLUMN(endpoint, created_at, timestamptz, "") \
	COLUMN(endpoint, updated_at, timestamptz, "") \
	COLUMN(endpoint, url, text, "") \
	COLUMN(endpoint, secrets, text_array, "") /* newest first */ \
	COLUMN(endpoint, secrets_until, timestamptz_array, "") /* when each stops signing */ \
	COLUMN(endpoint, headers, text, "") /* as lines of "Name: value" */ \
	/* end */

/* failing_since and the columns after it hold only for that version of the endpoint. */
#define RQ_ENDPOINT_STATE_COLUMNS(COLUMN) \
	COLUMN(endpoint_state, queue_id, int, "NOT NULL") \
	COLUMN(endpoint_state, tenant, text, "COLLATE \"C\" NOT NULL") \
	COLUMN(endpoint_state, written_at, timestamptz, "NOT NULL DEFAULT clock_timestamp()") \
	COLUMN(endpoint_state, last_success_at, timestamptz, "") \
	COLUMN(endpoint_state, last_failure_at, timestamptz, "") \
	COLUMN(endpoint_state, last_failure_code, text, "") \
	COLUMN(endpoint_state, version, bigint, "") \
	COLUMN(endpoint_state, failing_since, timestamptz, "") \
	COLUMN(endpoint_state, disabled_at, timestamptz, "") \
	COLUMN(endpoint_state, disabled_reason, text, "") \
	/* end */

#define RQ_ENDPOINT_TABLES(CONFIG, DATA, X) \
	DATA(endpoint, RQ_TABLE_ENDPOINT, RQ_ENDPOINT_COLUMNS(X)) \
	DATA(endpoint_state, RQ_TABLE_ENDPOINT_STATE, RQ_ENDPOINT_STATE_COLUMNS(X)) \
	/* end */

#define RQ_ENDPOINT_INDEXES(INDEX, FLOORED) \
	INDEX(endpoint_id, RQ_ENDPOINT_BY_TENANT, RQ_TABLE_ENDPOINT) \
	INDEX(endpoint_state_id, RQ_ENDPOINT_STATE_BY_TENANT, RQ_TABLE_ENDPOINT_STATE) \
	/* end */

/* clang-format on */

#endif /* RQ_ENDPOINT_TABLES_H */
