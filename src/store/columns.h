/*
 * columns.h
 *		The columns of the tables that C reads, and the options of queues and
 *		jobs, each described once.
 *
 * The preprocessor makes attribute numbers, structs and readers of these lists,
 * and src/sql/expand.awk makes tables, signatures and views of them.  For the
 * sake of that script, each entry stays on a line of its own and begins
 *
 *		MACRO(list, name, SQL type, "the rest of its SQL declaration"
 *
 * where the type text[] is written text_array.  A feature with tables of its own
 * describes them in the same way, in a header whose name ends in _tables.h.
 *
 * Rows are read by position, and calls may pass arguments by position, so a new
 * entry goes at the end of its list.  A new column must allow NULL or have a
 * default, or older dumps will not load; one of "job" must be NULL by default,
 * because history keeps rows that end before it.  Add the column to the script
 * in src/sql/updates too, and for a TEXT of "job", to the foreign table job_scan
 * there as well.
 */
#ifndef RQ_COLUMNS_H
#define RQ_COLUMNS_H

#include "store/endpoint_tables.h"
#include "store/history_tables.h"
#include "store/schedule_tables.h"
#include "store/tenant_tables.h"
#include "store/workflow_tables.h"

/*
 * The library works with an installation of any version that has this format.
 * Raise it in a release that changes a table, or the arguments or results of a
 * function written in C.  Version 0.1.0 has format 1.
 */
#define RQ_STORED_FORMAT 2

/* clang-format off */

/*
 * An OPTION is an argument of create_queue and alter_queue, a column of the view
 * "queues" and a field of RqQueue.  Its last two items are the function in
 * api/queue_options.c that checks a new value, and the least value allowed.
 */
#define RQ_QUEUE_COLUMNS(COLUMN, OPTION) \
	COLUMN(queue, id, int, "PRIMARY KEY DEFAULT nextval('object_id')") \
	COLUMN(queue, name, text, "COLLATE \"C\" NOT NULL UNIQUE") \
	COLUMN(queue, owner, role_ref, "NOT NULL") \
	OPTION(queue, handler, text, "", handler_name, 0) \
	OPTION(queue, max_attempts, int, "NOT NULL DEFAULT 20", count, 1) \
	OPTION(queue, backoff, backoff, "NOT NULL DEFAULT exponential_backoff('1s', jitter => 0.1)", any_value, 0) \
	OPTION(queue, retry_on, text_array, "", error_classes, 0) \
	OPTION(queue, give_up_on, text_array, "", error_classes, 0) \
	OPTION(queue, timeout, interval, "NOT NULL DEFAULT '5 min'", duration, RQ_MILLISECOND) \
	OPTION(queue, on_dead, int, "", queue_name, 0) \
	OPTION(queue, keep_history, interval, "NOT NULL DEFAULT '24 hours'", duration, 0) \
	OPTION(queue, max_concurrency, int, "", count, 1) \
	OPTION(queue, rate_limit, int, "", count, 1) \
	OPTION(queue, rate_period, interval, "NOT NULL DEFAULT '1s'", duration, RQ_MILLISECOND) \
	OPTION(queue, max_backlog, bigint, "", big_count, 1) \
	OPTION(queue, reserved_workers, int, "NOT NULL DEFAULT 0", count, 0) \
	OPTION(queue, priority_aging, interval, "", duration, RQ_MILLISECOND) \
	OPTION(queue, unique_for, interval, "NOT NULL DEFAULT '0'", duration, 0) \
	OPTION(queue, dead_blocks_key, boolean, "NOT NULL DEFAULT true", any_value, 0) \
	OPTION(queue, own_transaction, boolean, "NOT NULL DEFAULT false", any_value, 0) \
	OPTION(queue, durability, text, "NOT NULL DEFAULT 'full'", durability, 0) \
	COLUMN(queue, paused_until, timestamptz, "") \
	COLUMN(queue, pause_reason, text, "") \
	OPTION(queue, search_path, text, "", search_path, 0) \
	OPTION(queue, tenant_concurrency, int, "", count, 1) \
	OPTION(queue, tenant_rate_limit, int, "", count, 1) \
	OPTION(queue, tenant_backlog, bigint, "", big_count, 1) \
	OPTION(queue, carry_settings, text_array, "", setting_names, 0) \
	OPTION(queue, breaker_failures, int, "", count, 2) \
	OPTION(queue, breaker_wait, backoff, "NOT NULL DEFAULT exponential_backoff('1s', max_delay => '30s', jitter => 0.1)", any_value, 0) \
	OPTION(queue, to_endpoints, boolean, "NOT NULL DEFAULT false", any_value, 0) \
	/* end */

