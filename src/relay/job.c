/*
 * job.c
 *		A leased job, and the statement that gets it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "digest.h"
#include "job.h"
#include "route.h"

#define RECEIVE_ANY                                                           \
	"retry_queue.receive_any($1, $2, wait => $3::int * interval '1 ms',"      \
	"  max_per_queue => $4::bigint[]::int[], lease_per_queue => $5)"

/* A published message also has its id, topic and resource as headers. */
#define ALL_HEADERS                                                           \
	"CASE WHEN message_id IS NULL THEN headers"                               \
	" ELSE coalesce(headers, '{}') || jsonb_strip_nulls("                     \
	"   jsonb_build_object('" ID_HEADER "', message_id,"                      \
	"     'rq-topic', topic, 'rq-resource', resource)) END"

/* Those as names and values that each end in a NUL. */
#define HEADER_LIST                                                               \
	"(SELECT string_agg("                                                         \
	"   convert_to(e.key, pg_client_encoding()) || decode('00', 'hex')"           \
	"   || convert_to(e.value, pg_client_encoding()) || decode('00', 'hex'), '')" \
	" FROM jsonb_each_text(" ALL_HEADERS ") e)"

/*
 * $6 to $8 name the queues whose routes want an envelope for the body, headers
 * as JSON, and endpoints.  OFFSET 0 has each endpoint looked up only once.
 */
static const char *const receive_sql =
	"SELECT queue, job_id, enqueued_at, (endpoint).version, receipt,"
	"  message_id, key, ordering_key, tenant,"
	"  CASE WHEN queue = ANY ($6) THEN retry_queue.envelope(job_id)"
	"       ELSE payload END::text,"
	"  CASE WHEN headers IS NULL AND message_id IS NULL THEN NULL"
	"       WHEN queue <> ALL ($7) THEN " HEADER_LIST
	"       ELSE convert_to(" ALL_HEADERS "::text, pg_client_encoding()) END,"
	"  (endpoint).url, (endpoint).secrets, (endpoint).headers"
	" FROM (SELECT queue, job_id, enqueued_at, receipt, message_id, key,"
	"    ordering_key, tenant, payload, headers, topic, resource,"
	"    retry_queue.relay_endpoint("
	"      CASE WHEN queue = ANY ($8) THEN queue END, tenant) AS endpoint"
	"  FROM " RECEIVE_ANY " OFFSET 0) r";

/* The same if those are empty.  Planning is much of a small batch's cost. */
static const char *const plain_receive_sql =
	"SELECT queue, job_id, enqueued_at, NULL, receipt, message_id, key,"
	"  ordering_key, tenant, payload::text,"
	"  CASE WHEN headers IS NOT NULL OR message_id IS NOT NULL"
	"       THEN " HEADER_LIST " END, NULL, NULL, NULL"
	" FROM " RECEIVE_ANY;

enum ReceiveColumn
{
	QUEUE,
	JOB_ID,
	ENQUEUED_AT,
	ENDPOINT_VERSION,
	RECEIPT, /* this and the rest are copied into the job */
	MESSAGE_ID,
	KEY,
	ORDERING_KEY,
	TENANT,
	BODY,
	HEADERS,
	ENDPOINT_URL,
	ENDPOINT_SECRETS,
	ENDPOINT_HEADERS,
	COLUMNS
};

/*
 * A job's id is not enough to name it: other databases have the same ids, and
 * a job that is replaced keeps its id but becomes another message.
 */
static void
set_fingerprint(Job *job, const PGresult *rows, int row, EVP_MD_CTX *hash)
{
	uint64_t digest = rq_digest(hash, PQgetvalue(rows, row, ENQUEUED_AT),
								sizeof(int64_t), job->body, job->body_length);

	(void) snprintf(job->fingerprint, sizeof(job->fingerprint),
					"job_%" PRId64 "_%016" PRIx64,
					rq_db_bigint(rows, row, JOB_ID), digest);
}

/* Copies a row into one allocation, so that a slow job pins no others. */
static Job *
read_job(const PGresult *rows, int row, EVP_MD_CTX *hash)
{
	const char *values[COLUMNS] = {0};
	size_t size = sizeof(Job);
	Job *job;
	char *next;

	for (int column = RECEIPT; column < COLUMNS; column++)
		size += (size_t) PQgetlength(rows, row, column) + 1;
	job = rq_alloc(size);
	job->size = size;

	next = job->strings;
	for (int column = RECEIPT; column < COLUMNS; column++)
	{
		size_t length = (size_t) PQgetlength(rows, row, column);

		if (!PQgetisnull(rows, row, column))
			values[column] =
				memcpy(next, PQgetvalue(rows, row, column), length);
		next += length + 1;
	}

	job->receipt = values[RECEIPT];
	job->key = values[KEY];
	job->ordering_key = values[ORDERING_KEY];
	job->tenant = values[TENANT];
	job->endpoint =
		(Endpoint){.url = values[ENDPOINT_URL],
				   .secrets = values[ENDPOINT_SECRETS],
				   .headers = values[ENDPOINT_HEADERS],
				   .version = rq_db_bigint(rows, row, ENDPOINT_VERSION)};
	job->body = values[BODY];
	job->body_length = (size_t) PQgetlength(rows, row, BODY);
	job->headers = values[HEADERS];
	job->headers_length = (size_t) PQgetlength(rows, row, HEADERS);
	job->message_id =
		values[MESSAGE_ID] != NULL ? values[MESSAGE_ID] : job->fingerprint;
	set_fingerprint(job, rows, row, hash);
	return job;
}

