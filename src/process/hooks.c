/*
 * hooks.c
 *		Noticing the statements of others that concern us.
 *
 * These run in every backend, in databases without the extension too.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "process/hooks.h"
#include "shared/pool.h"
#include "shared/prepared.h"
#include "shared/xact_state.h"
#include "store/catalog.h"
#include "store/ddl.h"

/* As long as the server itself waits for a database's sessions to go. */
#define PREEMPT_WAIT_MS 5000
#define PREEMPT_STEP_MS 10

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

static DefElem *
option_named(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	return NULL;
}

/* The database that a statement needs to have to itself, if any. */
static const char *
database_needed(Node *statement)
{
	DefElem *template;

	switch (nodeTag(statement))
	{
		case T_DropdbStmt:
			return ((DropdbStmt *) statement)->dbname;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
				return ((RenameStmt *) statement)->subname;
			return NULL;
		case T_AlterDatabaseStmt:
			if (option_named(((AlterDatabaseStmt *) statement)->options,
							 "tablespace"))
				return ((AlterDatabaseStmt *) statement)->dbname;
			return NULL;
		case T_CreatedbStmt:
			template = option_named(((CreatedbStmt *) statement)->options,
									"template");
			return template && template->arg ? defGetString(template) : NULL;
		default:
			return NULL;
	}
}

static void
wait_for_processes_to_leave(Oid database)
{
	for (int waited = 0;
		 waited < PREEMPT_WAIT_MS && rq_pool_preempt(database, 0, true) > 0;
		 waited += PREEMPT_STEP_MS)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(PREEMPT_STEP_MS * 1000L);
	}
}

static void
unblock_database(int code, Datum arg)
{
	rq_pool_block_database(InvalidOid);
}

static bool
drops_extension(const DropStmt *statement)
{
	ListCell *cell;

	if (statement->removeType != OBJECT_EXTENSION)
		return false;
	foreach (cell, statement->objects)
		if (strcmp(strVal(lfirst(cell)), RQ_EXTENSION) == 0)
			return true;
	return false;
}

/*
 * The extension is about to be dropped or updated.  Send our processes away, and
 * take the lock that everyone else takes first, so as not to deadlock with them.
 */
static void
shut_everyone_out(void)
{
	Oid table =
		get_relname_relid("queue", get_namespace_oid(RQ_EXTENSION, true));

	if (!OidIsValid(table) || !superuser() || RecoveryInProgress())
		return;
	rq_pool_block_database(MyDatabaseId);
	PG_ENSURE_ERROR_CLEANUP(unblock_database, 0);
	{
		wait_for_processes_to_leave(MyDatabaseId);
		LockRelationOid(table, AccessExclusiveLock);
	}
	PG_END_ENSURE_ERROR_CLEANUP(unblock_database, 0);
	unblock_database(0, 0);
}

/*
 * A role or database has changed in a way that a session notices only when it
 * connects, so the processes in this RQ_SCOPE are replaced.  Most roles have
 * nothing to do with us, and a change to one of them costs the queues nothing.
 */
static void
reconnect(int64 scope)
{
	bool concerns_us = !OidIsValid((Oid) scope);

	for (int i = 0; i < rq_entries_count() && !concerns_us; i++)
	{
		RqEntryInfo info = rq_entry_info(rq_entry_at(i));

		concerns_us =
			rq_scope_includes(scope, info.key.database, info.profile.run_as);
	}

	rq_pool_dismiss(scope);
	if (concerns_us)
		rq_pool_ask_launcher(RQ_LAUNCHER_FORGET_SETTINGS);
}

/* A NULL role or database stands for all; one that does not exist, for none. */
static void
reconnect_at_commit(const char *database_name, const RoleSpec *role_spec)
{
	Oid database =
		database_name ? get_database_oid(database_name, true) : InvalidOid;
	Oid role = InvalidOid;

	if (role_spec != NULL && role_spec->roletype != ROLESPEC_PUBLIC)
		role = get_rolespec_oid(role_spec, true);
	if ((database_name == NULL || OidIsValid(database)) &&
		(role_spec == NULL || OidIsValid(role)))
		rq_xact_at_commit(reconnect, RQ_SCOPE(database, role));
}

/*
 * CONNECT may have been granted or revoked.  Anyone can issue the statement, for
 * a mere warning, so only the database's owner gets to restart our processes.
 */
static void
notice_grant(const GrantStmt *statement)
{
	ListCell *cell;

	foreach (cell,
			 statement->objtype == OBJECT_DATABASE ? statement->objects : NIL)
	{
		Oid database = get_database_oid(strVal(lfirst(cell)), true);

		if (OidIsValid(database) && rq_owns_database(database, GetUserId()))
			reconnect_at_commit(strVal(lfirst(cell)), NULL);
	}
}

