/*
 * rows.c
 *		Building the rows that SQL functions return, a column at a time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/tuplestore.h"

#include "api/rows.h"

/* Columns that were not added are NULL. */
static void
complete(RqResultRow *row, TupleDesc desc)
{
	if (row->count > desc->natts || desc->natts > RQ_MAX_COLUMNS)
		elog(ERROR, "the function is declared with the wrong columns");
	while (row->count < desc->natts)
		rq_add(row, 0, false);
}

/* The result of a function that returns one row. */
Datum
rq_result_datum(FunctionCallInfo fcinfo, RqResultRow *row)
{
	TupleDesc desc = fcinfo->flinfo->fn_extra;

	if (desc == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
			elog(ERROR, "the function is not declared to return a row");
		fcinfo->flinfo->fn_extra = BlessTupleDesc(desc);
		MemoryContextSwitchTo(old);
	}
	complete(row, desc);
	return HeapTupleGetDatum(heap_form_tuple(desc, row->values, row->nulls));
}

/* A function that returns a set calls this, then rq_result_set_add for each row. */
void
rq_result_set_begin(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	bool is_known =
		set != NULL && IsA(set, ReturnSetInfo) && set->expectedDesc != NULL;

	/* Deriving the columns again costs a tenth of a call that returns one row. */
	InitMaterializedSRF(fcinfo, is_known ? MAT_SRF_USE_EXPECTED_DESC : 0);
}

void
rq_result_set_add(FunctionCallInfo fcinfo, RqResultRow *row)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	complete(row, set->setDesc);
	tuplestore_putvalues(set->setResult, set->setDesc, row->values,
						 row->nulls);
}
