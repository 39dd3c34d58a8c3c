/*
 * sql.c
 *		Running the SQL of the cold paths.
 *
 * It runs as the extension's owner, so it must be ours alone: it has a pinned
 * search_path, takes users' text only as parameters, and calls no user code.
 * An error restores the role and the path along with the (sub)transaction.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "store/scan.h"
#include "store/sql.h"

Oid rq_sql_caller = InvalidOid;

static void
execute(const char *query, int nparameters, const RqParameter *parameters)
{
	Oid *types = palloc(nparameters * sizeof(Oid));
	Datum *values = palloc(nparameters * sizeof(Datum));
	char *nulls = palloc(nparameters);
	SPIPlanPtr plan;
	int result;

	for (int i = 0; i < nparameters; i++)
	{
		types[i] = parameters[i].type;
		values[i] = parameters[i].value;
		nulls[i] = parameters[i].isnull ? 'n' : ' ';
	}

	/* As of now, whatever the isolation level, like a foreign key's check. */
	plan = SPI_prepare(query, nparameters, types);
	result =
		plan ? SPI_execute_snapshot(plan, values, nulls, rq_fresh_snapshot(),
									InvalidSnapshot, false, true, 0)
			 : SPI_result;
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", query,
			 SPI_result_code_string(result));
}

/* Run one statement, and return the first column of its rows as strings. */
List *
rq_sql_run(const char *query, int nparameters, const RqParameter *parameters)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid outer = rq_sql_caller;
	List *rows = NIL;
	Oid user;
	int security;
	int settings;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(rq_catalog.owner,
						   security | SECURITY_LOCAL_USERID_CHANGE |
							   SECURITY_RESTRICTED_OPERATION);
	settings = NewGUCNestLevel();
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	SPI_connect();
	rq_sql_caller = OidIsValid(outer) ? outer : user;
	PG_TRY();
	{
		execute(query, nparameters, parameters);
	}
	PG_FINALLY();
	{
		rq_sql_caller = outer;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_processed; i++)
		rows = lappend(rows, SPI_getvalue(SPI_tuptable->vals[i],
										  SPI_tuptable->tupdesc, 1));
	SPI_finish();

	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
	return rows;
}
