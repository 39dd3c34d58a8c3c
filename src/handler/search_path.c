/*
 * search_path.c
 *		The search_path that a queue's handler runs with.
 *
 * It is the one kept with the queue, or else the one that the queue's owner
 * gets on connecting to this database.  A worker has connected as the owner,
 * so it has the latter already.  The caller of dispatch or try_now may have
 * logged in as anyone and set anything, so there it is worked out.
 *
 * Temporary tables come before any path.  A handler may count on that for its
 * own, but its caller's are not there in a worker.  So the temporary schema goes
 * last if, and only if, one of the caller's would hide a table on the path.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "handler/search_path.h"
#include "store/sql.h"

#define SETTING "search_path"

static char *path_at_server_start;

/* The session's temporary relations that handlers have made. */
static List *made_by_handlers;

/* In the postmaster, before any role's or client's setting can hide it. */
void
rq_search_path_note_server_start(void)
{
	path_at_server_start = MemoryContextStrdup(
		TopMemoryContext, GetConfigOption(SETTING, false, false));
}

/*
 * The whole server's.  A session keeps no trace of that once its own has
 * replaced it, so after each reload we look in the configuration files.
 */
static const char *
server_path(void)
{
	static TimestampTz read_at;
	static char *path;

	if (path == NULL || read_at != PgReloadTime)
	{
		List *found = rq_sql_run("SELECT setting FROM pg_file_settings"
								 " WHERE lower(name) = '" SETTING "'"
								 "   AND error IS NULL ORDER BY seqno",
								 0, NULL);
		char *previous = path;

		path = MemoryContextStrdup(
			TopMemoryContext, found ? llast(found) : path_at_server_start);
		read_at = PgReloadTime;
		if (previous != NULL)
			pfree(previous);
	}
	return path;
}

/* The path in an array of "name=value", or NULL. */
static char *
path_among(Datum settings)
{
	Datum *elements;
	int count;

	deconstruct_array(DatumGetArrayTypeP(settings), TEXTOID, -1, false,
					  TYPALIGN_INT, &elements, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		char *setting = TextDatumGetCString(elements[i]);

		if (strncmp(setting, SETTING "=", strlen(SETTING "=")) == 0)
			return setting + strlen(SETTING "=");
	}
	return NULL;
}

/* What ALTER ROLE or ALTER DATABASE has set, or NULL.  InvalidOid is "all". */
static char *
stored_path(Relation settings, Oid database, Oid role)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	char *path = NULL;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(role));
	scan = systable_beginscan(settings, DbRoleSettingDatidRolidIndexId, true,
							  NULL, lengthof(keys), keys);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum config = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
									RelationGetDescr(settings), &isnull);

		path = isnull ? NULL : path_among(config);
	}
	systable_endscan(scan);
	return path;
}

static const char *
login_path(Oid role)
{
	/* In the server's order of precedence. */
	const Oid scopes[][2] = {{MyDatabaseId, role},
							 {InvalidOid, role},
							 {MyDatabaseId, InvalidOid},
							 {InvalidOid, InvalidOid}};
	Relation settings = table_open(DbRoleSettingRelationId, AccessShareLock);
	const char *path = NULL;

	for (size_t i = 0; i < lengthof(scopes) && path == NULL; i++)
		path = stored_path(settings, scopes[i][0], scopes[i][1]);
	table_close(settings, AccessShareLock);
	return path ? path : server_path();
}

static List *
temporary_relations(void)
{
	List *relations = NIL;
	Oid schema;
	Oid toast_schema;
	ScanKeyData keys[2];
	Relation depend;
	SysScanDesc scan;
	HeapTuple tuple;

	GetTempNamespaceState(&schema, &toast_schema);
	if (!OidIsValid(schema))
		return NIL;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(schema));
	depend = table_open(DependRelationId, AccessShareLock);
	scan = systable_beginscan(depend, DependReferenceIndexId, true, NULL,
							  lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);

		if (form->classid == RelationRelationId)
			relations = lappend_oid(relations, form->objid);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return relations;
}

static void
set_path(const char *path)
{
	set_config_option(SETTING, path, PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
}

/* With the temporary schema last, is one of these not found by its name? */
static bool
any_has_a_namesake(const List *relations)
{
	ListCell *cell;

	foreach (cell, relations)
		if (!RelationIsVisible(lfirst_oid(cell)))
			return true;
	return false;
}

/*
 * Set the path until the current nesting level of settings ends.  Returns the
 * caller's temporary relations, for rq_search_path_end.
 */
List *
rq_search_path_begin(const RqQueue *queue, RqExecMode mode)
{
	const char *path = queue->search_path;
	List *callers = NIL;

	if (!rq_exec(mode)->in_worker)
	{
		path = path ? path : login_path(queue->acl.owner);
		callers = list_difference_oid(temporary_relations(), made_by_handlers);
	}
	if (callers != NIL)
	{
		set_path(psprintf("%s%spg_temp", path,
						  path[strspn(path, " \t\r\n")] != '\0' ? ", " : ""));
		if (any_has_a_namesake(callers))
			return callers;
	}
	if (path != NULL)
		set_path(path);
	return callers;
}

/* The handler has returned.  Note which temporary relations it has left. */
void
rq_search_path_end(RqExecMode mode, const List *callers)
{
	List *all;
	MemoryContext old;

	if (rq_exec(mode)->in_worker)
		return;

	CommandCounterIncrement();
	all = temporary_relations();
	old = MemoryContextSwitchTo(TopMemoryContext);
	list_free(made_by_handlers);
	made_by_handlers = NIL; /* in case we run out of memory */
	made_by_handlers = list_difference_oid(all, callers);
	MemoryContextSwitchTo(old);
}
