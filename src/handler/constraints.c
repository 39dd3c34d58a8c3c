/*
 * constraints.c
 *		Checking deferred constraints after each job that dispatch runs.
 *
 * In a worker a violation fails the job that caused it.  So it must under
 * dispatch, and not be left for the caller's commit to find.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"

#include "compat.h"
#include "handler/constraints.h"
#include "store/sql.h"

struct RqConstraintModes
{
	List *immediate; /* the deferrable ones that are initially immediate */
};

/*
 * In a user's session the only way to fire deferred triggers is SET
 * CONSTRAINTS, and there is no way to undo that but to set each mode again.
 * Find what that takes; NULL if constraints are to be left to the commit.
 */
RqConstraintModes *
rq_constraints_initial_modes(void)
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
