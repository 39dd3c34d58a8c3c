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

#define RQ_RELATION_ID(name, id, ...) id,

/* clang-format off */

typedef enum RqTable
{
	RQ_EACH_TABLE(RQ_RELATION_ID, RQ_SKIP, RQ_SKIP)
	RQ_FIRST_DATA_TABLE,
	RQ_LAST_CONFIG_TABLE = RQ_FIRST_DATA_TABLE - 1,
	RQ_EACH_TABLE(RQ_SKIP, RQ_RELATION_ID, RQ_SKIP)
	RQ_TABLES
} RqTable;

typedef enum RqIndex
{
	RQ_EACH_INDEX(RQ_RELATION_ID, RQ_SKIP)
	RQ_FIRST_FLOORED_INDEX,
	RQ_LAST_PLAIN_INDEX = RQ_FIRST_FLOORED_INDEX - 1,
	RQ_EACH_INDEX(RQ_SKIP, RQ_RELATION_ID)
	RQ_INDEXES
} RqIndex;

/* clang-format on */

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

static inline bool
rq_table_fires_triggers(RqTable table)
{
	return table < RQ_FIRST_DATA_TABLE;
}

#endif /* RQ_CATALOG_H */
