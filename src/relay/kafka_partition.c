/*
 * kafka_partition.c
 *		Keeping the consumer's place in each partition.
 *
 * Invariant: a partition's position never goes back, unless someone sets the
 * offset in the database.
 *
 * When a broker calls an offset out of range, librdkafka goes to the start of
 * the partition.  Any other choice of auto.offset.reset would skip records or
 * stop the partition until the next rebalance.  What comes next tells why:
 *
 *	- a record after the position: retention has deleted those in between;
 *	- a record, or the end, before the position: the leader is asked where the
 *	  partition ends.  If the position is within it, the error was a passing
 *	  one, and reading goes on from there.  If not, the topic was made anew or
 *	  has lost records.
 *
 * A new topic may also have outgrown the old offset, and then no broker
 * objects.  So reading always begins one record early, and that record must
 * match the checksum in the database.  If Kafka has deleted it, nothing can be
 * told, and reading goes on.
 *
 * Where the offset no longer fits the topic, only an operator knows which
 * records are new, so the partition halts.
 */
#include <assert.h>
#include <endian.h>
#include <inttypes.h>

#include "digest.h"
#include "kafka_in.h"

#define BROKER_TIMEOUT_MS 5000

/* The result is valid until this is called for a partition that is new. */
Partition *
rq_partition_get(Consumer *consumer, int32_t id)
{
	assert(id >= 0);
	if (id >= consumer->partition_count)
		consumer->partitions = rq_realloc(
			consumer->partitions, ((size_t) id + 1) * sizeof(Partition));
	for (int i = consumer->partition_count; i <= id; i++)
		consumer->partitions[consumer->partition_count++] = (Partition){
			.id = i, .stored = -1, .position = -1, .last_record = -1};
	return &consumer->partitions[id];
}

/* Tells a record from any other, including those at other offsets.  Not negative. */
int64_t
rq_record_checksum(const rd_kafka_message_t *record)
{
	uint64_t numbers[] = {
		htobe64((uint64_t) record->offset),
		htobe64((uint64_t) rd_kafka_message_timestamp(record, NULL))};
	EVP_MD_CTX *hash = rq_digest_new();
	uint64_t checksum = rq_digest(hash, numbers, sizeof(numbers),
								  record->payload, record->len);

	EVP_MD_CTX_free(hash);
	return (int64_t) (checksum >> 1);
}

/* Returns a list of one partition, with the offset to read from. */
static PartitionList *
list_of(const Consumer *consumer, int32_t id, int64_t offset)
{
	PartitionList *list = rd_kafka_topic_partition_list_new(1);

	rd_kafka_topic_partition_list_add(list, consumer->route->kafka_topic, id)
		->offset = offset;
	return list;
}

/* Stops fetching from the halted partitions, whose records are only dropped. */
void
rq_partitions_pause_halted(Consumer *consumer)
{
	for (int32_t id = 0; id < consumer->partition_count; id++)
		if (consumer->partitions[id].halted)
		{
			PartitionList *list =
				list_of(consumer, id, RD_KAFKA_OFFSET_INVALID);

			rd_kafka_pause_partitions(consumer->kafka, list);
			rd_kafka_topic_partition_list_destroy(list);
		}
}

/* Asks the leader for the offset after the last record.  Returns -1 on failure. */
static int64_t
query_end(const Consumer *consumer, const Partition *partition)
{
	int64_t start;
	int64_t end;
	rd_kafka_resp_err_t error = rd_kafka_query_watermark_offsets(
		consumer->kafka, consumer->route->kafka_topic, partition->id, &start,
		&end, BROKER_TIMEOUT_MS);

	if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
		return end;
	rq_warn(consumer->route, "could not find the end of a partition: %s",
			rd_kafka_err2str(error));
	return -1;
}

/* Where to fetch from: one record early if there is a checksum to compare. */
static int64_t
first_offset(const Partition *partition)
{
	if (partition->position < 0)
		return RD_KAFKA_OFFSET_BEGINNING;
	return partition->last_record >= 0 && partition->position > 0
			   ? partition->position - 1
			   : partition->position;
}

/* Places a partition for which neither the database nor the group has an offset. */
static void
place_new_partition(Consumer *consumer, Partition *partition)
{
	switch (consumer->route->offset_reset)
	{
		case OFFSET_RESET_EARLIEST:
			break;
		case OFFSET_RESET_LATEST:
			/* Unless this is stored, a restart would skip to a later end. */
			partition->position = query_end(consumer, partition);
			if (partition->position < 0)
				consumer->outdated = true;
			else
				rq_offsets_store(consumer, partition, "");
			break;
		case OFFSET_RESET_ERROR:
			partition->position = 0;
			rq_offsets_halt(
				consumer, partition,
				"it has no offset yet, and auto.offset.reset is error");
			break;
	}
}

