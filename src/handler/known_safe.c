/*
 * known_safe.c
 *		What a handler may do in a transaction that it shares.
 *
 * A thing is safe if aborting a subtransaction undoes it, if it leaves nothing
 * for the next job to find, and if it gives the same answer whatever ran
 * earlier in the transaction.  Everything here is a list of what is known to
 * be so.  What we have never heard of, in a later server or in another
 * extension, is therefore unsafe, which costs speed and never an outcome.
 *
 * One thing that the next job would find is easy to miss.  PL/pgSQL keeps a
 * simple expression ready to run until the transaction ends, and with it the
 * check of the right to call each function, and the parsed and planned body of
 * each SQL function.  So whatever would change those is unsafe too.
 *
 * nextval is the one exception.  It cannot be undone, but sequences are
 * allowed to skip values, and nearly every handler that inserts calls it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/fmgrtab.h"
#include "utils/formatting.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "compat.h"
#include "handler/known_safe.h"
#include "internals/guc.h"
#include "store/catalog.h"

/* The server's own functions that are safe though their labels do not say so. */
static const char *const safe_builtins[] = {
	"array_sample",		"array_shuffle",
	"clock_timestamp",	"current_query",
	"current_schema",	"current_schemas",
	"currval",			"gen_random_uuid",
	"inet_client_addr", "inet_client_port",
	"inet_server_addr", "inet_server_port",
	"lastval",			"nextval",
	"pg_backend_pid",	"pg_is_in_recovery",
	"pg_sleep",			"pg_trigger_depth",
	"random",			"random_normal",
	"set_config",		"timeofday",
	"uuidv4",			"uuidv7",
};

/*
 * The same for C functions, by library and the beginning of the symbol.  Ours
 * call rq_run_peek before they look at jobs that may have been claimed.
 */
static const struct
{
	const char *library;
	const char *prefix;
} safe_symbols[] = {
	{"moddatetime", "moddatetime"},		 {"pgcrypto", "pg_gen_salt"},
	{"pgcrypto", "pg_random_"},			 {"unaccent", "unaccent_"},
	{"uuid-ossp", "uuid_generate_"},	 {RQ_EXTENSION, "rq_sql_backoff_"},
	{RQ_EXTENSION, "rq_sql_cancel"},	 {RQ_EXTENSION, "rq_sql_current_job"},
	{RQ_EXTENSION, "rq_sql_enqueue"},	 {RQ_EXTENSION, "rq_sql_envelope"},
	{RQ_EXTENSION, "rq_sql_give_up"},	 {RQ_EXTENSION, "rq_sql_publish"},
	{RQ_EXTENSION, "rq_sql_retry_in"},	 {RQ_EXTENSION, "rq_sql_snooze"},
	{RQ_EXTENSION, "rq_sql_checkpoint"}, {RQ_EXTENSION, "rq_sql_outcomes"},
	{RQ_EXTENSION, "rq_sql_signal"},	 {RQ_EXTENSION, "rq_sql_suspend"},
};

/*
 * Besides those with a dot in their names.  None changes how SQL is read, but
 * search_path, for which PL/pgSQL prepares its expressions anew.
 */
static const char *const safe_settings[] = {
	"application_name",	  "client_min_messages",
	"enable_bitmapscan",  "enable_hashjoin",
	"enable_indexscan",	  "enable_mergejoin",
	"enable_nestloop",	  "enable_seqscan",
	"enable_sort",		  "jit",
	"lock_timeout",		  "plan_cache_mode",
	"search_path",		  "statement_timeout",
	"synchronous_commit", "work_mem",
};

/*
 * A STABLE function changes nothing, and a PARALLEL SAFE one reads nothing that
 * is private to this process but what the server copies to parallel workers.
 * Of that, only the list of transactions in progress would show company.
 */
static bool
builtin_is_safe(Form_pg_proc proc)
{
	if (proc->provolatile == PROVOLATILE_IMMUTABLE)
		return true;
	if (proc->provolatile == PROVOLATILE_STABLE &&
		proc->proparallel == PROPARALLEL_SAFE)
		return proc->prorettype != PG_SNAPSHOTOID &&
			   proc->prorettype != TXID_SNAPSHOTOID;

	for (size_t i = 0; i < lengthof(safe_builtins); i++)
		if (strcmp(NameStr(proc->proname), safe_builtins[i]) == 0)
			return true;
	return false;
}

