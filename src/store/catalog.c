/*
 * catalog.c
 *		Finding and opening the extension's tables.
 *
 * The OIDs are cached, and looked up again after any relcache invalidation of
 * one of the tables.  That is also when the library checks that the installed SQL
 * objects have its format, since it reads rows and arguments by position.  The
 * version does not matter, so a release that keeps the format needs no update.
 *
 * Every transaction locks the table "queue" before any other, so DROP
 * EXTENSION can shut everyone out by locking that one first.  An invalidation
 * of that table doubles as the signal that the configuration has changed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_am.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "store/catalog.h"
#include "store/format.h"
#include "store/layout.h"

static const struct
{
	const char *name;
	int natts;
} tables[RQ_TABLES] = {
#define DESCRIBE(name, id, ...) [id] = {#name, Natts_##name},
	RQ_EACH_TABLE(DESCRIBE, DESCRIBE, RQ_SKIP)};

static const struct
{
	const char *name;
	RqTable table;
} indexes[RQ_INDEXES] = {
#define DESCRIBE_INDEX(name, id, table) [id] = {#name, table},
	RQ_EACH_INDEX(DESCRIBE_INDEX, DESCRIBE_INDEX)};

RqCatalog rq_catalog;

static uint64 invalidations = 1;
static uint64 looked_up_at; /* "invalidations" when rq_catalog was filled */
static uint64 config_version = 1;

static TupleDesc descs[RQ_TABLES];
static uint64 checked_at[RQ_TABLES]; /* rq_catalog.version */

/* Locks known to be held, to save asking the lock manager for each row. */
static LOCKMODE held[RQ_TABLES];

static void
relation_invalidated(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == rq_catalog.tables[RQ_TABLE_QUEUE])
		config_version++;
	for (int table = 0; table < RQ_TABLES; table++)
		if (!OidIsValid(relid) || relid == rq_catalog.tables[table])
			invalidations++;
}

static void
roles_invalidated(Datum arg, int cache, uint32 hash)
{
	config_version++;
}

static void
transaction_ended(XactEvent event, void *arg)
{
	memset(held, 0, sizeof(held));
}

static void
subtransaction_ended(SubXactEvent event, SubTransactionId id,
					 SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		memset(held, 0, sizeof(held));
}

static void
register_callbacks(void)
{
	static bool registered;

	if (registered)
		return;
	registered = true;
	CacheRegisterRelcacheCallback(relation_invalidated, 0);
	CacheRegisterSyscacheCallback(AUTHOID, roles_invalidated, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, roles_invalidated, 0);
	RegisterXactCallback(transaction_ended, NULL);
	RegisterSubXactCallback(subtransaction_ended, NULL);
}

static void
report_damage(const char *name)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("relation \"%s.%s\" is missing or has been altered",
			   RQ_EXTENSION, name),
		errhint(
			"Undo the change, run ALTER EXTENSION retry_queue UPDATE, or restore the extension from a dump."));
}

static Oid
relation_named(const char *name, Oid schema)
{
	Oid relid = get_relname_relid(name, schema);

	if (!OidIsValid(relid))
		report_damage(name);
	return relid;
}

/* Read pg_extension.  Returns the schema, or InvalidOid if not installed. */
static Oid
look_up_extension(void)
{
	Relation relation = table_open(ExtensionRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	Oid schema = InvalidOid;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber,
				F_NAMEEQ, CStringGetDatum(RQ_EXTENSION));
	scan = systable_beginscan(relation, ExtensionNameIndexId, true, NULL, 1,
							  &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
	{
		Form_pg_extension form = (Form_pg_extension) GETSTRUCT(tuple);
		bool isnull;
		char *version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion,
						 RelationGetDescr(relation), &isnull));

		rq_format_check(form->extnamespace, version);
		schema = form->extnamespace;
		if (rq_catalog.install != form->oid)
			config_version++;
		rq_catalog.install = form->oid;
		rq_catalog.owner = form->extowner;
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return schema;
}

static bool
look_up(void)
{
	uint64 seen = invalidations;
	Oid schema;

	register_callbacks();
	schema = look_up_extension();
	if (!OidIsValid(schema))
		return false;

	for (int table = 0; table < RQ_TABLES; table++)
	{
		Oid relid = relation_named(tables[table].name, schema);

		if (rq_catalog.tables[table] != relid)
			held[table] = NoLock;
		rq_catalog.tables[table] = relid;
	}
	for (int index = 0; index < RQ_INDEXES; index++)
		rq_catalog.indexes[index] =
			relation_named(indexes[index].name, schema);
	rq_catalog.job_sequence = relation_named("job_id", schema);
	rq_catalog.object_sequence = relation_named("object_id", schema);
	rq_catalog.version++;
	looked_up_at = seen;
	return true;
}