/* The commit actions noted here are forgotten if the statement fails. */
static void
before_statement(Node *statement)
{
	ListCell *cell;

	switch (nodeTag(statement))
	{
		case T_TransactionStmt:
			if (((TransactionStmt *) statement)->kind == TRANS_STMT_PREPARE)
				rq_prepared_announce(((TransactionStmt *) statement)->gid);
			break;
		case T_DropStmt:
			if (drops_extension((DropStmt *) statement))
				shut_everyone_out();
			break;
		case T_AlterExtensionStmt:
			if (strcmp(((AlterExtensionStmt *) statement)->extname,
					   RQ_EXTENSION) == 0)
			{
				shut_everyone_out();
				rq_xact_at_commit(reconnect,
								  RQ_SCOPE(MyDatabaseId, InvalidOid));
			}
			break;
		case T_AlterDatabaseStmt:
			reconnect_at_commit(((AlterDatabaseStmt *) statement)->dbname,
								NULL);
			break;
		case T_AlterDatabaseSetStmt:
			reconnect_at_commit(((AlterDatabaseSetStmt *) statement)->dbname,
								NULL);
			break;
		case T_AlterRoleStmt:
			reconnect_at_commit(NULL, ((AlterRoleStmt *) statement)->role);
			break;
		case T_AlterRoleSetStmt:
			reconnect_at_commit(((AlterRoleSetStmt *) statement)->database,
								((AlterRoleSetStmt *) statement)->role);
			break;
		case T_DropRoleStmt:
			foreach (cell, ((DropRoleStmt *) statement)->roles)
				reconnect_at_commit(NULL, lfirst(cell));
			rq_xact_at_commit(rq_entries_ask_tidy, 0);
			break;
		case T_AlterTableStmt:
			rq_ddl_check_alter((AlterTableStmt *) statement);
			break;
		case T_GrantStmt:
			notice_grant((GrantStmt *) statement);
			break;
		default:
			break;
	}
}

/* The statement if it is COMMIT or ROLLBACK PREPARED, else NULL. */
static TransactionStmt *
as_finish_prepared(Node *node)
{
	TransactionStmt *statement = (TransactionStmt *) node;

	return IsA(node, TransactionStmt) &&
				   (statement->kind == TRANS_STMT_COMMIT_PREPARED ||
					statement->kind == TRANS_STMT_ROLLBACK_PREPARED)
			   ? statement
			   : NULL;
}

static void
process_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
#define CARRY_ON()                                                            \
	next_utility_hook(planned, query, read_only_tree, context, parameters,    \
					  environment, destination, completion)

	Node *statement = planned->utilityStmt;
	NodeTag tag = nodeTag(statement);
	TransactionStmt *finish = as_finish_prepared(statement);
	const char *name = database_needed(statement);
	Oid database = name ? get_database_oid(name, true) : InvalidOid;

	planned = rq_ddl_adapt_grant(planned);
	if (planned == NULL)
		return;
	before_statement(statement);
	if (finish != NULL)
	{
		uint64 record = rq_prepared_before_finish(finish->gid);

		CARRY_ON();
		rq_prepared_after_finish(record,
								 finish->kind == TRANS_STMT_COMMIT_PREPARED);
	}
	else if (OidIsValid(database) && rq_owns_database(database, GetUserId()))
	{
		rq_pool_block_database(database);
		PG_ENSURE_ERROR_CLEANUP(unblock_database, 0);
		{
			wait_for_processes_to_leave(database);
			CARRY_ON();
		}
		PG_END_ENSURE_ERROR_CLEANUP(unblock_database, 0);
		unblock_database(0, 0);
	}
	else
		CARRY_ON();

	if (tag == T_CreatedbStmt || tag == T_DropdbStmt)
		rq_xact_at_commit(rq_pool_ask_launcher, RQ_LAUNCHER_LIST_DATABASES);
	else if (tag == T_ReassignOwnedStmt)
		rq_ddl_reassign_owned((ReassignOwnedStmt *) statement);
}

static void
forget_queues(int64 install)
{
	rq_entries_detach(MyDatabaseId, (Oid) install);
}

static void
object_access(ObjectAccessType access, Oid class, Oid object, int sub_id,
			  void *arg)
{
	rq_ddl_check(access, class, object);
	if (access == OAT_DROP && class == ExtensionRelationId &&
		object == get_extension_oid(RQ_EXTENSION, true))
		rq_xact_at_commit(forget_queues, object);
	if (next_access_hook)
		next_access_hook(access, class, object, sub_id, arg);
}

void
rq_hooks_install(void)
{
	next_utility_hook =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_access_hook = object_access_hook;
	object_access_hook = object_access;
}
