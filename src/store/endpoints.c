/*
 * endpoints.c
 *		Where each tenant's webhooks go.
 *
 * An endpoint is two rows: here what people have set, and in endpoint_state.c what
 * deliveries have shown.  So neither kind of writer ever waits for the other.  The
 * state names the version of the endpoint that it is about, which is how a new
 * version enables a disabled endpoint without touching that row.
 *
 * An endpoint changes as a job does: it is taken, which deletes its row, and put
 * again in the same transaction.  Its values never pass through SQL, where
 * auto_explain or the report of an error could write a secret to the server's log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "store/endpoints.h"
#include "store/tenants.h"
#include "store/write.h"

/*
 * What a queue with to_endpoints has in place of no limit and no breaker.  They
 * are equal so that one round of timeouts opens the breaker.
 */
#define DEFAULT_TENANT_CONCURRENCY 8
#define DEFAULT_BREAKER_FAILURES 8

#define GET(column) RQ_COLUMN(row, Anum_endpoint_##column)
#define HAS(column) (!RQ_IS_NULL(row, Anum_endpoint_##column))
#define SET(column, ...) rq_row_set(&row, Anum_endpoint_##column, __VA_ARGS__)

static bool
seek(RqScan *scan, int32 queue_id, RqTenantId id)
{
	rq_scan_open_visible(scan, RQ_ENDPOINT_BY_TENANT, NULL);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(scan, 2, Int64GetDatum(id));
	return rq_scan_next(scan);
}

/* Keep the secrets that still sign. */
static void
read_secrets(RqEndpoint *endpoint, Datum secrets, Datum until, TimestampTz now)
{
	Datum *texts;
	Datum *times;
	int ntexts;
	int ntimes;

	deconstruct_array(DatumGetArrayTypeP(secrets), TEXTOID, -1, false,
					  TYPALIGN_INT, &texts, NULL, &ntexts);
	deconstruct_array(DatumGetArrayTypeP(until), TIMESTAMPTZOID,
					  sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE,
					  &times, NULL, &ntimes);
	for (int i = 0; i < Min(Min(ntexts, ntimes), RQ_MAX_SECRETS); i++)
		if (DatumGetTimestampTz(times[i]) > now)
			endpoint->secrets[endpoint->nsecrets++] = (RqSecret){
				TextDatumGetCString(texts[i]), DatumGetTimestampTz(times[i])};
}

/* Returns false if the scan's current row only holds a place. */
static bool
read_row(const RqScan *scan, TimestampTz now, RqEndpoint *endpoint)
{
	RqRow row;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_ENDPOINT),
					  row.values, row.nulls);
	if (!HAS(version) || !HAS(url) || !HAS(secrets) || !HAS(secrets_until))
		return false;

	*endpoint = (RqEndpoint){
		.version = DatumGetInt64(GET(version)),
		.created_at = DatumGetTimestampTz(GET(created_at)),
		.updated_at = DatumGetTimestampTz(GET(updated_at)),
		.url = TextDatumGetCString(GET(url)),
		.headers = HAS(headers) ? TextDatumGetCString(GET(headers)) : NULL};
	read_secrets(endpoint, GET(secrets), GET(secrets_until), now);
	return true;
}

/* Returns false if the tenant has no endpoint. */
bool
rq_endpoint_read(int32 queue_id, RqTenantId id, TimestampTz now,
				 RqEndpoint *endpoint)
{
	RqScan scan;
	bool found = seek(&scan, queue_id, id) && read_row(&scan, now, endpoint);

	rq_scan_close(&scan);
	return found;
}

/* Returns 0 if the tenant has no endpoint. */
int64
rq_endpoint_version(int32 queue_id, RqTenantId id)
{
	Datum version = 0;
	bool isnull = true;
	RqScan scan;

	if (seek(&scan, queue_id, id))
		version = rq_scan_column(&scan, Anum_endpoint_version, &isnull);
	rq_scan_close(&scan);
	return isnull ? 0 : DatumGetInt64(version);
}

bool
rq_endpoints_exist(int32 queue_id)
{
	RqScan scan;
	bool any;

	rq_scan_open_visible(&scan, RQ_ENDPOINT_BY_TENANT, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	any = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return any;
}

bool
rq_endpoint_is_disabled(int32 queue_id, RqTenantId id, int64 version)
{
	RqEndpointState state;
	bool disabled;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_ENDPOINT_STATE_BY_TENANT, NULL);
	disabled = rq_endpoint_state_find(&scan, queue_id, id, &state) &&
			   state.version == version && state.disabled_at != 0;
	rq_scan_close(&scan);
	return disabled;
}

