/*
 * ddl.c
 *		What others' DDL means for the extension's tables.
 *
 * The server's hooks call these functions in every database, whether it has the
 * extension or not.  A statement that would lose jobs is refused from a hook
 * and not from a trigger, because the tools that issue such statements often
 * disable triggers first.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "store/catalog.h"
#include "store/ddl.h"
#include "store/define.h"
#include "store/schedules.h"

/* The table of a trigger that the current command has just made. */
static Oid
table_of_new_trigger(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid table = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, SnapshotSelf,
							  1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		table = ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return table;
}

/*
 * Jobs are written without firing triggers, so a tool that follows a table's
 * changes through one, as pg_repack does, would lose some and bring others back.
 * A foreign key is enforced by triggers too.
 */
static void
check_trigger(Oid relid)
{
	RqTable table;

	if (rq_table_identify(relid, &table) && !rq_table_fires_triggers(table))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"table \"%s.%s\" cannot have triggers or be part of a foreign key",
				RQ_EXTENSION, get_rel_name(relid)),
			errdetail("retry_queue writes it without firing triggers."),
			errhint(
				"Run pg_repack with --exclude-extension=retry_queue, and shrink this table with VACUUM FULL."));
}

/* The tables refer to each other, and shared memory holds counts of their rows. */
static void
check_truncate(Oid relid)
{
	RqTable table;

	if (rq_table_identify(relid, &table))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot truncate table \"%s.%s\"", RQ_EXTENSION,
				   get_rel_name(relid)),
			errhint(
				"Remove jobs with retry_queue.purge, or a whole queue with retry_queue.drop_queue."));
}

/* For object_access_hook. */
void
rq_ddl_check(ObjectAccessType access, Oid class, Oid object)
{
	/* Our own scripts make triggers, and pg_upgrade makes them again. */
	if (IsBinaryUpgrade || rq_catalog_script_is_running())
		return;

	if (access == OAT_POST_CREATE && class == TriggerRelationId)
		check_trigger(table_of_new_trigger(object));
	else if (access == OAT_TRUNCATE)
		check_truncate(object);
}

/* Is this a rule that the executor checks, and our own writes would pass by? */
static bool
is_unenforced(const Node *node)
{
	ListCell *cell;

	if (IsA(node, Constraint))
	{
		ConstrType type = ((const Constraint *) node)->contype;

		return type == CONSTR_CHECK || type == CONSTR_NOTNULL ||
			   type == CONSTR_EXCLUSION;
	}
	foreach (cell, ((const ColumnDef *) node)->constraints)
		if (is_unenforced(lfirst(cell)))
			return true;
	return false;
}

/* Before ALTER TABLE or ALTER SEQUENCE, which checks rights and takes the lock. */
void
rq_ddl_check_alter(const AlterTableStmt *statement)
{
	Oid extension = get_extension_oid(RQ_EXTENSION, true);
	RqTable table;
	ListCell *cell;
	Oid relid;

	if (!OidIsValid(extension) || IsBinaryUpgrade ||
		rq_catalog_script_is_running())
		return;
	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	if (!OidIsValid(relid) ||
		getExtensionOfObject(RelationRelationId, relid) != extension)
		return;

	foreach (cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);
		AlterTableType type = command->subtype;

		if (type == AT_SetUnLogged)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("\"%s.%s\" cannot be unlogged", RQ_EXTENSION,
					   get_rel_name(relid)),
				errdetail("A crash would empty it."),
				errhint(
					"For faster commits, give a queue durability => 'relaxed'."));
		if ((type == AT_SetNotNull ||
			 ((type == AT_AddConstraint || type == AT_AddColumn) &&
			  is_unenforced(command->def))) &&
			rq_table_identify(relid, &table) &&
			!rq_table_fires_triggers(table))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot add a constraint to table \"%s.%s\"",
						   RQ_EXTENSION, get_rel_name(relid)),
					errdetail(
						"retry_queue writes it without checking constraints."),
					errhint("Check the values before you enqueue them."));
	}
}

/* Does this name a function that an older version had, and this one lacks? */
static bool
is_retired(const ObjectWithArgs *function)
{
	static const char *const retired[] = {RQ_EXTENSION ".cluster_route"};

	for (size_t i = 0; i < lengthof(retired); i++)
		if (strcmp(NameListToString(function->objname), retired[i]) == 0)
			return OidIsValid(get_extension_oid(RQ_EXTENSION, true)) &&
				   FuncnameGetCandidates(function->objname, -1, NIL, false,
										 false, false, true) == NULL;
	return false;
}

/* Does this name one of our functions by a signature that has since grown? */
static bool
has_shorter_signature(const ObjectWithArgs *function)
{
	FuncCandidateList found;
	ListCell *cell;

	if (function->args_unspecified || list_length(function->objname) != 2 ||
		strcmp(strVal(linitial(function->objname)), RQ_EXTENSION) != 0 ||
		!OidIsValid(get_extension_oid(RQ_EXTENSION, true)))
		return false;

	/* The functions that a call with that many arguments could mean. */
	found = FuncnameGetCandidates(function->objname,
								  list_length(function->objargs), NIL, false,
								  true, false, true);
	if (found == NULL || found->next != NULL || found->ndargs == 0)
		return false;

	foreach (cell, function->objargs)
		if (LookupTypeNameOid(NULL, lfirst(cell), true) !=
			found->args[foreach_current_index(cell)])
			return false;
	return true;
}

/*
 * A dump names a function by its whole signature, so the grants in an older
 * version's dump would fail wherever a function has gained optional arguments.
 * Returns the statement, or a copy that names such a function by its name alone.
 * The copy leaves out retired functions; the result is NULL if no other is left.
 */
PlannedStmt *
rq_ddl_adapt_grant(PlannedStmt *planned)
{
	GrantStmt *grant = (GrantStmt *) planned->utilityStmt;
	ListCell *cell;

	if (!IsA(grant, GrantStmt) || grant->targtype != ACL_TARGET_OBJECT ||
		grant->objtype != OBJECT_FUNCTION)
		return planned;

	planned = copyObject(planned);
	grant = castNode(GrantStmt, planned->utilityStmt);
	foreach (cell, grant->objects)
	{
		ObjectWithArgs *function = lfirst_node(ObjectWithArgs, cell);

		if (is_retired(function))
			grant->objects = foreach_delete_current(grant->objects, cell);
		else if (has_shorter_signature(function))
		{
			function->args_unspecified = true;
			function->objargs = function->objfuncargs = NIL;
		}
	}
	return grant->objects != NIL ? planned : NULL;
}

/*
 * Queues, topics and schedules follow a role's other objects, since a handler
 * needs the rights to those.  The server has run the statement, and so has
 * checked that the caller has the privileges of all the roles in it.
 */
void
rq_ddl_reassign_owned(const ReassignOwnedStmt *statement)
{
	Oid heir = get_rolespec_oid(statement->newrole, false);
	ListCell *cell;

	if (!rq_catalog_try_enter())
		return;

	foreach (cell, statement->roles)
	{
		Oid role = get_rolespec_oid(lfirst(cell), false);

		rq_define_reassign(role, heir);
		rq_schedules_reassign(role, heir);
	}
}