static char *
text_attribute(HeapTuple function, AttrNumber attribute)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, attribute, &isnull);

	return isnull ? pstrdup("") : TextDatumGetCString(value);
}

/* A function in LANGUAGE internal is a builtin under another name and label. */
static bool
alias_is_safe(HeapTuple function)
{
	char *symbol = text_attribute(function, Anum_pg_proc_prosrc);
	Oid builtin = fmgr_internal_function(symbol);

	pfree(symbol);
	return OidIsValid(builtin) && rq_function_is_safe(builtin);
}

static bool
symbol_is_safe(HeapTuple function)
{
	char *path = text_attribute(function, Anum_pg_proc_probin);
	char *symbol = text_attribute(function, Anum_pg_proc_prosrc);
	const char *slash = last_dir_separator(path);
	bool safe = false;

	for (size_t i = 0; i < lengthof(safe_symbols) && !safe; i++)
		safe =
			strcmp(slash ? slash + 1 : path, safe_symbols[i].library) == 0 &&
			strncmp(symbol, safe_symbols[i].prefix,
					strlen(safe_symbols[i].prefix)) == 0;
	pfree(path);
	pfree(symbol);
	return safe;
}

/* The literal 'now' is fixed when the body is parsed. */
static bool
body_is_safe(HeapTuple function)
{
	char *body = text_attribute(function, Anum_pg_proc_prosrc);
	char *lower = asc_tolower(body, strlen(body));
	bool safe = true;

	for (const char *now = lower; safe && (now = strstr(now, "now")); now++)
	{
		const char *before = now;

		while (before > lower && scanner_isspace(before[-1]))
			before--;
		safe = before == lower || now[strlen("now")] == '(' ||
			   (before[-1] != '\'' && before[-1] != '$');
	}
	pfree(body);
	pfree(lower);
	return safe;
}

static bool
judge_function(HeapTuple function)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(function);

	switch (proc->prolang)
	{
		case INTERNALlanguageId:
			return proc->oid <= fmgr_last_builtin_oid
					   ? builtin_is_safe(proc)
					   : alias_is_safe(function);
		case ClanguageId:
			/* initdb makes those of PL/pgSQL, encodings and dictionaries. */
			return proc->provolatile == PROVOLATILE_IMMUTABLE ||
				   proc->oid < FirstNormalObjectId || symbol_is_safe(function);
		case SQLlanguageId:
			return proc->oid < FirstNormalObjectId || body_is_safe(function);
		default:
			/*
			 * Of the other languages initdb makes only PL/pgSQL, whose every step
			 * comes here in its turn, as does SQL's.  Any other, even a trusted
			 * one, has variables that outlive an abort.
			 */
			return proc->prolang < FirstNormalObjectId;
	}
}

bool
rq_function_is_safe(Oid function)
{
	/* Every operator of every query is asked about, and builtins never change. */
	static bool found_safe[FirstGenbkiObjectId];
	HeapTuple tuple;
	bool safe;

	if (function < lengthof(found_safe) && found_safe[function])
		return true;

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	safe = judge_function(tuple);
	ReleaseSysCache(tuple);

	if (function < lengthof(found_safe))
		found_safe[function] = safe;
	return safe;
}

/* Inside a SECURITY DEFINER function of another role, but not a key's check. */
static bool
has_borrowed_rights(void)
{
	return GetUserId() != GetOuterUserId() && !InNoForceRLSOperation();
}

/* May whoever we now are use the expressions that earlier jobs made ready? */
bool
rq_role_is_safe(void)
{
	return !has_borrowed_rights() ||
		   has_privs_of_role(GetUserId(), GetOuterUserId());
}

/* May an expression that calls it be made ready by whoever we now are? */
bool
rq_role_is_safe_for(Oid function)
{
	return !has_borrowed_rights() ||
		   rq_may_execute(function, GetOuterUserId());
}

/* Has the job so far changed only settings that are safe to change? */
bool
rq_settings_are_safe(void)
{
	return !rq_guc_changed_other_than(safe_settings, lengthof(safe_settings));
}

/* What SET changes, and what CALL and DO run, is judged in its turn. */
bool
rq_utility_is_safe(const Node *statement)
{
	return IsA(statement, VariableSetStmt) ||
		   IsA(statement, VariableShowStmt) || IsA(statement, CallStmt) ||
		   IsA(statement, DoStmt);
}