/*
 * The FIXED columns are the struct RqJobForm, which is laid over the row, so
 * there can be no more of them.  A TEXT is also a column of the view "jobs", and
 * its last item is its RqJobText.
 */
#define RQ_JOB_COLUMNS(FIXED, COLUMN, TEXT) \
	FIXED(job, id, bigint, "PRIMARY KEY WITH (deduplicate_items = off)") \
	FIXED(job, run_at, timestamptz, "NOT NULL") \
	FIXED(job, claim_at, timestamptz, "NOT NULL") /* its place in its lane, or its lease's end */ \
	FIXED(job, enqueued_at, timestamptz, "NOT NULL") \
	FIXED(job, updated_at, timestamptz, "NOT NULL") \
	FIXED(job, queue_id, int, "NOT NULL") \
	FIXED(job, attempts, int, "NOT NULL") /* spent, a leased one included */ \
	FIXED(job, max_attempts, int, "NOT NULL") /* 0 for the queue's */ \
	FIXED(job, lane, smallint, "NOT NULL") \
	FIXED(job, state, smallint, "NOT NULL") \
	FIXED(job, priority, smallint, "NOT NULL") \
	FIXED(job, flags, smallint, "NOT NULL") \
	COLUMN(job, payload, jsonb, "") \
	COLUMN(job, headers, jsonb, "") \
	COLUMN(job, expires_at, timestamptz, "") \
	COLUMN(job, receipt, bigint, "") \
	TEXT(job, key, text, "COLLATE \"C\"", RQ_KEY) \
	TEXT(job, unique_key, text, "COLLATE \"C\"", RQ_UNIQUE_KEY) \
	TEXT(job, ordering_key, text, "COLLATE \"C\"", RQ_ORDERING_KEY) \
	TEXT(job, message_id, text, "", RQ_MESSAGE_ID) \
	TEXT(job, topic, text, "", RQ_TOPIC) \
	TEXT(job, resource, text, "", RQ_RESOURCE) \
	COLUMN(job, backoff, backoff, "") \
	TEXT(job, last_error, text, "", RQ_LAST_ERROR) \
	COLUMN(job, enqueued_by, role_ref, "") /* NULL for the queue's owner or a superuser */ \
	COLUMN(job, timeout, bigint, "") /* in microseconds */ \
	COLUMN(job, checkpoint, jsonb, "") \
	COLUMN(job, signal_name, text, "COLLATE \"C\"") /* that it is suspended for, or was woken by */ \
	COLUMN(job, signal, jsonb, "") /* the payload of the one that woke it */ \
	COLUMN(job, signal_seq, bigint, "") /* and its id in job_signal */ \
	TEXT(job, tenant, text, "COLLATE \"C\"", RQ_TENANT) \
	COLUMN(job, settings, jsonb, "") /* that its queue carries */ \
	COLUMN(job, started_at, timestamptz, "") /* see RqAttempt for these two */ \
	COLUMN(job, attempted_by, text, "") \
	/* end */

/*
 * The arguments that every function which makes jobs ends in.  The fifth item is
 * the option's RqOption.  A KEY is stored as the RqJobText that follows, and a
 * batch takes an array of them, under the plural of the name.  An OPTION needs a
 * reader in api/options.c.
 */
