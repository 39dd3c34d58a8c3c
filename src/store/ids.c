/*
 * ids.c
 *		The ids of jobs, queues and topics.
 *
 * Inserting a job checks no uniqueness, so an id must never be given twice, even
 * if its sequence has been set back or, as on a logical subscriber, never
 * advanced.  Therefore each reservation of ids first moves the sequence past the
 * greatest id that is stored.  Setting a sequence always ends its reservation.
 */
#include "postgres.h"

#include "internals/sequence.h"
#include "store/ids.h"
#include "store/scan.h"
#include "store/sql.h"

/* The greater of "id" and the greatest id in the index, dead rows' included. */
static int64
greatest_in(RqIndex index, int64 id)
{
	RqScan scan;

	rq_scan_open(&scan, index);
	rq_scan_where(&scan, 1, BTGreaterStrategyNumber, Int64GetDatum(id));
	rq_scan_next_entry(&scan, BackwardScanDirection, &id);
	rq_scan_close(&scan);
	return id;
}

/* No job so far has a greater id. */
int64
rq_job_last_id(void)
{
	int64 id =
		greatest_in(RQ_JOB_BY_ID, rq_sequence_last(rq_catalog.job_sequence));

	/*
	 * Producers do not wait for a VACUUM FULL or REINDEX of history, unless the
	 * sequence may have been set back.
	 */
	if (rq_table_try_lock(RQ_TABLE_HISTORY) ||
		!rq_sequence_is_reserved(rq_catalog.job_sequence))
		id = greatest_in(RQ_HISTORY_BY_ID, id);
	return id;
}

/* The log of changes outlives a queue or topic, and its id says who may read that. */
static int64
last_object_id(void)
{
	return pg_strtoint64(linitial(rq_sql_run(
		"SELECT greatest((SELECT max(id) FROM retry_queue.queue),"
		"                (SELECT max(id) FROM retry_queue.topic),"
		"                (SELECT max(object_id) FROM retry_queue.change"
		"                  WHERE last_owner IS NOT NULL), 0)",
		0, NULL)));
}

static inline int64
next_id(Oid sequence, int64 (*last_stored)(void))
{
	int64 id;

	while (!rq_sequence_try_next(sequence, &id))
		rq_sequence_reserve(sequence, last_stored());
	return id;
}

/* Ids follow the order of the calls, across all sessions. */
int64
rq_job_next_id(void)
{
	return next_id(rq_catalog.job_sequence, rq_job_last_id);
}

/* For a queue or a topic. */
int32
rq_ids_next_object(void)
{
	return (int32) next_id(rq_catalog.object_sequence, last_object_id);
}

/*
 * A logical subscriber must give no job id: its publisher would give the same
 * one, and that row could never be applied.
 */
void
rq_ids_check_not_replicated(const char *queue)
{
	if (RQ_SQL("SELECT srsubid FROM pg_subscription_rel WHERE srrelid = $1",
			   RQ_OID(rq_catalog.tables[RQ_TABLE_JOB])) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("queue \"%s\" gets its jobs by logical replication", queue),
			errhint(
				"Enqueue on the publisher, or drop the subscription and run SELECT retry_queue.activate();"));
}

/* Move the sequences past rows that have come from another database. */
void
rq_ids_catch_up(void)
{
	rq_table_close(rq_table_open(RQ_TABLE_HISTORY, RowExclusiveLock));
	rq_sequence_reserve(rq_catalog.job_sequence, rq_job_last_id());
	rq_sequence_reserve(rq_catalog.object_sequence, last_object_id());
}