/* Places the partitions that the database has no offset for. */
static void
load_group_offsets(Consumer *consumer, PartitionList *unknown)
{
	rd_kafka_resp_err_t error =
		rd_kafka_committed(consumer->kafka, unknown, BROKER_TIMEOUT_MS);

	for (int i = 0; i < unknown->cnt && !consumer->outdated; i++)
	{
		const rd_kafka_topic_partition_t *committed = &unknown->elems[i];
		Partition *partition =
			rq_partition_get(consumer, committed->partition);

		if (error == RD_KAFKA_RESP_ERR_NO_ERROR)
			error = committed->err;
		if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			rq_warn(consumer->route, "could not read the group's offsets: %s",
					rd_kafka_err2str(error));
			consumer->outdated = true;
		}
		else if (committed->offset >= 0)
			partition->position = committed->offset;
		else
			place_new_partition(consumer, partition);
	}
}

/* Sets where each newly assigned partition starts, or finds the consumer outdated. */
void
rq_partitions_load(Consumer *consumer, PartitionList *assigned)
{
	PartitionList *unknown = rd_kafka_topic_partition_list_new(0);

	rq_offsets_load(consumer, assigned);
	for (int i = 0; i < assigned->cnt; i++)
		if (rq_partition_get(consumer, assigned->elems[i].partition)->stored <
			0)
			rd_kafka_topic_partition_list_add(unknown,
											  consumer->route->kafka_topic,
											  assigned->elems[i].partition);
	if (unknown->cnt > 0 && !consumer->outdated)
		load_group_offsets(consumer, unknown);
	rd_kafka_topic_partition_list_destroy(unknown);

	for (int i = 0; i < assigned->cnt; i++)
		assigned->elems[i].offset = first_offset(
			rq_partition_get(consumer, assigned->elems[i].partition));
}

/*
 * Whether the partition starts after the position, going by the last fetch.
 * Offset 0 stands for wherever the partition starts.
 */
static bool
starts_after_position(const Consumer *consumer, const Partition *partition)
{
	int64_t start;
	int64_t end;

	return partition->position > 0 &&
		   rd_kafka_get_watermark_offsets(
			   consumer->kafka, consumer->route->kafka_topic, partition->id,
			   &start, &end) == RD_KAFKA_RESP_ERR_NO_ERROR &&
		   start > partition->position;
}

/*
 * Whether a record, or a notice of the partition's end, follows on from the
 * position.  Gaps are usual: compaction and transactions leave them.
 */
bool
rq_partition_continues(const Consumer *consumer, const Partition *partition,
					   const rd_kafka_message_t *message)
{
	if (message->offset <= partition->position)
		return message->offset == partition->position;
	return message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
		   !starts_after_position(consumer, partition);
}

/* Has librdkafka, which went back, return to the position if that still exists. */
static void
return_to_position(Consumer *consumer, Partition *partition)
{
	int64_t end = query_end(consumer, partition);
	PartitionList *list;
	rd_kafka_error_t *error;

	if (end >= 0 && end < partition->position)
	{
		rq_offsets_halt(consumer, partition,
						"it was found to end at offset %" PRId64
						", so the topic was made anew or has lost records",
						end);
		return;
	}

	/* If the leader did not answer and the offset is bad, we come here again. */
	list = list_of(consumer, partition->id, first_offset(partition));
	error = rd_kafka_seek_partitions(consumer->kafka, list, BROKER_TIMEOUT_MS);
	if (error != NULL || list->elems[0].err != RD_KAFKA_RESP_ERR_NO_ERROR)
		consumer->outdated = true;
	rd_kafka_error_destroy(error);
	rd_kafka_topic_partition_list_destroy(list);
}

/*
 * Deals with a message that does not follow on from the position, and returns
 * whether it is a record to enqueue.  The batch must be empty, so that the
 * database has the position.
 */
bool
rq_partition_reconcile(Consumer *consumer, Partition *partition,
					   const rd_kafka_message_t *message)
{
	assert(consumer->record_count == 0 && !partition->halted);

	if (message->offset > partition->position)
	{
		if (consumer->route->offset_reset != OFFSET_RESET_ERROR)
		{
			rq_log(consumer->route,
				   "warning: Kafka has deleted offsets %" PRId64 " to %" PRId64
				   " of partition %" PRId32 " before they were read",
				   partition->position, message->offset - 1, partition->id);
			return true;
		}
		rq_offsets_halt(consumer, partition,
						"Kafka has deleted the records before offset %" PRId64
						", and auto.offset.reset is error",
						message->offset);
	}
	else if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
			 message->offset < partition->position - 1)
		return_to_position(consumer, partition);
	else if (partition->last_record >= 0 &&
			 partition->last_record != rq_record_checksum(message))
		rq_offsets_halt(
			consumer, partition,
			"the record at offset %" PRId64 " is not the one that was read "
			"there, so the topic was made anew or has lost records",
			message->offset);

	if (partition->halted)
		rq_partitions_pause_halted(consumer);
	return false;
}