#define RQ_JOB_OPTIONS(OPTION, KEY) \
	OPTION(job_options, delay, interval, "DEFAULT NULL", RQ_OPTION_DELAY) \
	OPTION(job_options, run_at, timestamptz, "DEFAULT NULL", RQ_OPTION_RUN_AT) \
	OPTION(job_options, priority, int, "DEFAULT NULL", RQ_OPTION_PRIORITY) \
	KEY(job_options, key, text, "DEFAULT NULL", RQ_OPTION_KEY, RQ_KEY) \
	KEY(job_options, unique_key, text, "DEFAULT NULL", RQ_OPTION_UNIQUE_KEY, RQ_UNIQUE_KEY) \
	OPTION(job_options, if_exists, text, "DEFAULT NULL", RQ_OPTION_IF_EXISTS) \
	KEY(job_options, ordering_key, text, "DEFAULT NULL", RQ_OPTION_ORDERING_KEY, RQ_ORDERING_KEY) \
	OPTION(job_options, headers, jsonb, "DEFAULT NULL", RQ_OPTION_HEADERS) \
	OPTION(job_options, expires_at, timestamptz, "DEFAULT NULL", RQ_OPTION_EXPIRES_AT) \
	OPTION(job_options, max_attempts, int, "DEFAULT NULL", RQ_OPTION_MAX_ATTEMPTS) \
	OPTION(job_options, backoff, backoff, "DEFAULT NULL", RQ_OPTION_BACKOFF) \
	OPTION(job_options, after, bigint_array, "DEFAULT NULL", RQ_OPTION_AFTER) \
	OPTION(job_options, if_failed, text, "DEFAULT NULL", RQ_OPTION_IF_FAILED) \
	OPTION(job_options, timeout, interval, "DEFAULT NULL", RQ_OPTION_TIMEOUT) \
	KEY(job_options, tenant, text, "DEFAULT NULL", RQ_OPTION_TENANT, RQ_TENANT) \
	/* end */

#define RQ_ACTIVATION_COLUMNS(COLUMN) \
	COLUMN(activation, queue_id, int, "PRIMARY KEY") \
	/* end */

#define RQ_PAUSE_COLUMNS(COLUMN) \
	COLUMN(pause, queue_id, int, "NOT NULL") \
	COLUMN(pause, until, timestamptz, "NOT NULL") \
	COLUMN(pause, reason, text, "") \
	/* end */

#define RQ_TOPIC_COLUMNS(COLUMN) \
	COLUMN(topic, id, int, "PRIMARY KEY DEFAULT nextval('object_id')") \
	COLUMN(topic, name, text, "COLLATE \"C\" NOT NULL UNIQUE") \
	COLUMN(topic, owner, role_ref, "NOT NULL") \
	/* end */

#define RQ_PRIVILEGE_COLUMNS(COLUMN) \
	COLUMN(privilege, object_id, int, "NOT NULL") \
	COLUMN(privilege, grantee, role_ref, "NOT NULL") \
	COLUMN(privilege, privilege, text, "NOT NULL") \
	/* end */

#define RQ_SUBSCRIPTION_COLUMNS(COLUMN) \
	COLUMN(subscription, queue_id, int, "") \
	COLUMN(subscription, topic, text, "COLLATE \"C\"") \
	COLUMN(subscription, resource, text, "COLLATE \"C\"") \
	COLUMN(subscription, filter, jsonpath, "") \
	COLUMN(subscription, kept_topics, int_array, "") /* see convert_subscriptions() */ \
	/* end */

#define RQ_BODY_COLUMNS(COLUMN) \
	COLUMN(body, job_id, bigint, "PRIMARY KEY") \
	COLUMN(body, queue_id, int, "NOT NULL") \
	COLUMN(body, payload, jsonb, "NOT NULL") \
	COLUMN(body, headers, jsonb, "") \
	/* end */

#define RQ_HISTORY_COLUMNS(COLUMN) \
	COLUMN(history, last_id, bigint, "PRIMARY KEY") \
	COLUMN(history, finished_at, timestamptz, "NOT NULL") \
	COLUMN(history, queue_id, int, "NOT NULL") \
	COLUMN(history, outcome, smallint, "NOT NULL") \
	COLUMN(history, key, text, "COLLATE \"C\"") \
	COLUMN(history, unique_key, text, "COLLATE \"C\"") \
	COLUMN(history, jobs, job_pack, "NOT NULL") \
	COLUMN(history, results, jsonb_array, "") \
	COLUMN(history, result_id, bigint, "") /* in place of results: see results.c */ \
	COLUMN(history, attempted_by, text, "") /* see history.c */ \
	/* end */

#define RQ_RESULT_COLUMNS(COLUMN) \
	COLUMN(result, id, bigint, "") \
	COLUMN(result, finished_at, timestamptz, "") \
	COLUMN(result, queue_id, int, "") \
	COLUMN(result, value, jsonb, "NOT NULL") \
	/* end */

