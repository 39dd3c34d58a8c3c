/*
 * effects.c
 *		Noticing, in a worker, each thing that a handler is about to do.
 *
 * A handler acts by calling functions, running queries and running utility
 * statements.  The server has a hook before each, from which we tell run.c of
 * whatever is not known to be safe.  The hooks are installed in workers only.
 *
 * Functions take two hooks.  The function manager's sees every call of a
 * function that we ask it to, however the call is reached: as a trigger, a
 * type's input function or a language's handler too.  It does not see
 * builtins.  Those are seen when an expression that contains them is made
 * ready to run, which happens anew in each transaction.
 *
 * Which settings a handler changes can be seen only afterwards.  That will do,
 * since such a change is undone with the call.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/fmgrtab.h"

#include "handler/effects.h"
#include "handler/known_safe.h"
#include "handler/run.h"

static object_access_hook_type next_access_hook;
static needs_fmgr_hook_type next_needs_fmgr_hook;
static fmgr_hook_type next_fmgr_hook;
static ExecutorStart_hook_type next_executor_hook;
static ProcessUtility_hook_type next_utility_hook;

static void
before_expression(ObjectAccessType access, Oid class, Oid object, int sub_id,
				  void *arg)
{
	if (access == OAT_FUNCTION_EXECUTE)
	{
		if (object == F_SET_CONFIG)
			rq_run_before_setting();
		if (object <= fmgr_last_builtin_oid ? !rq_function_is_safe(object)
											: !rq_role_is_safe_for(object))
			rq_run_before_unsafe();
	}
	if (next_access_hook)
		next_access_hook(access, class, object, sub_id, arg);
}

static bool
wants_to_see_calls(Oid function)
{
	return !rq_function_is_safe(function) ||
		   (next_needs_fmgr_hook && next_needs_fmgr_hook(function));
}

/*
 * This also comes for any function with SECURITY DEFINER or a SET clause, once
 * the role and the settings have been changed.
 */
static void
before_call(FmgrHookEventType event, FmgrInfo *function, Datum *private)
{
	if (event == FHET_START && !(rq_function_is_safe(function->fn_oid) &&
								 rq_role_is_safe() && rq_settings_are_safe()))
		rq_run_before_unsafe();
	if (next_fmgr_hook)
		next_fmgr_hook(event, function, private);
}

static void
before_query(QueryDesc *query, int flags)
{
	rq_run_check_settings();
	if (!rq_tables_are_safe(query->plannedstmt))
		rq_run_before_unsafe();
	next_executor_hook(query, flags);
	if (!rq_plan_is_safe(query))
		rq_run_before_unsafe();
}

static void
before_utility(PlannedStmt *statement, const char *query, bool read_only_tree,
			   ProcessUtilityContext context, ParamListInfo parameters,
			   QueryEnvironment *environment, DestReceiver *destination,
			   QueryCompletion *completion)
{
	if (IsA(statement->utilityStmt, VariableSetStmt))
		rq_run_before_setting();
	if (!rq_utility_is_safe(statement->utilityStmt))
		rq_run_before_unsafe();
	next_utility_hook(statement, query, read_only_tree, context, parameters,
					  environment, destination, completion);
}

void
rq_effects_install_hooks(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = before_expression;
	next_needs_fmgr_hook = needs_fmgr_hook;
	needs_fmgr_hook = wants_to_see_calls;
	next_fmgr_hook = fmgr_hook;
	fmgr_hook = before_call;
	next_executor_hook =
		ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = before_query;
	next_utility_hook =
		ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = before_utility;
}
