/*
 * layout.h
 *		The columns of the tables in src/sql/tables.sql.
 *
 * Only the files of src/store include this.
 */
#ifndef RQ_LAYOUT_H
#define RQ_LAYOUT_H

enum
{
	Anum_queue_id = 1,
	Anum_queue_name,
	Anum_queue_owner,
	Anum_queue_handler,
	Anum_queue_max_attempts,
	Anum_queue_backoff,
	Anum_queue_retry_on,
	Anum_queue_give_up_on,
	Anum_queue_timeout,
	Anum_queue_on_dead,
	Anum_queue_keep_history,
	Anum_queue_max_concurrency,
	Anum_queue_rate_limit,
	Anum_queue_rate_period,
	Anum_queue_max_backlog,
	Anum_queue_reserved_workers,
	Anum_queue_priority_aging,
	Anum_queue_unique_for,
	Anum_queue_dead_blocks_key,
	Anum_queue_own_transaction,
	Anum_queue_durability,
	Anum_queue_paused_until,
	Anum_queue_pause_reason,
	Anum_queue_search_path,
	Natts_queue = Anum_queue_search_path
};

enum
{
	Natts_activation = 1
};

enum
{
	Anum_topic_id = 1,
	Anum_topic_name,
	Anum_topic_owner,
	Natts_topic = Anum_topic_owner
};

enum
{
	Anum_privilege_object_id = 1,
	Anum_privilege_grantee,
	Anum_privilege_privilege,
	Natts_privilege = Anum_privilege_privilege
};

enum
{
	Anum_subscription_queue_id = 1,
	Anum_subscription_topic,
	Anum_subscription_resource,
	Anum_subscription_filter,
	Natts_subscription = Anum_subscription_filter
};

/* The fixed-width columns before these are RqJobForm. */
enum
{
	Anum_job_payload = 13,
	Anum_job_headers,
	Anum_job_expires_at,
	Anum_job_receipt,
	Anum_job_first_text, /* those of RqJobText, but for the last */
	Anum_job_backoff = Anum_job_first_text + 6,
	Anum_job_last_error,
	Natts_job = Anum_job_last_error
};

enum
{
	Anum_body_job_id = 1,
	Anum_body_queue_id,
	Anum_body_payload,
	Anum_body_headers,
	Natts_body = Anum_body_headers
};

enum
{
	Anum_history_last_id = 1,
	Anum_history_finished_at,
	Anum_history_queue_id,
	Anum_history_outcome,
	Anum_history_key,
	Anum_history_unique_key,
	Anum_history_jobs,
	Anum_history_results,
	Natts_history = Anum_history_results
};

enum
{
	Anum_event_job_id = 1,
	Anum_event_at,
	Anum_event_queue_id,
	Anum_event_attempt,
	Anum_event_event,
	Anum_event_key,
	Anum_event_sqlstate,
	Anum_event_message,
	Anum_event_detail,
	Anum_event_context,
	Anum_event_actor,
	Natts_event = Anum_event_actor
};

enum
{
	Anum_request_job_id = 1,
	Anum_request_at,
	Anum_request_queue_id,
	Anum_request_action,
	Anum_request_ordering_key,
	Natts_request = Anum_request_ordering_key
};

/* Column n of a row's values and nulls. */
#define RQ_COLUMN(row, attnum) ((row).values[(attnum) -1])
#define RQ_IS_NULL(row, attnum) ((row).nulls[(attnum) -1])

#define RQ_ROW_SLOTS Max((int) Natts_job, (int) Natts_queue)

typedef struct RqRow
{
	Datum values[RQ_ROW_SLOTS];
	bool nulls[RQ_ROW_SLOTS];
} RqRow;

static inline void
rq_row_set(RqRow *row, int attnum, Datum value, bool present)
{
	row->values[attnum - 1] = value;
	row->nulls[attnum - 1] = !present;
}

static inline void
rq_row_set_pointer(RqRow *row, int attnum, const void *value)
{
	rq_row_set(row, attnum, PointerGetDatum(value), value != NULL);
}

#endif /* RQ_LAYOUT_H */
