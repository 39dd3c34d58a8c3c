/*
 * kafka_in.c
 *		The route from a Kafka topic to a queue or topic.
 *
 * The database holds each partition's offset, and moves it in the transaction
 * that enqueues the records.  The move is conditional: a batch counts only if
 * the offsets are still those that this consumer last saw.  They are not if
 * another copy of the relay has taken a partition over, if a commit went
 * through whose answer was lost, or if the database went back in time.  The
 * cure is the same for all: drop the batch and the consumer, and start again
 * from the database's offsets.
 *
 * The group's offsets in Kafka follow behind.  They serve lag monitors, and
 * tell where to start in a partition that the database does not know yet.
 */
#include <inttypes.h>
#include <string.h>

#include "db.h"
#include "kafka.h"

#define BATCH_BYTES ((size_t) 4 * 1024 * 1024)

static const char *const offsets_sql =
	"SELECT o.partition::bigint, o.next_offset"
	"  FROM retry_queue.relay_target($1, $2) t (id)"
	"  LEFT JOIN retry_queue.relay_offsets o"
	"    ON o.target_id = t.id AND o.consumer_group = $3"
	"   AND o.kafka_topic = $4";

static const char *const consume_sql =
	"SELECT retry_queue.relay_consume("
	"  $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";

typedef rd_kafka_topic_partition_list_t Partitions;

typedef struct Consumer
{
	const Route *route; /* first, for rq_kafka_open */
	Db db;
	rd_kafka_t *kafka;
	bool outdated; /* must start again from the database's offsets */

	/* What the database held when last seen; negative if nothing. */
	Partitions *stored;

	/* The batch: where it leaves each partition, and an element a record. */
	Partitions *reached;
	Array partitions;
	Array offsets;
	Array bodies;
	Array headers;
	Array keys;
	Buffer scratch;
} Consumer;

static int64_t *
offset_of(const Consumer *consumer, Partitions *list, int32_t partition)
{
	for (int i = 0; i < list->cnt; i++)
		if (list->elems[i].partition == partition)
			return &list->elems[i].offset;
	return &rd_kafka_topic_partition_list_add(
				list, consumer->route->kafka_topic, partition)
				->offset;
}

/* Returns a record's headers as a JSON object, or NULL if it has none. */
static const char *
headers_as_json(const rd_kafka_message_t *record, Buffer *json)
{
	rd_kafka_headers_t *headers;
	const char *name;
	const void *value;
	size_t length;

	if (rd_kafka_message_headers(record, &headers) != 0)
		return NULL;
	rq_buffer_reset(json);
	rq_buffer_add_string(json, "{");
	for (size_t i = 0;
		 rd_kafka_header_get_all(headers, i, &name, &value, &length) == 0; i++)
	{
		if (i > 0)
			rq_buffer_add_string(json, ",");
		rq_buffer_add_json(json, name, strlen(name));
		rq_buffer_add_string(json, ":");
		if (value != NULL)
			rq_buffer_add_json(json, value, length);
		else
			rq_buffer_add_string(json, "null");
	}
	rq_buffer_add_string(json, "}");
	return json->data;
}

static void
add_record(Consumer *consumer, const rd_kafka_message_t *record)
{
	Buffer *scratch = &consumer->scratch;

	*offset_of(consumer, consumer->reached, record->partition) =
		record->offset + 1;
	rq_array_add_bigint(&consumer->partitions, record->partition);
	rq_array_add_bigint(&consumer->offsets, record->offset);
	rq_array_add(&consumer->bodies, record->payload, record->len);
	rq_array_add_string(&consumer->headers, headers_as_json(record, scratch));

	rq_buffer_reset(scratch);
	if (record->key_len > 0)
		rq_buffer_add_text(scratch, record->key, record->key_len, false);
	rq_array_add_string(&consumer->keys,
						record->key_len > 0 ? scratch->data : NULL);
}

/* Runs a query until it works.  Returns NULL if the relay stops first. */
static PGresult *
insist(Consumer *consumer, const char *sql, const Param *params, int count)
{
	PGresult *rows;

	do
		rows = rq_db_run(&consumer->db, sql, params, count);
	while (rows == NULL && !rq_stopping());
	return rows;
}

static void
batch_committed(Consumer *consumer, int64_t rejects)
{
	Partitions *reached = consumer->reached;

	for (int i = 0; i < reached->cnt; i++)
		*offset_of(consumer, consumer->stored, reached->elems[i].partition) =
			reached->elems[i].offset;

	/* This fails for a partition that was lost meanwhile, and may. */
	rd_kafka_offsets_store(consumer->kafka, reached);
	if (rejects > 0)
		rq_warn(consumer->route,
				"%" PRId64 " records could not be enqueued; they are kept in "
				"retry_queue.relay_rejects",
				rejects);
}

/* Enqueues the batch, or finds the consumer outdated.  Empties the batch. */
static void
flush_batch(Consumer *consumer)
{
	static const char *const key_uses[] = {"key", "ordering_key", "none"};
	const Route *route = consumer->route;
	Partitions *reached = consumer->reached;
	Array moves = {.type = BIGINT_ARRAY};
	Param params[] = {{.text = route->target_kind},
					  {.text = route->target},
					  {.text = route->kafka_group},
					  {.text = route->kafka_topic},
					  {.text = key_uses[route->record_key]},
					  {.number = route->body == BODY_ENVELOPE},
					  {.array = &moves},
					  {.array = &consumer->partitions},
					  {.array = &consumer->offsets},
					  {.array = &consumer->bodies},
					  {.array = &consumer->headers},
					  {.array = &consumer->keys}};
	PGresult *rows;

	if (reached->cnt == 0)
		return;
	rd_kafka_topic_partition_list_sort(reached, NULL, NULL);
	for (int i = 0; i < reached->cnt; i++)
	{
		int32_t partition = reached->elems[i].partition;

		rq_array_add_bigint(&moves, partition);
		rq_array_add_bigint(&moves,
							*offset_of(consumer, consumer->stored, partition));
		rq_array_add_bigint(&moves, reached->elems[i].offset);
	}

	rows = insist(consumer, consume_sql, params, lengthof(params));
	if (rows == NULL || PQgetisnull(rows, 0, 0))
		consumer->outdated = true;
	else
		batch_committed(consumer, rq_db_bigint(rows, 0, 0));
	PQclear(rows);

	rq_db_free_arrays(params, lengthof(params));
	rd_kafka_topic_partition_list_destroy(reached);
	consumer->reached = rd_kafka_topic_partition_list_new(0);
}

