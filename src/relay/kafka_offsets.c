/*
 * kafka_offsets.c
 *		What the database holds about each partition: its offset, and any halt.
 *
 * A halt is stored because its evidence may be gone by the next restart, and so
 * that health() shows it.  Setting the partition's offset lifts it.
 *
 * Like a batch, a write here counts only if the database still has the offset
 * that this consumer last saw.
 */
#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "kafka_in.h"

#define HALT_CHECK_MS 1000

static const char *const offsets_sql =
	"SELECT o.partition::bigint, o.next_offset, o.last_record, o.halted"
	"  FROM retry_queue.relay_target($1, $2) t (id)"
	"  LEFT JOIN retry_queue.relay_offsets o"
	"    ON o.target_id = t.id AND o.consumer_group = $3"
	"   AND o.kafka_topic = $4";

enum OffsetsColumn
{
	PARTITION,
	NEXT_OFFSET,
	LAST_RECORD,
	HALTED
};

static const char *const note_sql =
	"SELECT retry_queue.relay_note_partition("
	"  $1, $2, $3, $4, $5, $6, $7, nullif($8, ''))";

/* Runs a query until it works.  Returns NULL if the relay stops first. */
static PGresult *
run_until_done(Consumer *consumer, const char *sql, const Param *params,
			   int count)
{
	PGresult *rows;

	do
		rows = rq_db_run(&consumer->target.db, sql, params, count);
	while (rows == NULL && !rq_stopping());
	return rows;
}

static PGresult *
read_offsets(Consumer *consumer)
{
	Param params[] = {OFFSETS_KEY(consumer->route)};

	return run_until_done(consumer, offsets_sql, params, lengthof(params));
}

/* Returns the partition's row among the offsets, or -1. */
static int
find_row(const PGresult *offsets, const Partition *partition)
{
	for (int row = 0; row < PQntuples(offsets); row++)
		if (rq_db_bigint(offsets, row, PARTITION) == partition->id)
			return row;
	return -1;
}

/*
 * Stores the position, with a reason to halt there unless that is empty.  If
 * the database has another offset by then, the consumer is outdated instead.
 */
bool
rq_offsets_store(Consumer *consumer, Partition *partition, const char *reason)
{
	Param params[] = {OFFSETS_KEY(consumer->route),
					  {.number = partition->id},
					  {.number = partition->stored},
					  {.number = partition->position},
					  {.text = reason}};
	PGresult *rows =
		run_until_done(consumer, note_sql, params, lengthof(params));
	bool stored = rows != NULL && *PQgetvalue(rows, 0, 0) != 0;

	assert(partition->stored < 0 || partition->stored == partition->position);
	PQclear(rows);
	if (stored)
		partition->stored = partition->position;
	else
		consumer->outdated = true;
	return stored;
}

static void
set_halted(const Consumer *consumer, Partition *partition, const char *reason)
{
	partition->halted = true;
	rq_log(consumer->route,
		   "warning: partition %" PRId32 " is halted at offset %" PRId64
		   ": %s. To go on, set its next_offset in retry_queue.relay_offsets; "
		   "retry_queue.relay_halted_partitions has the statement",
		   partition->id, partition->position, reason);
}

/* Halts a partition at its position, or finds the consumer outdated. */
void
rq_offsets_halt(Consumer *consumer, Partition *partition, const char *format,
				...)
{
	char reason[256];
	va_list arguments;

	va_start(arguments, format);
	(void) vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (rq_offsets_store(consumer, partition, reason))
		set_halted(consumer, partition, reason);
}

/* Puts each of these partitions where the database has it. */
void
rq_offsets_load(Consumer *consumer, const PartitionList *list)
{
	PGresult *offsets = read_offsets(consumer);

	if (offsets == NULL)
		consumer->outdated = true;
	for (int i = 0; i < list->cnt; i++)
	{
		Partition *partition =
			rq_partition_get(consumer, list->elems[i].partition);
		int row = find_row(offsets, partition);

		partition->stored =
			row >= 0 ? rq_db_bigint(offsets, row, NEXT_OFFSET) : -1;
		partition->last_record =
			row >= 0 ? rq_db_bigint(offsets, row, LAST_RECORD) : -1;
		partition->position = partition->stored;
		if (row >= 0 && !PQgetisnull(offsets, row, HALTED))
			set_halted(consumer, partition, PQgetvalue(offsets, row, HALTED));
	}
	PQclear(offsets);
}

/*
 * While partitions are halted, keeps saying so, and looks whether a halt has
 * been lifted.  The consumer is then outdated, so a client never has to resume.
 */
void
rq_offsets_check_halts(Consumer *consumer)
{
	PGresult *offsets = NULL;
	int halted = 0;

	if (rq_now_ms() < consumer->next_halt_check)
		return;
	for (int i = 0; i < consumer->partition_count && !consumer->outdated; i++)
	{
		const Partition *partition = &consumer->partitions[i];
		int row;

		if (!partition->halted)
			continue;
		if (halted++ == 0)
			offsets = read_offsets(consumer);
		row = find_row(offsets, partition);
		consumer->outdated = row < 0 || PQgetisnull(offsets, row, HALTED);
	}
	PQclear(offsets);
	if (halted > 0 && !consumer->outdated)
		rq_warn(consumer->route,
				"%d partitions are halted; see "
				"retry_queue.relay_halted_partitions",
				halted);
	consumer->next_halt_check = rq_now_ms() + HALT_CHECK_MS;
}
