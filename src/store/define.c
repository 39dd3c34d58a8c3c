/*
 * define.c
 *		Writing the configuration tables.
 *
 * The callers have checked values and rights.  A trigger on each table tells
 * other processes of the change.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "policy/states.h"
#include "store/columns.h"
#include "store/define.h"
#include "store/ids.h"
#include "store/text.h"

static int64
first_number(List *rows)
{
	return rows != NIL ? pg_strtoint64(linitial(rows)) : 0;
}

/*
 * Returns the new queue's id, or 0 if the name is taken.  Deployments repeat this
 * call, so it looks for the name before it uses up an id.
 */
int32
rq_define_queue(const char *name, Oid owner)
{
	if (RQ_SQL("SELECT id FROM retry_queue.queue WHERE name = $1",
			   RQ_TEXT(name)) != NIL)
		return 0;
	return (int32) first_number(
		RQ_SQL("WITH new AS (INSERT INTO retry_queue.queue (id, name, owner)"
			   "             VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING"
			   "             RETURNING id)"
			   " INSERT INTO retry_queue.activation SELECT id FROM new"
			   " RETURNING queue_id",
			   RQ_INT(rq_ids_next_object()), RQ_TEXT(name), RQ_OID(owner)));
}

/* Wait for others who are changing the queue, and keep them waiting. */
void
rq_define_lock_queue(int32 id)
{
	RQ_SQL("SELECT id FROM retry_queue.queue WHERE id = $1 FOR UPDATE",
		   RQ_INT(id));
}

void
rq_define_options(int32 id, const RqSetting *settings, int count)
{
	RqParameter *parameters = palloc((count + 1) * sizeof(RqParameter));
	int nparameters = 0;
	StringInfoData query;

	if (count == 0)
		return;

	parameters[nparameters++] = RQ_INT(id);
	initStringInfo(&query);
	appendStringInfoString(&query, "UPDATE retry_queue.queue SET");
	for (int i = 0; i < count; i++)
	{
		appendStringInfo(&query, "%s %s = ", i > 0 ? "," : "",
						 quote_identifier(settings[i].option));
		if (settings[i].value.isnull)
			appendStringInfoString(&query, "DEFAULT");
		else
		{
			parameters[nparameters++] = settings[i].value;
			appendStringInfo(&query, "$%d", nparameters);
		}
	}
	appendStringInfoString(&query, " WHERE id = $1");
	rq_sql_run(query.data, nparameters, parameters);
}

/*
 * Pause a queue until then, or with RQ_ALWAYS resume it.
 *
 * With only_extend, a longer pause stays.  That is how a handler or consumer
 * asks, and it must not wait for someone's uncommitted alter_queue: so if the
 * queue's row is locked, the pause goes into a row of its own.
 */
void
rq_define_pause(int32 id, TimestampTz until, const char *reason,
				bool only_extend)
{
	RqParameter time = {TIMESTAMPTZOID, TimestampTzGetDatum(until),
						until == RQ_ALWAYS};
	RqParameter extend = {BOOLOID, BoolGetDatum(only_extend)};

	if (reason != NULL)
		reason = rq_error_text(reason, (int) strlen(reason));

	if (only_extend && RQ_SQL("SELECT id FROM retry_queue.queue WHERE id = $1"
							  " FOR UPDATE SKIP LOCKED",
							  RQ_INT(id)) == NIL)
	{
		RQ_SQL("INSERT INTO retry_queue.pause VALUES ($1, $2, $3)", RQ_INT(id),
			   time, RQ_TEXT(reason));
		return;
	}

	RQ_SQL("UPDATE retry_queue.queue SET paused_until = $2, pause_reason = $3"
		   " WHERE id = $1 AND ($4 AND paused_until >= $2) IS NOT TRUE",
		   RQ_INT(id), time, RQ_TEXT(reason), extend);

	/* We hold the queue's row, as does whoever else deletes these. */
	RQ_SQL("DELETE FROM retry_queue.pause"
		   " WHERE queue_id = $1 AND (NOT $3 OR until <= $2)",
		   RQ_INT(id), time, extend);
}

