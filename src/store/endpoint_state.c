/*
 * endpoint_state.c
 *		What deliveries have shown of each endpoint.
 *
 * Invariant: each endpoint has one row here, from when it is made until it is
 * dropped.  A writer deletes that row and inserts another.  If some other
 * transaction has deleted it first, the writer gives up and does not wait.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/timestamp.h"

#include "store/endpoints.h"
#include "store/tenants.h"
#include "store/write.h"

#define GET(column) RQ_COLUMN(row, Anum_endpoint_state_##column)
#define HAS(column) (!RQ_IS_NULL(row, Anum_endpoint_state_##column))
#define GET_TIME(column) (HAS(column) ? DatumGetTimestampTz(GET(column)) : 0)
#define GET_STRING(column)                                                    \
	(HAS(column) ? TextDatumGetCString(GET(column)) : NULL)

#define SET(column, ...)                                                      \
	rq_row_set(&row, Anum_endpoint_state_##column, __VA_ARGS__)
#define SET_TIME(column)                                                      \
	SET(column, TimestampTzGetDatum(state->column), state->column != 0)
#define SET_STRING(column)                                                    \
	SET(column, state->column ? CStringGetTextDatum(state->column) : 0,       \
		state->column != NULL)

/*
 * Move a scan of RQ_ENDPOINT_STATE_BY_TENANT to a tenant's row.  Returns false if
 * it has none.
 */
bool
rq_endpoint_state_find(RqScan *scan, int32 queue_id, RqTenantId id,
					   RqEndpointState *state)
{
	RqRow row;

	rq_scan_reset(scan);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(scan, 2, Int64GetDatum(id));
	if (!rq_scan_next(scan))
		return false;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_ENDPOINT_STATE),
					  row.values, row.nulls);
	*state = (RqEndpointState){
		.last_success_at = GET_TIME(last_success_at),
		.last_failure_at = GET_TIME(last_failure_at),
		.last_failure_code = GET_STRING(last_failure_code),
		.version = HAS(version) ? DatumGetInt64(GET(version)) : 0,
		.failing_since = GET_TIME(failing_since),
		.disabled_at = GET_TIME(disabled_at),
		.disabled_reason = GET_STRING(disabled_reason)};
	return true;
}

/* Replace the row that the scan has found, unless someone has changed it since. */
bool
rq_endpoint_state_try_write(const RqScan *scan, const RqEndpointState *state)
{
	RqRow row;

	if (scan->tuple_status != RQ_TUPLE_LIVE ||
		!rq_row_try_delete(RQ_TABLE_ENDPOINT_STATE, &scan->tuple->t_self))
		return false;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_ENDPOINT_STATE),
					  row.values, row.nulls);
	SET(written_at, TimestampTzGetDatum(GetCurrentTimestamp()), true);
	SET_TIME(last_success_at);
	SET_TIME(last_failure_at);
	SET_STRING(last_failure_code);
	SET(version, Int64GetDatum(state->version), state->version != 0);
	SET_TIME(failing_since);
	SET_TIME(disabled_at);
	SET_STRING(disabled_reason);
	rq_row_insert(RQ_TABLE_ENDPOINT_STATE, &row);
	return true;
}

static bool
has_state(int32 queue_id, const text *tenant)
{
	RqEndpointState state;
	RqScan scan;
	bool found;

	rq_scan_open_visible(&scan, RQ_ENDPOINT_STATE_BY_TENANT, NULL);
	found = rq_endpoint_state_find(&scan, queue_id, rq_tenant_named(tenant),
								   &state);
	rq_scan_close(&scan);
	return found;
}

/* The callers of these two have taken the endpoint. */
void
rq_endpoint_state_add(int32 queue_id, const text *tenant)
{
	if (!has_state(queue_id, tenant))
		RQ_SQL("INSERT INTO retry_queue.endpoint_state VALUES ($1, $2)",
			   RQ_INT(queue_id), rq_tenant_parameter(tenant));
}

void
rq_endpoint_state_remove(int32 queue_id, const text *tenant)
{
	/* A deletion that waits for a writer does not see the row which that adds. */
	while (has_state(queue_id, tenant))
		RQ_SQL("DELETE FROM retry_queue.endpoint_state WHERE queue_id = $1 AND"
			   " retry_queue.tenant_id(tenant) = retry_queue.tenant_id($2)",
			   RQ_INT(queue_id), rq_tenant_parameter(tenant));
}
