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
 * kafka_partition.c decides which records may join a batch.
 */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kafka_in.h"

#define BATCH_BYTES ((size_t) 4 * 1024 * 1024)

static const char *const consume_sql =
	"SELECT retry_queue.relay_consume("
	"  $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";

/* The arrays of relay_consume that have an element for each record. */
typedef struct RecordArrays
{
	Array partitions;
	Array offsets;
	Array bodies;
	Array headers;
	Array keys;
} RecordArrays;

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
add_to_arrays(RecordArrays *arrays, const rd_kafka_message_t *record,
			  Buffer *scratch)
{
	rq_array_add_bigint(&arrays->partitions, record->partition);
	rq_array_add_bigint(&arrays->offsets, record->offset);
	rq_array_add(&arrays->bodies, record->payload, record->len);
	rq_array_add_string(&arrays->headers, headers_as_json(record, scratch));

	rq_buffer_reset(scratch);
	if (record->key_len > 0)
		rq_buffer_add_text(scratch, record->key, record->key_len, false);
	rq_array_add_string(&arrays->keys,
						record->key_len > 0 ? scratch->data : NULL);
}

/*
 * Calls relay_consume, and returns its result or NULL.  "last" has the last of
 * the records for each partition, or NULL.  The partitions go in the order of
 * their ids, so that two copies of the relay cannot deadlock on the offsets.
 */
static PGresult *
write_records(Consumer *consumer, rd_kafka_message_t **records, int count,
			  rd_kafka_message_t **last)
{
	static const char *const key_uses[] = {"key", "ordering_key", "none"};
	const Route *route = consumer->route;
	Array moves = {.type = BIGINT_ARRAY};
	Array checksums = {.type = BIGINT_ARRAY};
	RecordArrays arrays = {.partitions.type = BIGINT_ARRAY,
						   .offsets.type = BIGINT_ARRAY,
						   .bodies.type = BYTEA_ARRAY,
						   .headers.type = BYTEA_ARRAY,
						   .keys.type = BYTEA_ARRAY};
	Param params[] = {OFFSETS_KEY(route),
					  {.text = key_uses[route->record_key]},
					  {.number = route->body == BODY_ENVELOPE},
					  {.array = &moves},
					  {.array = &arrays.partitions},
					  {.array = &arrays.offsets},
					  {.array = &arrays.bodies},
					  {.array = &arrays.headers},
					  {.array = &arrays.keys},
					  {.array = &checksums}};
	Buffer scratch = {0};
	PGresult *rows;

	for (int i = 0; i < count; i++)
		add_to_arrays(&arrays, records[i], &scratch);
	for (int id = 0; id < consumer->partition_count; id++)
		if (last[id] != NULL)
		{
			assert(last[id]->offset >= consumer->partitions[id].stored);
			rq_array_add_bigint(&moves, id);
			rq_array_add_bigint(&moves, consumer->partitions[id].stored);
			rq_array_add_bigint(&moves, last[id]->offset + 1);
			rq_array_add_bigint(&checksums, rq_record_checksum(last[id]));
		}
	rows = rq_target_write(&consumer->target, count, consume_sql, params,
						   lengthof(params));
	rq_db_free_arrays(params, lengthof(params));
	rq_buffer_free(&scratch);
	return rows;
}

/* Notes that each partition's records are enqueued up to the one in "last". */
static void
advance_offsets(Consumer *consumer, rd_kafka_message_t **last)
{
	PartitionList *reached = rd_kafka_topic_partition_list_new(0);

	for (int id = 0; id < consumer->partition_count; id++)
		if (last[id] != NULL)
		{
			Partition *partition = &consumer->partitions[id];

			partition->stored = last[id]->offset + 1;
			partition->last_record = rq_record_checksum(last[id]);
			rd_kafka_topic_partition_list_add(reached,
											  consumer->route->kafka_topic, id)
				->offset = partition->stored;
		}

	/* This fails for a partition that was lost meanwhile, which does no harm. */
	rd_kafka_offsets_store(consumer->kafka, reached);
	rd_kafka_topic_partition_list_destroy(reached);
	consumer->restarts = 0;
}

/* Enqueues records in one transaction, and returns whether that committed. */
static bool
enqueue_records(Consumer *consumer, rd_kafka_message_t **records, int count)
{
	rd_kafka_message_t **last = rq_alloc((size_t) consumer->partition_count *
										 sizeof(rd_kafka_message_t *));
	PGresult *rows;
	int64_t rejects;

	for (int i = 0; i < count; i++)
		last[records[i]->partition] = records[i];
	rows = write_records(consumer, records, count, last);
	rejects = rows != NULL ? rq_db_bigint(rows, 0, 0) : -1;
	if (rejects >= 0)
		advance_offsets(consumer, last);
	else if (rows != NULL)
		consumer->outdated = true;
	if (rejects > 0)
		rq_warn(consumer->route,
				"%" PRId64 " records could not be enqueued; they are kept in "
				"retry_queue.relay_rejects",
				rejects);
	PQclear(rows);
	free(last);
	return rejects >= 0;
}

