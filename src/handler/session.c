/*
 * session.c
 *		Keeping one job's doings from reaching the next.
 *
 * Some things that a job can do last until its transaction ends, or longer:
 * temporary tables, advisory locks, notifications, prepared statements,
 * constraint modes.  Any of them "marks" the worker's session, which ends the
 * transaction after that job and has the session cleaned.  Rather than list
 * the statements that could matter, every utility statement but SET counts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "commands/async.h"
#include "commands/prepare.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/portal.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "handler/session.h"
#include "store/sql.h"

struct RqConstraintModes
{
	List *immediate; /* the deferrable ones that are initially so */
};

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;
static bool marked;

static void
notice_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
			   ProcessUtilityContext context, ParamListInfo parameters,
			   QueryEnvironment *environment, DestReceiver *destination,
			   QueryCompletion *completion)
{
	Node *utility = statement->utilityStmt;

	/* What CALL and DO go on to do is noticed in its turn. */
	if (!IsA(utility, VariableSetStmt) && !IsA(utility, CallStmt) &&
		!IsA(utility, DoStmt))
		marked = true;
	next_utility_hook(statement, query, read_only_tree, context, parameters,
					  environment, destination, completion);
}

/* The advisory lock functions have their OIDs in two runs. */
static bool
outlasts_call(Oid function)
{
	return function == F_PG_NOTIFY ||
		   (function >= F_PG_ADVISORY_LOCK_INT8 &&
			function <= F_PG_ADVISORY_UNLOCK_ALL) ||
		   (function >= F_PG_ADVISORY_XACT_LOCK_INT8 &&
			function <= F_PG_TRY_ADVISORY_XACT_LOCK_SHARED_INT4_INT4);
}

/* This is told of each function at least once in each transaction. */
static void
notice_function(ObjectAccessType access, Oid class, Oid object, int sub_id,
				void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE && outlasts_call(object))
		marked = true;
	if (next_access_hook)
		next_access_hook(access, class, object, sub_id, arg);
}

void
rq_session_install_hooks(void)
{
	next_utility_hook =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = notice_utility;
	next_access_hook = object_access_hook;
	object_access_hook = notice_function;
}

/*
 * Do what a commit would for the job that has just run.
 *
 * AfterTriggerFireDeferred recycles the storage of the events it fires, which
 * in general a subtransaction must not.  Here no outer level has an event to
 * lose: each earlier job's were fired in the same way.
 */
void
rq_session_end_job(void)
{
	AfterTriggerFireDeferred();
	PortalHashTableDeleteAll();
}

bool
rq_session_is_marked(void)
{
	marked |= (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) != 0;
	return marked;
}

/* Between transactions. */
void
rq_session_clean(void)
{
	if (!marked)
		return;

	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	PortalHashTableDeleteAll();
	DropAllPreparedStatements();
	Async_UnlistenAll();
	LockReleaseSession(USER_LOCKMETHOD);
	ResetTempTableNamespace();
	ResetSequenceCaches();
	PopActiveSnapshot();
	CommitTransactionCommand();
	marked = false;
}

/*
 * In a user's session the only way to fire deferred triggers is SET
 * CONSTRAINTS, and there is no way to undo that but to set each mode again.
 * Find what that takes; NULL if constraints are to be left to the commit.
 */
RqConstraintModes *
rq_constraints_survey(void)
{
	RqConstraintModes *modes;
	ListCell *cell;
	List *names;

	/* The caller's own deferred triggers would fire with borrowed rights. */
	if (InLocalUserIdChange() || InSecurityRestrictedOperation())
		return NULL;

	names = RQ_SQL(
		"SELECT DISTINCT CASE WHEN NOT condeferred"
		"         AND has_schema_privilege($1, connamespace, 'USAGE')"
		"       THEN format('%s.%I', connamespace::regnamespace, conname) END"
		"  FROM pg_constraint"
		" WHERE condeferrable AND NOT pg_is_other_temp_schema(connamespace)",
		RQ_OID(GetUserId()));

	if (names == NIL)
		return NULL;

	modes = palloc0(sizeof(RqConstraintModes));
	foreach (cell, names)
		if (lfirst(cell) != NULL)
			modes->immediate =
				lappend(modes->immediate,
						makeRangeVarFromNameList(rq_parse_name(lfirst(cell))));
	return modes;
}

static void
set_constraints(List *names, bool deferred)
{
	ConstraintsSetStmt statement = {.type = T_ConstraintsSetStmt,
									.constraints = names,
									.deferred = deferred};

	AfterTriggerSetState(&statement);
}

/* Fire all deferred triggers, and leave each constraint in its initial mode. */
void
rq_constraints_check(const RqConstraintModes *modes)
{
	set_constraints(NIL, false);
	set_constraints(NIL, true);
	if (modes->immediate != NIL)
		set_constraints(modes->immediate, false);
}