/* Returns the number of queues that were inactive. */
int
rq_define_activate(void)
{
	rq_ids_catch_up();
	rq_sql_run("SELECT retry_queue.convert_subscriptions()", 0, NULL);
	rq_sql_run("SELECT retry_queue.convert_failures()", 0, NULL);
	return list_length(rq_sql_run("INSERT INTO retry_queue.activation"
								  " SELECT id FROM retry_queue.queue"
								  " ON CONFLICT DO NOTHING RETURNING queue_id",
								  0, NULL));
}

/* Is this queue another's on_dead? */
bool
rq_define_is_on_dead(int32 id)
{
	return RQ_SQL(
			   "SELECT id FROM retry_queue.queue WHERE on_dead = $1 LIMIT 1",
			   RQ_INT(id)) != NIL;
}

/* The workers that the queues of this database reserve. */
int64
rq_define_reserved_workers(void)
{
	return first_number(rq_sql_run(
		"SELECT coalesce(sum(reserved_workers), 0) FROM retry_queue.queue", 0,
		NULL));
}

/* The caller has locked the queue exclusively. */
void
rq_define_drop_queue(int32 id)
{
	static const char *const statements[] = {
		"DELETE FROM retry_queue.job WHERE queue_id = $1",
		"DELETE FROM retry_queue.history WHERE queue_id = $1",
		"DELETE FROM retry_queue.result WHERE queue_id = $1",
		"DELETE FROM retry_queue.body WHERE queue_id = $1",
		"DELETE FROM retry_queue.event WHERE queue_id = $1",
		"DELETE FROM retry_queue.failure WHERE queue_id = $1",
		"DELETE FROM retry_queue.error_tally WHERE queue_id = $1",
		"DELETE FROM retry_queue.sample WHERE queue_id = $1",
		"DELETE FROM retry_queue.request WHERE queue_id = $1",
		"DELETE FROM retry_queue.job_edge WHERE queue_id = $1",
		"DELETE FROM retry_queue.job_outcome WHERE queue_id = $1",
		"DELETE FROM retry_queue.job_signal WHERE queue_id = $1",
		"DELETE FROM retry_queue.subscription WHERE queue_id = $1",
		"DELETE FROM retry_queue.tenant_override WHERE queue_id = $1",
		"DELETE FROM retry_queue.tenant_pause WHERE queue_id = $1",
		"DELETE FROM retry_queue.endpoint WHERE queue_id = $1",
		"DELETE FROM retry_queue.endpoint_state WHERE queue_id = $1",
		"DELETE FROM retry_queue.activation WHERE queue_id = $1",
		"DELETE FROM retry_queue.privilege WHERE object_id = $1",
		"UPDATE retry_queue.queue SET on_dead = NULL WHERE on_dead = $1",
		"DELETE FROM retry_queue.queue WHERE id = $1",
		"DELETE FROM retry_queue.pause WHERE queue_id = $1",
	};

	for (size_t i = 0; i < lengthof(statements); i++)
		RQ_SQL(statements[i], RQ_INT(id));
}

/* Returns false if the name is taken. */
bool
rq_define_topic(const char *name, Oid owner)
{
	if (RQ_SQL("SELECT id FROM retry_queue.topic WHERE name = $1",
			   RQ_TEXT(name)) != NIL)
		return false;
	return RQ_SQL("INSERT INTO retry_queue.topic VALUES ($1, $2, $3)"
				  " ON CONFLICT (name) DO NOTHING RETURNING id",
				  RQ_INT(rq_ids_next_object()), RQ_TEXT(name),
				  RQ_OID(owner)) != NIL;
}

void
rq_define_drop_topic(int32 id, const char *name)
{
	/* The topic goes last, so that the log can name it for the others. */
	RQ_SQL("WITH s AS (DELETE FROM retry_queue.subscription WHERE topic = $2)"
		   " DELETE FROM retry_queue.privilege WHERE object_id = $1",
		   RQ_INT(id), RQ_TEXT(name));
	RQ_SQL("DELETE FROM retry_queue.topic WHERE id = $1", RQ_INT(id));
}

