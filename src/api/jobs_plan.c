/*
 * jobs_plan.c
 *		Planning a scan of the foreign table behind the view "jobs".
 *
 * The plan picks out the conditions of the form "column = value" or
 * "column = ANY (values)" on id, queue, state and key.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "api/jobs_plan.h"
#include "compat.h"

#define MANY_ROWS 10000

static bool
is_equality(Oid operator, Oid collation)
{
	switch (get_opcode(operator))
	{
		case F_INT8EQ:
		case F_INT84EQ:
		case F_INT82EQ:
		case F_INT48EQ:
		case F_INT28EQ:
			return true;
		case F_TEXTEQ:
			return OidIsValid(collation) &&
				   get_collation_isdeterministic(collation);
		default:
			return false;
	}
}

static int
searchable_column(Node *node, Index relid)
{
	Var *var =
		(Var *) (IsA(node, RelabelType) ? (Node *) ((RelabelType *) node)->arg
										: node);

	if (IsA(var, Var) && var->varno == relid && var->varlevelsup == 0 &&
		(var->varattno == RQ_JOBS_ID || var->varattno == RQ_JOBS_QUEUE ||
		 var->varattno == RQ_JOBS_STATE || var->varattno == RQ_JOBS_KEY))
		return var->varattno;
	return 0;
}

/* If a clause gives a column's value or values, return the column. */
static int
match_clause(Expr *clause, Index relid, Node **value)
{
	List *arguments = NIL;
	int sides = 0;

	if (IsA(clause, OpExpr) && is_equality(((OpExpr *) clause)->opno,
										   ((OpExpr *) clause)->inputcollid))
	{
		arguments = ((OpExpr *) clause)->args;
		sides = 2;
	}
	else if (IsA(clause, ScalarArrayOpExpr) &&
			 ((ScalarArrayOpExpr *) clause)->useOr &&
			 is_equality(((ScalarArrayOpExpr *) clause)->opno,
						 ((ScalarArrayOpExpr *) clause)->inputcollid))
	{
		arguments = ((ScalarArrayOpExpr *) clause)->args;
		sides = 1;
	}

	for (int side = 0; side < sides; side++)
	{
		int column = searchable_column(list_nth(arguments, side), relid);

		*value = list_nth(arguments, 1 - side);
		if (column != 0 && !contain_var_clause(*value) &&
			!contain_volatile_functions(*value) && !contain_subplans(*value))
			return column;
	}
	return 0;
}

void
rq_jobs_plan_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	ListCell *cell;

	rel->rows = MANY_ROWS;
	foreach (cell, rel->baserestrictinfo)
	{
		Node *value;
		int column = match_clause(lfirst_node(RestrictInfo, cell)->clause,
								  rel->relid, &value);

		if (column == RQ_JOBS_ID || column == RQ_JOBS_KEY)
			rel->rows = 1;
	}
}

void
rq_jobs_plan_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	add_path(rel, (Path *) rq_foreignscan_path(root, rel, rel->rows / 10));
}

static bool
uses_column(const Bitmapset *used, int column)
{
	return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used) ||
		   bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, used);
}

/* fdw_private has the conditions' columns, and the costly columns in use. */
ForeignScan *
rq_jobs_plan_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
				  ForeignPath *path, List *target_list, List *restrictions,
				  Plan *outer)
{
	List *clauses = extract_actual_clauses(restrictions, false);
	List *columns = NIL;
	List *values = NIL;
	List *wanted = NIL;
	Bitmapset *used = NULL;
	ListCell *cell;

	foreach (cell, clauses)
	{
		Node *value;
		int column = match_clause(lfirst(cell), rel->relid, &value);

		if (column != 0 && !list_member_int(columns, column))
		{
			columns = lappend_int(columns, column);
			values = lappend(values, value);
		}
	}

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) clauses, rel->relid, &used);
	for (int column = RQ_JOBS_PAYLOAD; column <= RQ_JOBS_HEADERS; column++)
		if (uses_column(used, column))
			wanted = lappend_int(wanted, column);

	return make_foreignscan(target_list, clauses, rel->relid, values,
							list_make2(columns, wanted), NIL, NIL, outer);
}