#define RQ_EVENT_COLUMNS(COLUMN) \
	COLUMN(event, job_id, bigint, "") /* NULL for what was done to a queue */ \
	COLUMN(event, at, timestamptz, "NOT NULL") \
	COLUMN(event, queue_id, int, "NOT NULL") \
	COLUMN(event, attempt, int, "") \
	COLUMN(event, event, text, "NOT NULL") \
	COLUMN(event, key, text, "COLLATE \"C\"") \
	COLUMN(event, sqlstate, text, "") \
	COLUMN(event, message, text, "") \
	COLUMN(event, detail, text, "") \
	COLUMN(event, context, text, "") \
	COLUMN(event, actor, text, "") \
	COLUMN(event, tenant, text, "COLLATE \"C\"") \
	COLUMN(event, started_at, timestamptz, "") /* of the attempt that it ends */ \
	COLUMN(event, attempted_by, text, "") \
	/* end */

/* RqChange says what these mean. */
#define RQ_CHANGE_COLUMNS(COLUMN) \
	COLUMN(change, at, timestamptz, "NOT NULL") \
	COLUMN(change, object_id, int, "NOT NULL") \
	COLUMN(change, last_owner, role_ref, "") \
	COLUMN(change, actor, text, "") \
	COLUMN(change, event, text, "NOT NULL") \
	COLUMN(change, queue, text, "") \
	COLUMN(change, topic, text, "") \
	COLUMN(change, resource, text, "") \
	COLUMN(change, tenant, text, "") \
	COLUMN(change, schedule, text, "") \
	COLUMN(change, old_value, jsonb, "") \
	COLUMN(change, new_value, jsonb, "") \
	COLUMN(change, reason, text, "") \
	/* end */

#define RQ_REQUEST_COLUMNS(COLUMN) \
	COLUMN(request, job_id, bigint, "NOT NULL") \
	COLUMN(request, at, timestamptz, "NOT NULL") \
	COLUMN(request, queue_id, int, "NOT NULL") \
	COLUMN(request, action, smallint, "NOT NULL") \
	COLUMN(request, ordering_key, text, "") \
	/* end */

/*
 * Each table's name, RqTable and columns, with X for entries of every kind.  A
 * CONFIG table is written in SQL, and a change to it resets every backend's cache
 * of queues.  A DATA table may be written by write.c, which fires no triggers.
 */
#define RQ_EACH_TABLE(CONFIG, DATA, X) \
	CONFIG(queue, RQ_TABLE_QUEUE, RQ_QUEUE_COLUMNS(X, X)) \
	CONFIG(activation, RQ_TABLE_ACTIVATION, RQ_ACTIVATION_COLUMNS(X)) \
	CONFIG(pause, RQ_TABLE_PAUSE, RQ_PAUSE_COLUMNS(X)) \
	CONFIG(topic, RQ_TABLE_TOPIC, RQ_TOPIC_COLUMNS(X)) \
	CONFIG(privilege, RQ_TABLE_PRIVILEGE, RQ_PRIVILEGE_COLUMNS(X)) \
	CONFIG(subscription, RQ_TABLE_SUBSCRIPTION, RQ_SUBSCRIPTION_COLUMNS(X)) \
	DATA(job, RQ_TABLE_JOB, RQ_JOB_COLUMNS(X, X, X)) \
	DATA(body, RQ_TABLE_BODY, RQ_BODY_COLUMNS(X)) \
	DATA(history, RQ_TABLE_HISTORY, RQ_HISTORY_COLUMNS(X)) \
	DATA(result, RQ_TABLE_RESULT, RQ_RESULT_COLUMNS(X)) \
	DATA(event, RQ_TABLE_EVENT, RQ_EVENT_COLUMNS(X)) \
	DATA(change, RQ_TABLE_CHANGE, RQ_CHANGE_COLUMNS(X)) \
	DATA(request, RQ_TABLE_REQUEST, RQ_REQUEST_COLUMNS(X)) \
	RQ_TENANT_TABLES(CONFIG, DATA, X) \
	RQ_WORKFLOW_TABLES(CONFIG, DATA, X) \
	RQ_SCHEDULE_TABLES(CONFIG, DATA, X) \
	RQ_ENDPOINT_TABLES(CONFIG, DATA, X) \
	RQ_HISTORY_TABLES(CONFIG, DATA, X) \
	/* end */

/*
 * The name, RqIndex and table of each index that C reads.  A FLOORED one is on
 * (queue, [key,] position), and has floors.
 */
