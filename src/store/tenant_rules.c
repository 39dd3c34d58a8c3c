/*
 * tenant_rules.c
 *		The tables of tenants' overrides and pauses.
 *
 * Unlike a queue's options they are not cached by each backend, since a service
 * may have many and pause them often.  They are read as of now, and whoever writes
 * them tells shared memory; see queue/tenant.c.
 *
 * A tenant may have several rows of pauses, of which the one that ends last counts.
 * So a handler can always add one without waiting for anybody.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "store/layout.h"
#include "store/tenants.h"

/* A queue, and its tenant by name, in a form that the indexes serve. */
#define THIS_TENANT                                                           \
	" WHERE queue_id = $1 AND tenant = $2"                                    \
	" AND retry_queue.tenant_id(tenant) = retry_queue.tenant_id($2)"

static void
read_override(const RqRow *row, RqTenantRules *rules)
{
	/* A column that is NULL reads as 0. */
	rules->weight =
		Max(DatumGetInt32(RQ_COLUMN(*row, Anum_tenant_override_weight)), 1);
	rules->max_concurrency =
		DatumGetInt32(RQ_COLUMN(*row, Anum_tenant_override_max_concurrency));
	rules->rate_limit =
		DatumGetInt32(RQ_COLUMN(*row, Anum_tenant_override_rate_limit));
	rules->max_backlog =
		DatumGetInt64(RQ_COLUMN(*row, Anum_tenant_override_max_backlog));
}

static void
read_pause(const RqRow *row, RqTenantRules *rules)
{
	TimestampTz until =
		DatumGetTimestampTz(RQ_COLUMN(*row, Anum_tenant_pause_until));

	rules->paused_until = Max(rules->paused_until, until);
}

/* Returns whether the table has a row for any tenant of the queue. */
static bool
read_rows(RqIndex index, int32 queue_id, RqTenantId id, RqTenantRules *rules,
		  void (*read_row)(const RqRow *row, RqTenantRules *rules))
{
	RqScan scan;
	bool any;

	rq_scan_open_visible(&scan, index, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	any = rq_scan_next(&scan);

	rq_scan_reset(&scan);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2, Int64GetDatum(id));
	while (any && rq_scan_next(&scan))
	{
		RqRow row;

		heap_deform_tuple(scan.tuple, rq_table_desc(rq_index_table(index)),
						  row.values, row.nulls);
		read_row(&row, rules);
	}
	rq_scan_close(&scan);
	return any;
}

/* Read a tenant's rules.  Returns false if no tenant of the queue has any. */
bool
rq_tenant_rules_read(int32 queue_id, RqTenantId id, RqTenantRules *rules)
{
	bool any;

	*rules = RQ_NO_TENANT_RULES;
	any = read_rows(RQ_OVERRIDE_BY_TENANT, queue_id, id, rules, read_override);
	return read_rows(RQ_PAUSE_BY_TENANT, queue_id, id, rules, read_pause) ||
		   any;
}

/* Change some of a tenant's overrides.  A tenant that has none has no row. */
void
rq_tenant_rules_set(int32 queue_id, const text *tenant,
					const RqSetting *settings, int count)
{
	RqParameter parameters[Natts_tenant_override];
	StringInfoData columns;
	StringInfoData values;

	Assert(count > 0 && count + 2 <= lengthof(parameters));
	parameters[0] = RQ_INT(queue_id);
	parameters[1] = rq_tenant_parameter(tenant);
	initStringInfo(&columns);
	initStringInfo(&values);
	for (int i = 0; i < count; i++)
	{
		appendStringInfo(&columns, ", %s", settings[i].option);
		appendStringInfo(&values, ", $%d", i + 3);
		parameters[i + 2] = settings[i].value;
	}

	rq_sql_run(psprintf("INSERT INTO retry_queue.tenant_override"
						" (queue_id, tenant%s) VALUES ($1, $2%s)"
						" ON CONFLICT (queue_id, tenant) DO UPDATE"
						" SET (tenant%s) = ($2%s)",
						columns.data, values.data, columns.data, values.data),
			   count + 2, parameters);
	rq_sql_run("DELETE FROM retry_queue.tenant_override" THIS_TENANT
			   " AND num_nonnulls(weight, max_concurrency, rate_limit,"
			   "                  max_backlog) = 0",
			   2, parameters);
}

/*
 * Pause a tenant until then, or with RQ_ALWAYS resume it.  With only_extend, which
 * is how a consumer or handler asks, a longer pause and an operator's stay, and this
 * waits for nobody.
 */
void
rq_tenant_rules_pause(int32 queue_id, const text *tenant, TimestampTz until,
					  const char *reason, bool only_extend)
{
	RqParameter time = {TIMESTAMPTZOID, TimestampTzGetDatum(until)};

	if (only_extend)
		RQ_SQL("DELETE FROM retry_queue.tenant_pause WHERE ctid = ANY (ARRAY("
			   "SELECT ctid FROM retry_queue.tenant_pause" THIS_TENANT
			   " AND by_consumer AND until <= $3 FOR UPDATE SKIP LOCKED))",
			   RQ_INT(queue_id), rq_tenant_parameter(tenant), time);
	else
		RQ_SQL("DELETE FROM retry_queue.tenant_pause" THIS_TENANT,
			   RQ_INT(queue_id), rq_tenant_parameter(tenant));

	if (until != RQ_ALWAYS)
		RQ_SQL(
			"INSERT INTO retry_queue.tenant_pause VALUES ($1, $2, $3, $4, $5)",
			RQ_INT(queue_id), rq_tenant_parameter(tenant), time,
			RQ_TEXT(reason),
			(RqParameter){BOOLOID, BoolGetDatum(only_extend)});
}

/* End the pauses that a consumer or handler has asked for. */
void
rq_tenant_rules_end_consumers_pause(int32 queue_id, const text *tenant)
{
	RQ_SQL("DELETE FROM retry_queue.tenant_pause" THIS_TENANT
		   " AND by_consumer",
		   RQ_INT(queue_id), rq_tenant_parameter(tenant));
}