/* Sets where each newly assigned partition starts. */
static void
load_offsets(Consumer *consumer, Partitions *assigned)
{
	const Route *route = consumer->route;
	Param params[] = {{.text = route->target_kind},
					  {.text = route->target},
					  {.text = route->kafka_group},
					  {.text = route->kafka_topic}};
	PGresult *rows = insist(consumer, offsets_sql, params, lengthof(params));

	if (rows == NULL)
		consumer->outdated = true;
	for (int i = 0; i < assigned->cnt; i++)
	{
		rd_kafka_topic_partition_t *partition = &assigned->elems[i];

		partition->offset = RD_KAFKA_OFFSET_INVALID;
		for (int row = 0; row < PQntuples(rows); row++)
			if (rq_db_bigint(rows, row, 0) == partition->partition)
				partition->offset = rq_db_bigint(rows, row, 1);
		*offset_of(consumer, consumer->stored, partition->partition) =
			partition->offset;
	}
	PQclear(rows);
}

static void
on_rebalance(rd_kafka_t *kafka, rd_kafka_resp_err_t event,
			 Partitions *partitions, void *argument)
{
	Consumer *consumer = argument;
	bool assign = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
	const char *protocol = rd_kafka_rebalance_protocol(kafka);
	rd_kafka_error_t *error = NULL;

	flush_batch(consumer);
	if (assign && !consumer->outdated)
	{
		load_offsets(consumer, partitions);
		rq_log(consumer->route, "assigned %d partitions", partitions->cnt);
	}

	if (protocol != NULL && strcmp(protocol, "COOPERATIVE") == 0)
		error = assign ? rd_kafka_incremental_assign(kafka, partitions)
					   : rd_kafka_incremental_unassign(kafka, partitions);
	else if (rd_kafka_assign(kafka, assign ? partitions : NULL) != 0)
		consumer->outdated = true;
	if (error != NULL)
	{
		consumer->outdated = true;
		rd_kafka_error_destroy(error);
	}
}

/* Waits for a record, and gathers those that have come with it. */
static void
gather_batch(Consumer *consumer)
{
	int timeout_ms = TICK_MS;
	rd_kafka_message_t *record;

	while (!consumer->outdated && consumer->bodies.count < BATCH_MESSAGES &&
		   consumer->bodies.bytes.length + consumer->headers.bytes.length <
			   BATCH_BYTES &&
		   (record = rd_kafka_consumer_poll(consumer->kafka, timeout_ms)))
	{
		if (record->err == RD_KAFKA_RESP_ERR__FATAL)
			consumer->outdated = true;
		if (record->err == RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			if (!consumer->outdated)
				add_record(consumer, record);
		}
		else if (record->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
			rq_warn(consumer->route, "could not consume: %s",
					rd_kafka_message_errstr(record));
		rd_kafka_message_destroy(record);
		timeout_ms = 0;
	}
}

/* Uses one client until the relay stops or the client is outdated. */
static void
run_consumer(Consumer *consumer)
{
	Partitions *topics = rd_kafka_topic_partition_list_new(1);

	rd_kafka_poll_set_consumer(consumer->kafka);
	offset_of(consumer, topics, RD_KAFKA_PARTITION_UA);
	consumer->outdated = rd_kafka_subscribe(consumer->kafka, topics) != 0;
	rd_kafka_topic_partition_list_destroy(topics);

	while (!consumer->outdated && !rq_stopping())
	{
		gather_batch(consumer);
		flush_batch(consumer);
	}
	rd_kafka_consumer_close(consumer->kafka);
}

/* Runs a route until the relay stops. */
void
rq_kafka_consume(const Route *route)
{
	Consumer consumer = {.route = route,
						 .db = {.route = route, .conninfo = route->database},
						 .stored = rd_kafka_topic_partition_list_new(0),
						 .reached = rd_kafka_topic_partition_list_new(0),
						 .partitions.type = BIGINT_ARRAY,
						 .offsets.type = BIGINT_ARRAY,
						 .bodies.type = BYTEA_ARRAY,
						 .headers.type = BYTEA_ARRAY,
						 .keys.type = BYTEA_ARRAY};
	int failures = 0;

	while (!rq_stopping())
	{
		rd_kafka_conf_t *conf = rd_kafka_conf_dup(route->kafka);

		rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
		consumer.kafka = rq_kafka_open(&consumer.route, conf);
		if (consumer.kafka == NULL)
			break;
		run_consumer(&consumer);
		rd_kafka_destroy(consumer.kafka);
		if (rq_stopping())
			break;
		rq_log(route, "starting again from the offsets in the database");
		rq_back_off(&failures);
	}
	rq_db_close(&consumer.db);
	rq_buffer_free(&consumer.scratch);
	rd_kafka_topic_partition_list_destroy(consumer.stored);
	rd_kafka_topic_partition_list_destroy(consumer.reached);
}