/*
 * When a transaction updates a row for the second time, the server checks its
 * foreign keys again, even unchanged.  An unvalidated key can fail that check.
 */
static bool
foreign_keys_are_valid(Relation relation)
{
	List *keys = copyObject(RelationGetFKeyList(relation));
	ListCell *cell;
	bool valid = true;

	foreach (cell, keys)
	{
		HeapTuple tuple = SearchSysCache1(
			CONSTROID,
			ObjectIdGetDatum(lfirst_node(ForeignKeyCacheInfo, cell)->conoid));

		if (!HeapTupleIsValid(tuple))
			continue;
		valid &= ((Form_pg_constraint) GETSTRUCT(tuple))->convalidated;
		ReleaseSysCache(tuple);
	}
	return valid;
}

/* The server's own access methods must store the relation and its indexes. */
static bool
is_safe_to_write(Oid relid)
{
	Relation relation = try_table_open(relid, AccessShareLock);
	List *indexes;
	ListCell *cell;
	bool safe;

	if (relation == NULL)
		return true; /* a partition that has just been dropped */

	safe = relation->rd_rel->relkind != RELKIND_FOREIGN_TABLE &&
		   relation->rd_rel->relam < FirstNormalObjectId &&
		   foreign_keys_are_valid(relation);
	indexes = RelationGetIndexList(relation);
	foreach (cell, indexes)
	{
		HeapTuple tuple =
			SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (!HeapTupleIsValid(tuple))
			continue;
		safe &=
			((Form_pg_class) GETSTRUCT(tuple))->relam < FirstNormalObjectId;
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	table_close(relation, AccessShareLock);
	return safe;
}

/* The tables found safe since the last change to any relation. */
static List *safe_tables;
static uint64 relation_changes;

static void
count_relation_change(Datum arg, Oid relid)
{
	relation_changes++;
}

/*
 * A plan does not name the partitions that it will route rows to, so a
 * partitioned table is safe only if all of them are.
 */
static bool
table_is_safe(const RangeTblEntry *table)
{
	static uint64 valid_at = PG_UINT64_MAX;
	MemoryContext old;
	ListCell *cell;

	if (valid_at == PG_UINT64_MAX)
		CacheRegisterRelcacheCallback(count_relation_change, 0);
	if (valid_at != relation_changes)
	{
		list_free(safe_tables);
		safe_tables = NIL;
		valid_at = relation_changes;
	}
	if (list_member_oid(safe_tables, table->relid))
		return true;

	foreach (cell, table->relkind == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(table->relid, NoLock, NULL)
					   : list_make1_oid(table->relid))
		if (!is_safe_to_write(lfirst_oid(cell)))
			return false;

	old = MemoryContextSwitchTo(TopMemoryContext);
	safe_tables = lappend_oid(safe_tables, table->relid);
	MemoryContextSwitchTo(old);
	return true;
}

/*
 * Ask this before the executor starts, which is when a foreign table is first
 * contacted.  Even a read of one is unsafe: the remote transaction, and so its
 * snapshot, lasts as long as ours.  And row security is applied when a query is
 * planned, which may have been for another role.
 */
bool
rq_tables_are_safe(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, plan->rtable)
	{
		const RangeTblEntry *table = lfirst(cell);

		if (table->rtekind == RTE_RELATION &&
			(table->relkind == RELKIND_FOREIGN_TABLE ||
			 (has_borrowed_rights() &&
			  check_enable_rls(table->relid, InvalidOid, true) != RLS_NONE)))
			return false;
	}
	foreach (cell, plan->resultRelations)
		if (!table_is_safe(rt_fetch(lfirst_int(cell), plan->rtable)))
			return false;
	return true;
}

static bool
has_custom_scan(PlanState *node, void *context)
{
	return IsA(node, CustomScanState) ||
		   planstate_tree_walker(node, has_custom_scan, context);
}

/*
 * Ask this once the executor has started.  We would not see what a parallel
 * worker calls, nor what a custom scan has another server do.
 */
bool
rq_plan_is_safe(const QueryDesc *query)
{
	return !query->plannedstmt->parallelModeNeeded &&
		   !has_custom_scan(query->planstate, NULL);
}
