/*
 * catalog.h
 *		Finding and opening the extension's tables.
 */
#ifndef RQ_CATALOG_H
#define RQ_CATALOG_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "store/columns.h"

#define RQ_EXTENSION "retry_queue"

#define RQ_TABLE_ID(name, id, ...) id,

typedef enum RqTable
{
	RQ_EACH_TABLE(RQ_TABLE_ID, RQ_SKIP)
} RqTable;

#define RQ_TABLES (RQ_TABLE_REQUEST + 1)

typedef enum RqIndex
{
	RQ_QUEUE_BY_ID,
	RQ_QUEUE_BY_NAME,
	RQ_ACTIVATION_BY_QUEUE,
	RQ_PAUSE_BY_QUEUE,
	RQ_TOPIC_BY_ID,
	RQ_TOPIC_BY_NAME,
	RQ_PRIVILEGE_BY_OBJECT,
	RQ_SUBSCRIPTION_BY_QUEUE,
	RQ_JOB_BY_ID,
	RQ_JOB_BY_LANE,
	RQ_JOB_BY_TIMER,
	RQ_BODY_BY_JOB,
	RQ_HISTORY_BY_ID,
	RQ_HISTORY_BY_AGE,
	RQ_HISTORY_BY_KEY,
	RQ_HISTORY_BY_UNIQUE_KEY,
	RQ_RESULT_BY_AGE,
	RQ_EVENT_BY_JOB,
	RQ_REQUEST_BY_JOB,

	/* These are on (queue, [key,] position), and have floors. */
	RQ_JOB_BY_EXPIRY,
	RQ_JOB_BY_KEY,
	RQ_JOB_BY_UNIQUE_KEY,
	RQ_JOB_BY_ORDERING_KEY,
	RQ_PARKED_BY_ORDERING_KEY,
	RQ_LEASE_BY_ORDERING_KEY,
	RQ_REQUEST_BY_AGE
} RqIndex;

#define RQ_INDEXES (RQ_REQUEST_BY_AGE + 1)
#define RQ_FIRST_FLOORED_INDEX RQ_JOB_BY_EXPIRY

typedef struct RqCatalog
{
	uint64 version; /* advances each time the rest is looked up */
	Oid install;	/* the extension's OID */
	Oid owner;
	Oid job_sequence;
	Oid object_sequence;
	Oid tables[RQ_TABLES];
	Oid indexes[RQ_INDEXES];
} RqCatalog;

/* Good once rq_catalog_enter has been called in this transaction. */
extern RqCatalog rq_catalog;

extern bool rq_catalog_try_enter(void);
extern bool rq_catalog_try_reenter(Oid install);
extern void rq_catalog_enter(void);
extern bool rq_catalog_script_is_running(void);
extern uint64 rq_catalog_config_version(void);
extern void rq_catalog_config_changed(void);

extern Relation rq_table_open(RqTable table, LOCKMODE mode);
extern bool rq_table_try_lock(RqTable table);
extern void rq_table_close(Relation relation);
extern TupleDesc rq_table_desc(RqTable table);
extern RqTable rq_index_table(RqIndex index);
extern bool rq_table_identify(Oid relid, RqTable *table);

/* The configuration is written in SQL, and the tables from "job" on by write.c. */
static inline bool
rq_table_fires_triggers(RqTable table)
{
	return table < RQ_TABLE_JOB;
}

#endif /* RQ_CATALOG_H */