#define RQ_EACH_INDEX(INDEX, FLOORED) \
	INDEX(queue_pkey, RQ_QUEUE_BY_ID, RQ_TABLE_QUEUE) \
	INDEX(queue_name_key, RQ_QUEUE_BY_NAME, RQ_TABLE_QUEUE) \
	INDEX(activation_pkey, RQ_ACTIVATION_BY_QUEUE, RQ_TABLE_ACTIVATION) \
	INDEX(pause_queue, RQ_PAUSE_BY_QUEUE, RQ_TABLE_PAUSE) \
	INDEX(topic_pkey, RQ_TOPIC_BY_ID, RQ_TABLE_TOPIC) \
	INDEX(topic_name_key, RQ_TOPIC_BY_NAME, RQ_TABLE_TOPIC) \
	INDEX(privilege_object, RQ_PRIVILEGE_BY_OBJECT, RQ_TABLE_PRIVILEGE) \
	INDEX(subscription_pkey, RQ_SUBSCRIPTION_BY_QUEUE, RQ_TABLE_SUBSCRIPTION) \
	INDEX(job_pkey, RQ_JOB_BY_ID, RQ_TABLE_JOB) \
	INDEX(job_claim, RQ_JOB_BY_LANE, RQ_TABLE_JOB) \
	INDEX(job_timer, RQ_JOB_BY_TIMER, RQ_TABLE_JOB) \
	INDEX(body_pkey, RQ_BODY_BY_JOB, RQ_TABLE_BODY) \
	INDEX(history_pkey, RQ_HISTORY_BY_ID, RQ_TABLE_HISTORY) \
	INDEX(history_age, RQ_HISTORY_BY_AGE, RQ_TABLE_HISTORY) \
	INDEX(history_key, RQ_HISTORY_BY_KEY, RQ_TABLE_HISTORY) \
	INDEX(history_unique, RQ_HISTORY_BY_UNIQUE_KEY, RQ_TABLE_HISTORY) \
	INDEX(result_pkey, RQ_RESULT_BY_AGE, RQ_TABLE_RESULT) \
	INDEX(event_job, RQ_EVENT_BY_JOB, RQ_TABLE_EVENT) \
	INDEX(change_drop, RQ_CHANGE_BY_DROPPED, RQ_TABLE_CHANGE) \
	INDEX(request_job, RQ_REQUEST_BY_JOB, RQ_TABLE_REQUEST) \
	FLOORED(job_expiry, RQ_JOB_BY_EXPIRY, RQ_TABLE_JOB) \
	FLOORED(job_key, RQ_JOB_BY_KEY, RQ_TABLE_JOB) \
	FLOORED(job_unique, RQ_JOB_BY_UNIQUE_KEY, RQ_TABLE_JOB) \
	FLOORED(job_order, RQ_JOB_BY_ORDERING_KEY, RQ_TABLE_JOB) \
	FLOORED(job_order_parked, RQ_PARKED_BY_ORDERING_KEY, RQ_TABLE_JOB) \
	FLOORED(job_order_lease, RQ_LEASE_BY_ORDERING_KEY, RQ_TABLE_JOB) \
	FLOORED(request_age, RQ_REQUEST_BY_AGE, RQ_TABLE_REQUEST) \
	RQ_TENANT_INDEXES(INDEX, FLOORED) \
	RQ_WORKFLOW_INDEXES(INDEX, FLOORED) \
	RQ_SCHEDULE_INDEXES(INDEX, FLOORED) \
	RQ_ENDPOINT_INDEXES(INDEX, FLOORED) \
	RQ_HISTORY_INDEXES(INDEX, FLOORED) \
	/* end */

/* clang-format on */

/* For the entries that a use of a list does not need. */
#define RQ_SKIP(...)

/* The C type of a struct's field, by the SQL type of its column. */
#define RQ_FIELD_boolean bool
#define RQ_FIELD_smallint int16
#define RQ_FIELD_int int32
#define RQ_FIELD_bigint int64
#define RQ_FIELD_timestamptz TimestampTz
#define RQ_FIELD_interval int64 /* microseconds */
#define RQ_FIELD_text char *
#define RQ_FIELD_text_array List * /* of char * */
#define RQ_FIELD_backoff RqBackoff *

#define RQ_FIELD(list, name, type, ...) RQ_FIELD_##type name;

#endif /* RQ_COLUMNS_H */
