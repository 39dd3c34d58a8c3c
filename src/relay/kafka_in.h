/*
 * kafka_in.h
 *		The consumer of a route from Kafka, and its place in each partition.
 */
#ifndef KAFKA_IN_H
#define KAFKA_IN_H

#include "kafka.h"
#include "target.h"

typedef rd_kafka_topic_partition_list_t PartitionList;

/* The numbers are negative where there is none. */
typedef struct Partition
{
	int32_t id;
	int64_t stored;		 /* the database's offset when last seen */
	int64_t position;	 /* no record before this one may join a batch */
	int64_t last_record; /* a checksum of the record before "stored" */
	bool halted;
} Partition;

typedef struct Consumer
{
	const Route *route; /* first, for rq_kafka_open */
	Target target;
	rd_kafka_t *kafka;
	bool outdated; /* must start again from the database's offsets */
	int restarts;  /* since the last batch, for rq_back_off */

	/* Those that this client has had, indexed by their ids. */
	Partition *partitions;
	int partition_count;
	int64_t next_halt_check;

	/* The batch: records that are read and not yet enqueued. */
	rd_kafka_message_t *records[BATCH_MESSAGES];
	int record_count;
	size_t record_bytes;
} Consumer;

/* The first parameters of each statement, which name the route's offsets. */
/* clang-format off */
#define OFFSETS_KEY(route) \
	{.text = (route)->target_kind}, {.text = (route)->target}, \
	{.text = (route)->kafka_group}, {.text = (route)->kafka_topic}
/* clang-format on */

/* kafka_offsets.c */
extern void rq_offsets_load(Consumer *consumer, const PartitionList *list);
extern bool rq_offsets_store(Consumer *consumer, Partition *partition,
							 const char *reason);
extern void rq_offsets_halt(Consumer *consumer, Partition *partition,
							const char *format, ...) PRINTF_LIKE(3);
extern void rq_offsets_check_halts(Consumer *consumer);

/* kafka_partition.c */
extern Partition *rq_partition_get(Consumer *consumer, int32_t id);
extern int64_t rq_record_checksum(const rd_kafka_message_t *record);
extern void rq_partitions_load(Consumer *consumer, PartitionList *assigned);
extern void rq_partitions_pause_halted(Consumer *consumer);
extern bool rq_partition_continues(const Consumer *consumer,
								   const Partition *partition,
								   const rd_kafka_message_t *message);
extern bool rq_partition_reconcile(Consumer *consumer, Partition *partition,
								   const rd_kafka_message_t *message);

#endif /* KAFKA_IN_H */