/*
 * Enqueues the batch, in as many parts as the target needs, or finds the
 * consumer outdated.  Empties the batch either way.  A relay that is stopping
 * does not wait for the target: the records stay in Kafka.
 */
static void
flush_batch(Consumer *consumer)
{
	int done = 0;

	while (done < consumer->record_count && !consumer->outdated)
	{
		int count = rq_target_batch_size(&consumer->target,
										 consumer->record_count - done);

		if (count > 0 &&
			enqueue_records(consumer, consumer->records + done, count))
			done += count;
		else if (rq_stopping())
			consumer->outdated = true;
	}
	for (int i = 0; i < consumer->record_count; i++)
		rd_kafka_message_destroy(consumer->records[i]);
	consumer->record_count = 0;
	consumer->record_bytes = 0;
}

static void
on_rebalance(rd_kafka_t *kafka, rd_kafka_resp_err_t event,
			 PartitionList *partitions, void *argument)
{
	Consumer *consumer = argument;
	bool assign = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
	const char *protocol = rd_kafka_rebalance_protocol(kafka);
	rd_kafka_error_t *error = NULL;

	flush_batch(consumer);
	if (assign && !consumer->outdated)
	{
		rq_partitions_load(consumer, partitions);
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
	if (assign && !consumer->outdated)
		rq_partitions_pause_halted(consumer);
}

/* Looks at what the client has returned.  Is it a record to enqueue? */
static bool
is_new_record(Consumer *consumer, const rd_kafka_message_t *message)
{
	bool is_record = message->err == RD_KAFKA_RESP_ERR_NO_ERROR;
	Partition *partition;

	if (!is_record && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
	{
		if (message->err == RD_KAFKA_RESP_ERR__FATAL)
			consumer->outdated = true;
		rq_warn(consumer->route, "could not consume: %s",
				rd_kafka_message_errstr(message));
		return false;
	}

	partition = rq_partition_get(consumer, message->partition);
	if (consumer->outdated || partition->halted)
		return false;
	if (rq_partition_continues(consumer, partition, message))
		return is_record;
	flush_batch(consumer);
	return !consumer->outdated &&
		   rq_partition_reconcile(consumer, partition, message);
}

static void
add_to_batch(Consumer *consumer, rd_kafka_message_t *record)
{
	Partition *partition = rq_partition_get(consumer, record->partition);
	rd_kafka_headers_t *headers;
	const char *name;
	const void *value;
	size_t length;

	assert(record->offset >= partition->position);
	partition->position = record->offset + 1;
	consumer->records[consumer->record_count++] = record;
	consumer->record_bytes += record->len + record->key_len;
	if (rd_kafka_message_headers(record, &headers) == 0)
		for (size_t i = 0;
			 rd_kafka_header_get_all(headers, i, &name, &value, &length) == 0;
			 i++)
			consumer->record_bytes += strlen(name) + length;
}

/* Waits for a record, and gathers those that have come with it. */
static void
gather_batch(Consumer *consumer)
{
	int timeout_ms = TICK_MS;
	rd_kafka_message_t *message;

	while (!consumer->outdated && !rq_stopping() &&
		   consumer->record_count < BATCH_MESSAGES &&
		   consumer->record_bytes < BATCH_BYTES &&
		   (message = rd_kafka_consumer_poll(consumer->kafka, timeout_ms)))
	{
		if (is_new_record(consumer, message))
			add_to_batch(consumer, message);
		else
			rd_kafka_message_destroy(message);
		timeout_ms = 0;
	}
}

/* Uses one client until the relay stops or the client is outdated. */
static void
run_consumer(Consumer *consumer)
{
	PartitionList *topics = rd_kafka_topic_partition_list_new(1);

	rd_kafka_poll_set_consumer(consumer->kafka);
	consumer->partition_count = 0;
	rd_kafka_topic_partition_list_add(topics, consumer->route->kafka_topic,
									  RD_KAFKA_PARTITION_UA);
	consumer->outdated = rd_kafka_subscribe(consumer->kafka, topics) != 0;
	rd_kafka_topic_partition_list_destroy(topics);

	while (!consumer->outdated && !rq_stopping())
	{
		gather_batch(consumer);
		flush_batch(consumer);
		rq_offsets_check_halts(consumer);
	}
	rd_kafka_consumer_close(consumer->kafka);
}

/* Runs a route until the relay stops. */
void
rq_kafka_consume(const Route *route)
{
	Consumer consumer = {.route = route,
						 .target = rq_target_init(route, route->pool)};

	while (!rq_stopping())
	{
		rd_kafka_conf_t *conf = rd_kafka_conf_dup(route->kafka);

		rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
		consumer.kafka = rq_kafka_open(&consumer.route, conf);
		if (consumer.kafka != NULL)
		{
			run_consumer(&consumer);
			rd_kafka_destroy(consumer.kafka);
			if (!rq_stopping())
				rq_log(route,
					   "starting again from the offsets in the database");
		}
		rq_back_off(&consumer.restarts);
	}
	free(consumer.partitions);
}