/*
 * Has the queue of db->route hold the tenants that have no endpoint.  Returns
 * false if that must be tried again.
 */
bool
rq_job_use_endpoints(Db *db)
{
	Param queue = {.text = db->route->from_queue};
	PGresult *rows = rq_db_run_unreplicated_ok(
		db, "SELECT retry_queue.relay_use_endpoints($1)", &queue, 1);
	bool done = rows != NULL;

	PQclear(rows);
	return done;
}

static PGresult *
lease_jobs(Db *db, const Demand *demands, int count, int wait_ms)
{
	Array queues = {.type = TEXT_ARRAY};
	Array limits = {.type = BIGINT_ARRAY};
	Array leases = {.type = INTERVAL_ARRAY};
	Array with_envelope = {.type = TEXT_ARRAY};
	Array with_json = {.type = TEXT_ARRAY};
	Array with_endpoints = {.type = TEXT_ARRAY};
	Param params[] = {{.array = &queues},	 {.number = 0},
					  {.number = wait_ms},	 {.array = &limits},
					  {.array = &leases},	 {.array = &with_envelope},
					  {.array = &with_json}, {.array = &with_endpoints}};
	int64_t *total = &params[1].number;
	PGresult *rows;

	for (int i = 0; i < count; i++)
	{
		const Route *route = demands[i].route;

		*total = MIN(*total + demands[i].max_jobs, BATCH_MESSAGES);
		rq_array_add_string(&queues, route->from_queue);
		rq_array_add_bigint(&limits, demands[i].max_jobs);
		rq_array_add_interval(&leases, route->lease_ms);
		if (route->body == BODY_ENVELOPE)
			rq_array_add_string(&with_envelope, route->from_queue);
		if (route->kind == QUEUE_TO_QUEUE)
			rq_array_add_string(&with_json, route->from_queue);
		if (route->kind == QUEUE_TO_ENDPOINTS)
			rq_array_add_string(&with_endpoints, route->from_queue);
	}
	if (with_envelope.count + with_json.count + with_endpoints.count == 0)
		rows = rq_db_run_unreplicated_ok(db, plain_receive_sql, params, 5);
	else
		rows = rq_db_run_unreplicated_ok(db, receive_sql, params,
										 lengthof(params));
	rq_db_free_arrays(params, lengthof(params));
	return rows;
}

/* Sets owners[row] to the demand that each row answers, and counts the rows. */
static void
match_rows(const PGresult *rows, Demand *demands, int count, Demand **owners)
{
	int place = 0;

	for (int row = 0; row < PQntuples(rows); row++)
	{
		const char *queue = PQgetvalue(rows, row, QUEUE);

		/* A row is mostly of the same queue as the one before. */
		for (int tried = 1;
			 strcmp(demands[place].route->from_queue, queue) != 0; tried++)
		{
			if (tried == count)
				rq_die("the server returned a job of another queue");
			place = (place + 1) % count;
		}
		owners[row] = &demands[place];
		demands[place].count++;
	}
}

/*
 * Leases jobs for routes from different queues, waiting so long for the first.
 * Each demand gets its part of "jobs", which has room for BATCH_MESSAGES.
 * Returns their number, or -1 on failure.
 *
 * If that leaves db->unreplicated set, a failover could undo the jobs
 * themselves, and the caller must release them unsent.
 */
int
rq_job_receive(Db *db, Demand *demands, int count, int wait_ms, Job **jobs)
{
	Demand *owners[BATCH_MESSAGES];

	/* A lease also runs while its commit waits for the standbys. */
	int64_t leased_at = rq_now_ms();
	PGresult *rows = lease_jobs(db, demands, count, wait_ms);
	EVP_MD_CTX *hash;
	int total = 0;

	if (rows == NULL)
		return -1;

	match_rows(rows, demands, count, owners);
	for (int i = 0; i < count; i++)
	{
		demands[i].jobs = jobs + total;
		total += demands[i].count;
		demands[i].count = 0;
	}

	hash = rq_digest_new();
	for (int row = 0; row < total; row++)
	{
		Demand *demand = owners[row];
		Job *job = read_job(rows, row, hash);

		job->renew_at = rq_job_next_renewal(demand->route, leased_at);
		demand->jobs[demand->count++] = job;
		if (demand->route->kind == QUEUE_TO_ENDPOINTS &&
			job->endpoint.url == NULL)
			demand->lacks_endpoint = true;
	}
	EVP_MD_CTX_free(hash);
	PQclear(rows);
	return total;
}

/* A lease is renewed once a third of it has passed. */
int64_t
rq_job_next_renewal(const Route *route, int64_t leased_at)
{
	return leased_at + route->lease_ms / 3;
}

/* Steps through a job's headers.  *value must be NULL at first. */
bool
rq_job_next_header(const Job *job, const char **name, const char **value)
{
	*name = *value == NULL ? job->headers : strchr(*value, '\0') + 1;
	if (*name == NULL || *name == job->headers + job->headers_length)
		return false;
	*value = strchr(*name, '\0') + 1;
	return true;
}

void
rq_job_free(Job *job)
{
	rq_buffer_free(&job->error);
	free(job);
}