/* Get what the gate needs to know.  Returns false if no tenant has an endpoint. */
bool
rq_endpoint_status(int32 queue_id, RqTenantId id, RqEndpointStatus *status)
{
	int64 version = rq_endpoint_version(queue_id, id);

	if (version == 0)
	{
		*status = RQ_ENDPOINT_NONE;
		return rq_endpoints_exist(queue_id);
	}
	*status = rq_endpoint_is_disabled(queue_id, id, version)
				  ? RQ_ENDPOINT_DISABLED
				  : RQ_ENDPOINT_ENABLED;
	return true;
}

/*
 * Take a tenant's endpoint, waiting for whoever has it.  Returns false if it has
 * none.  Either way, others wait from here until the transaction ends.
 */
bool
rq_endpoint_take(int32 queue_id, const text *tenant, TimestampTz now,
				 RqEndpoint *endpoint)
{
	RqScan scan;
	bool found;

	/* This locks the row, or else makes one that holds its place in the key. */
	RQ_SQL("INSERT INTO retry_queue.endpoint VALUES ($1, $2)"
		   " ON CONFLICT (queue_id, tenant) DO UPDATE SET tenant = $2"
		   " WHERE false",
		   RQ_INT(queue_id), rq_tenant_parameter(tenant));

	if (!seek(&scan, queue_id, rq_tenant_named(tenant)))
		elog(ERROR, "could not find the endpoint that was just locked");
	found = read_row(&scan, now, endpoint);
	rq_row_delete_locked(RQ_TABLE_ENDPOINT, &scan.tuple->t_self);
	rq_scan_close(&scan);
	return found;
}

/* On Citus, give the other nodes the endpoint as it now is. */
static void
send_to_nodes(int32 queue_id, const text *tenant)
{
	RQ_SQL("SELECT retry_queue.cluster_send_endpoint($1, $2)",
		   RQ_INT(queue_id), rq_tenant_parameter(tenant));
}

/* Write an endpoint that has been taken, or one in the place of none. */
void
rq_endpoint_put(int32 queue_id, const text *tenant, const RqEndpoint *endpoint)
{
	Datum texts[RQ_MAX_SECRETS];
	Datum times[RQ_MAX_SECRETS];
	RqRow row;

	Assert(endpoint->nsecrets > 0 && endpoint->version != 0);
	for (int i = 0; i < endpoint->nsecrets; i++)
	{
		texts[i] = CStringGetTextDatum(endpoint->secrets[i].text);
		times[i] = TimestampTzGetDatum(endpoint->secrets[i].until);
	}

	SET(queue_id, Int32GetDatum(queue_id), true);
	SET(tenant, PointerGetDatum(tenant), true);
	SET(version, Int64GetDatum(endpoint->version), true);
	SET(created_at, TimestampTzGetDatum(endpoint->created_at), true);
	SET(updated_at, TimestampTzGetDatum(endpoint->updated_at), true);
	SET(url, CStringGetTextDatum(endpoint->url), true);
	SET(secrets,
		PointerGetDatum(construct_array(texts, endpoint->nsecrets, TEXTOID, -1,
										false, TYPALIGN_INT)),
		true);
	SET(secrets_until,
		PointerGetDatum(construct_array(times, endpoint->nsecrets,
										TIMESTAMPTZOID, sizeof(TimestampTz),
										FLOAT8PASSBYVAL, TYPALIGN_DOUBLE)),
		true);
	SET(headers,
		endpoint->headers ? CStringGetTextDatum(endpoint->headers) : 0,
		endpoint->headers != NULL);
	rq_row_insert(RQ_TABLE_ENDPOINT, &row);
	rq_endpoint_state_add(queue_id, tenant);
	send_to_nodes(queue_id, tenant);
}

/* An endpoint that has been taken will not be put again. */
void
rq_endpoint_forget(int32 queue_id, const text *tenant)
{
	rq_endpoint_state_remove(queue_id, tenant);
	send_to_nodes(queue_id, tenant);
}

/*
 * Set a queue's option to_endpoints, with the limit and the breaker that keep one
 * slow or dead endpoint from taking all that a relay can have in flight.  So such
 * a queue always has a breaker, and its claims always go by queue/fair.c.
 */
void
rq_endpoints_turn_on(int32 queue_id)
{
	RQ_SQL("UPDATE retry_queue.queue SET to_endpoints = true,"
		   " tenant_concurrency = coalesce(tenant_concurrency, $2),"
		   " breaker_failures = coalesce(breaker_failures, $3)"
		   " WHERE id = $1",
		   RQ_INT(queue_id), RQ_INT(DEFAULT_TENANT_CONCURRENCY),
		   RQ_INT(DEFAULT_BREAKER_FAILURES));
}
