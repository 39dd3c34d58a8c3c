/*
 * changes.c
 *		What the triggers in src/sql/changes.sql call.
 *
 * Only our own statements are logged.  Others that write the tables are those of a
 * restore, an update, replication or Citus, which copy a change and do not make one.
 */
#include "postgres.h"

#include "api/args.h"
#include "store/catalog.h"
#include "store/changes.h"
#include "store/sql.h"

RQ_SQL_FUNCTION(is_own_statement)
{
	PG_RETURN_BOOL(OidIsValid(rq_sql_caller));
}

static Jsonb *
value_argument(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? NULL : PG_GETARG_JSONB_P(n);
}

RQ_SQL_FUNCTION(add_change)
{
	if (!OidIsValid(rq_sql_caller))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("add_change is only for the triggers of retry_queue"),
				errhint("To read the log, use the view retry_queue.changes."));

	rq_catalog_enter();
	rq_changes_add(&(RqChange){
		.event = rq_arg_string(fcinfo, 0),
		.object_id = PG_GETARG_INT32(1),
		.last_owner = PG_ARGISNULL(2) ? NULL : &(Oid){PG_GETARG_OID(2)},
		.queue = rq_arg_key(fcinfo, 3),
		.topic = rq_arg_key(fcinfo, 4),
		.resource = rq_arg_key(fcinfo, 5),
		.tenant = rq_arg_key(fcinfo, 6),
		.schedule = rq_arg_key(fcinfo, 7),
		.old_value = value_argument(fcinfo, 8),
		.new_value = value_argument(fcinfo, 9)});
	PG_RETURN_VOID();
}
