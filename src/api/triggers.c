/*
 * triggers.c
 *		The triggers on the extension's tables, which the hot path does not fire.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "api/args.h"
#include "queue/resync.h"
#include "shared/locks.h"
#include "shared/xact_state.h"
#include "store/catalog.h"
#include "store/queues.h"

/* Whoever can write a queue's row can have a handler run as any role. */
RQ_SQL_FUNCTION(check_writer)
{
	Relation table;
	RqTable which;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("check_writer must be fired as a trigger"));

	table = ((TriggerData *) fcinfo->context)->tg_relation;
	if (!has_privs_of_role(GetUserId(), table->rd_rel->relowner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("table \"%s.%s\" is private", RQ_EXTENSION,
					   RelationGetRelationName(table)),
				errhint("Use the functions of retry_queue."));

	/* Our own SQL runs restricted, and sees to the counts and marks itself. */
	if (!InSecurityRestrictedOperation() &&
		rq_table_identify(RelationGetRelid(table), &which) &&
		which == RQ_TABLE_JOB)
		rq_xact_at_commit(rq_resync_invalidate, 0);
	return PointerGetDatum(NULL);
}

static TriggerData *
row_trigger(FunctionCallInfo fcinfo, const char *name)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("%s must be fired as a row trigger", name));
	return trigger;
}

/*
 * A logical subscriber gets every table's rows but those that activate queues,
 * or both servers would run each job.
 */
RQ_SQL_FUNCTION(skip_replicated)
{
	TriggerData *trigger = row_trigger(fcinfo, "skip_replicated");

	return PointerGetDatum(IsLogicalWorker() ? NULL : trigger->tg_trigtuple);
}

/* The trigger on each configuration table.  It fires for a restore too. */
RQ_SQL_FUNCTION(config_changed)
{
	TriggerData *trigger = row_trigger(fcinfo, "config_changed");
	Oid table;

	/* An install or update script is about to reset everything anyway. */
	if (rq_catalog_script_is_running())
		return PointerGetDatum(NULL);

	rq_catalog_enter();
	rq_catalog_config_changed();

	table = RelationGetRelid(trigger->tg_relation);
	if (table == rq_catalog.tables[RQ_TABLE_SUBSCRIPTION])
		CacheInvalidateRelcacheByRelid(table);
	if (table == rq_catalog.tables[RQ_TABLE_QUEUE] ||
		table == rq_catalog.tables[RQ_TABLE_ACTIVATION] ||
		table == rq_catalog.tables[RQ_TABLE_PAUSE])
	{
		bool isnull;
		int32 id =
			DatumGetInt32(slot_getattr(trigger->tg_trigslot, 1, &isnull));
		RqQueueChanges *changes;

		if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
			rq_lock(RQ_LOCK_NEW_QUEUES, 0, ShareLock, true);
		changes = rq_xact_changes(rq_queue_attach(id));
		changes->configured = true;
		changes->created |= table == rq_catalog.tables[RQ_TABLE_QUEUE] &&
							TRIGGER_FIRED_BY_INSERT(trigger->tg_event);
	}
	return PointerGetDatum(NULL);
}
