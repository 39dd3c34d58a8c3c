/*
 * databases.c
 *		What the launcher knows of each database.
 *
 * Only a process connected to a database can tell whether it has queues, so
 * each gets one visit from a keeper, its "probe".  From then on whoever makes
 * a queue makes its entry too.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "process/databases.h"
#include "shared/queue_entry.h"

#define FOR_EACH_DATABASE(database, status)                                   \
	for (hash_seq_init(&(status), table());                                   \
		 ((database) = hash_seq_search(&(status))) != NULL;)

static HTAB *
table(void)
{
	static HTAB *databases;
	HASHCTL info = {.keysize = sizeof(Oid), .entrysize = sizeof(RqDatabase)};

	if (databases == NULL)
		databases = hash_create("retry_queue databases", 16, &info,
								HASH_ELEM | HASH_BLOBS);
	return databases;
}

static RqDatabase *
enter(Oid oid)
{
	bool found;
	RqDatabase *database = hash_search(table(), &oid, HASH_ENTER, &found);

	if (!found)
		*database = (RqDatabase){oid};
	return database;
}

static void
read_catalog(void)
{
	MemoryContext context = CurrentMemoryContext;
	Relation relation;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	relation = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(relation, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		RqDatabase *database = enter(form->oid);

		database->listed = true;
		database->connectable = form->datallowconn && !form->datistemplate &&
								form->datconnlimit != DATCONNLIMIT_INVALID_DB;
	}
	table_endscan(scan);
	table_close(relation, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(context);
}

/* Read pg_database, and free the entries of databases that are gone. */
void
rq_databases_list(void)
{
	HASH_SEQ_STATUS status;
	RqDatabase *database;

	/*
	 * Note the databases that have entries before reading the catalog.  One that
	 * gets its first entry later may be too new for us to see, and is not gone.
	 */
	for (int i = 0; i < rq_entries_count(); i++)
	{
		Oid oid = rq_entry_info(rq_entry_at(i)).key.database;

		if (OidIsValid(oid))
			enter(oid);
	}
	FOR_EACH_DATABASE (database, status)
		database->listed = false;

	read_catalog();

	FOR_EACH_DATABASE (database, status)
		if (!database->listed)
		{
			rq_entries_detach(database->oid, InvalidOid);
			hash_search(table(), &database->oid, HASH_REMOVE, NULL);
		}
}

/* NULL if it does not exist. */
RqDatabase *
rq_databases_find(Oid oid)
{
	if (hash_search(table(), &oid, HASH_FIND, NULL) == NULL)
		rq_databases_list();
	return hash_search(table(), &oid, HASH_FIND, NULL);
}

List *
rq_databases_to_probe(void)
{
	List *oids = NIL;
	HASH_SEQ_STATUS status;
	RqDatabase *database;

	FOR_EACH_DATABASE (database, status)
		if (!database->probed && rq_database_is_open(database))
			oids = lappend_oid(oids, database->oid);
	return oids;
}

void
rq_databases_probe_all(void)
{
	HASH_SEQ_STATUS status;
	RqDatabase *database;

	FOR_EACH_DATABASE (database, status)
		database->probed = false;
}

void
rq_databases_forget_settings(void)
{
	HASH_SEQ_STATUS status;
	RqDatabase *database;

	FOR_EACH_DATABASE (database, status)
		database->workers_off = false;
	rq_databases_list();
}