/* Returns false if the extension is not installed. */
static bool
lock_table(RqTable table, LOCKMODE mode)
{
	while (looked_up_at != invalidations || held[table] < mode)
	{
		if (looked_up_at != invalidations && !look_up())
			return false;
		LockRelationOid(rq_catalog.tables[table], mode);
		held[table] = Max(held[table], mode);
	}
	return true;
}

static void
report_not_installed(void)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("extension \"%s\" is not installed", RQ_EXTENSION),
			errhint("Run CREATE EXTENSION retry_queue."));
}

/* Begin using the extension.  Returns false if it is not installed. */
bool
rq_catalog_try_enter(void)
{
	AcceptInvalidationMessages();
	return lock_table(RQ_TABLE_QUEUE, AccessShareLock);
}

/* The same, but also false if it is another installation than this. */
bool
rq_catalog_try_reenter(Oid install)
{
	return rq_catalog_try_enter() && rq_catalog.install == install;
}

void
rq_catalog_enter(void)
{
	if (!rq_catalog_try_enter())
		report_not_installed();
}

/* Advances whenever queues, topics, grants or roles may have changed. */
uint64
rq_catalog_config_version(void)
{
	return config_version;
}

/* Advance the configuration's version, in other backends when we commit. */
void
rq_catalog_config_changed(void)
{
	CacheInvalidateRelcacheByRelid(rq_catalog.tables[RQ_TABLE_QUEUE]);
	config_version++;
}

/*
 * Keep a descriptor that outlives the relation's opening.  The previous one may
 * still be in use, so it is freed when the transaction ends.
 */
static void
remember_layout(RqTable table, Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	TupleDesc known = descs[table];
	MemoryContext context;
	MemoryContext old;

	if (checked_at[table] == rq_catalog.version)
		return;

	if (desc->natts != tables[table].natts ||
		relation->rd_rel->relam != HEAP_TABLE_AM_OID)
		report_damage(tables[table].name);
	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attisdropped)
			report_damage(tables[table].name);

	context = AllocSetContextCreate(CurrentMemoryContext, "retry_queue layout",
									ALLOCSET_SMALL_SIZES);
	old = MemoryContextSwitchTo(context);
	descs[table] = CreateTupleDescCopy(desc);
	MemoryContextSwitchTo(old);
	MemoryContextSetParent(context, CacheMemoryContext);
	if (known != NULL)
		MemoryContextSetParent(GetMemoryChunkContext(known),
							   TopTransactionContext);
	checked_at[table] = rq_catalog.version;
}

/* The lock lasts until the transaction ends. */
Relation
rq_table_open(RqTable table, LOCKMODE mode)
{
	Relation relation;

	if (!lock_table(table, mode))
		report_not_installed();
	relation = table_open(rq_catalog.tables[table], NoLock);
	Assert(CheckRelationLockedByMe(relation, mode, true));
	remember_layout(table, relation);
	return relation;
}

/* Lock a table for writing, unless that would mean waiting. */
bool
rq_table_try_lock(RqTable table)
{
	if (!ConditionalLockRelationOid(rq_catalog.tables[table],
									RowExclusiveLock))
		return false;
	held[table] = Max(held[table], RowExclusiveLock);
	return true;
}

void
rq_table_close(Relation relation)
{
	table_close(relation, NoLock);
}

TupleDesc
rq_table_desc(RqTable table)
{
	if (checked_at[table] != rq_catalog.version)
		rq_table_close(rq_table_open(table, AccessShareLock));
	return descs[table];
}

RqTable
rq_index_table(RqIndex index)
{
	return indexes[index].table;
}

/* Is this relation one of our tables, and which?  This locks none of them. */
bool
rq_table_identify(Oid relid, RqTable *table)
{
	Oid extension = get_extension_oid(RQ_EXTENSION, true);

	if (!OidIsValid(extension) ||
		getExtensionOfObject(RelationRelationId, relid) != extension)
		return false;
	for (*table = 0; *table < RQ_TABLES; (*table)++)
		if (strcmp(get_rel_name(relid), tables[*table].name) == 0)
			return true;
	return false;
}

/* Is the extension being installed or updated by this backend? */
bool
rq_catalog_script_is_running(void)
{
	return creating_extension &&
		   get_extension_oid(RQ_EXTENSION, true) == CurrentExtensionObject;
}