void
rq_define_subscription(int32 queue_id, const char *topic, const char *resource,
					   JsonPath *filter)
{
	RqParameter path = {JSONPATHOID, PointerGetDatum(filter), filter == NULL};

	RQ_SQL("INSERT INTO retry_queue.subscription VALUES ($1, $2, $3, $4, '{}')"
		   " ON CONFLICT (queue_id, topic, resource)"
		   " DO UPDATE SET filter = $4"
		   " WHERE subscription.filter::text IS DISTINCT FROM $4::text",
		   RQ_INT(queue_id), RQ_TEXT(topic), RQ_TEXT(resource), path);
}

/* A topic that a pattern has kept counts as a subscription of its own. */
bool
rq_define_drop_subscription(int32 queue_id, const char *topic,
							const char *resource)
{
	return RQ_SQL("WITH stored AS ("
				  "DELETE FROM retry_queue.subscription"
				  " WHERE queue_id = $1 AND topic = $2 AND resource = $3"
				  " RETURNING queue_id), kept AS ("
				  "UPDATE retry_queue.subscription s"
				  " SET kept_topics = array_remove(kept_topics, t.id)"
				  " FROM retry_queue.topic t"
				  " WHERE queue_id = $1 AND t.name = $2 AND resource = $3"
				  " AND t.id = ANY (kept_topics) RETURNING queue_id)"
				  " TABLE stored UNION TABLE kept",
				  RQ_INT(queue_id), RQ_TEXT(topic), RQ_TEXT(resource)) != NIL;
}

/* Concurrent grants may leave two equal rows; a revoke removes both. */
void
rq_define_grant(int32 object_id, Oid role, RqPrivilege privilege, bool granted)
{
#define THIS_GRANT                                                            \
	"retry_queue.privilege WHERE object_id = $1 AND grantee = $2 AND privilege = $3"

	RQ_SQL(granted ? "INSERT INTO retry_queue.privilege SELECT $1, $2, $3"
					 " WHERE NOT EXISTS (SELECT FROM " THIS_GRANT ")"
				   : "DELETE FROM " THIS_GRANT,
		   RQ_INT(object_id), RQ_OID(role),
		   RQ_TEXT(rq_privilege_name(privilege)));
}

/* Give all of a role's queues and topics to another. */
void
rq_define_reassign(Oid role, Oid heir)
{
	RQ_SQL(
		"WITH q AS (UPDATE retry_queue.queue SET owner = $2 WHERE owner = $1)"
		" UPDATE retry_queue.topic SET owner = $2 WHERE owner = $1",
		RQ_OID(role), RQ_OID(heir));
}

/*
 * Forget dropped roles, long before their OIDs could be used again, tenants'
 * pauses that have ended, old changes, and the old events of queues themselves.  This writes
 * nothing if there are none.
 */
void
rq_define_tidy(void)
{
#define DROPPED(column)                                                       \
	" WHERE " column " > 1::oid AND " column                                  \
	" NOT IN (SELECT oid FROM pg_roles)"

	static const char *const statements[] = {
		"UPDATE retry_queue.queue SET owner = 'none'" DROPPED("owner"),
		"UPDATE retry_queue.topic SET owner = 'none'" DROPPED("owner"),
		"UPDATE retry_queue.schedule SET run_as = 'none'" DROPPED("run_as"),
		"DELETE FROM retry_queue.privilege" DROPPED("grantee"),
		"UPDATE retry_queue.change SET last_owner = 'none'" DROPPED(
			"last_owner"),
		"DELETE FROM retry_queue.change WHERE at < now() - interval '1 year'",
		"DELETE FROM retry_queue.tenant_pause WHERE ctid = ANY (ARRAY("
		"SELECT ctid FROM retry_queue.tenant_pause WHERE until < now()"
		" FOR UPDATE SKIP LOCKED))",
		"DELETE FROM retry_queue.event e WHERE job_id IS NULL AND at < now() -"
		" (SELECT keep_history FROM retry_queue.queue WHERE id = e.queue_id)",
	};

	for (size_t i = 0; i < lengthof(statements); i++)
		rq_sql_run(statements[i], 0, NULL);
}
