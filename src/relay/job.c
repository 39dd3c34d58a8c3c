/*
 * job.c
 *		A leased job, and the statements that get and settle it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digest.h"
#include "job.h"
#include "route.h"

/*
 * The wait for a job is short because it holds a snapshot, and delays a stop.
 * Headers come as JSON if $5 is true, or else as names and values that each end in a NUL.
 */
static const char *const receive_sql =
	"SELECT r.job_id, r.enqueued_at, r.receipt, r.message_id, r.key,"
	"  r.ordering_key,"
	"  CASE WHEN $4 THEN retry_queue.envelope(r.job_id)"
	"       ELSE r.payload END::text,"
	"  CASE WHEN h.headers IS NULL THEN NULL"
	"       WHEN $5 THEN convert_to(h.headers::text, pg_client_encoding())"
	"       ELSE (SELECT string_agg("
	"               convert_to(e.key, pg_client_encoding()) || decode('00', 'hex')"
	"               || convert_to(e.value, pg_client_encoding())"
	"               || decode('00', 'hex'), '')"
	"             FROM jsonb_each_text(h.headers) e) END"
	" FROM retry_queue.receive($1, $2, $3::int * interval '1 ms', '1 s') r,"
	"  LATERAL (SELECT CASE WHEN r.message_id IS NULL THEN r.headers"
	"    ELSE coalesce(r.headers, '{}') || jsonb_strip_nulls("
	"      jsonb_build_object('" ID_HEADER "', r.message_id,"
	"        'rq-topic', r.topic, 'rq-resource', r.resource)) END) h (headers)";

enum ReceiveColumn
{
	JOB_ID,
	ENQUEUED_AT,
	RECEIPT,
	MESSAGE_ID,
	KEY,
	ORDERING_KEY,
	BODY,
	HEADERS,
	COLUMNS
};

/* A lease is renewed once a third of it has passed. */
static int64_t
next_renewal(const Route *route)
{
	return rq_now_ms() + route->lease_ms / 3;
}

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
 * Leases jobs, waiting a little for the first.  Returns their number.  If that
 * leaves db->unreplicated set, a failover could undo the jobs themselves, and
 * the caller must release them unsent.
 */
int
rq_job_receive(Db *db, Job **jobs, int max_jobs)
{
	const Route *route = db->route;
	Param params[] = {{.text = route->from_queue},
					  {.number = max_jobs},
					  {.number = route->lease_ms},
					  {.number = route->body == BODY_ENVELOPE},
					  {.number = route->kind == QUEUE_TO_QUEUE}};

	/* A lease also runs while its commit waits for the standbys. */
	int64_t renew_at = next_renewal(route);
	PGresult *rows =
		rq_db_run_unreplicated_ok(db, receive_sql, params, lengthof(params));
	int count = PQntuples(rows);
	EVP_MD_CTX *hash = rq_digest_new();

	for (int row = 0; row < count; row++)
	{
		jobs[row] = read_job(rows, row, hash);
		jobs[row]->renew_at = renew_at;
	}
	EVP_MD_CTX_free(hash);
	PQclear(rows);
	return count;
}

static void
report_lost_leases(const Route *route, int64_t count)
{
	if (count > 0)
		rq_warn(route,
				"%" PRId64 " leases were lost; their jobs may be sent again",
				count);
}

/* Records that jobs are done.  Returns false if that must be tried again. */
bool
rq_job_ack(Db *db, Job **jobs, int count)
{
	Array receipts = {.type = TEXT_ARRAY};
	Param param = {.array = &receipts};
	PGresult *rows;

	for (int i = 0; i < count; i++)
		rq_array_add_string(&receipts, jobs[i]->receipt);
	rows = rq_db_run(db, "SELECT retry_queue.ack_batch($1, false)::bigint",
					 &param, 1);
	rq_db_free_arrays(&param, 1);
	if (rows == NULL)
		return false;
	report_lost_leases(db->route, count - rq_db_bigint(rows, 0, 0));
	PQclear(rows);
	return true;
}

/*
 * Renews the leases of jobs, or else records their outcomes.  Returns false if
 * that must be tried again.
 */
bool
rq_job_settle(Db *db, Job **jobs, int count, bool renew)
{
	static const char *const verbs[] = {[OUTCOME_RETRY] = "retry",
										[OUTCOME_PAUSE] = "pause",
										[OUTCOME_DEAD] = "dead",
										[OUTCOME_RELEASE] = "release"};
	const Route *route = db->route;
	Array receipts = {.type = TEXT_ARRAY};
	Array actions = {.type = TEXT_ARRAY};
	Array delays = {.type = BIGINT_ARRAY};
	Array codes = {.type = TEXT_ARRAY};
	Array errors = {.type = TEXT_ARRAY};
	Param params[] = {{.text = route->from_queue}, {.array = &receipts},
					  {.array = &actions},		   {.array = &delays},
					  {.array = &codes},		   {.array = &errors}};
	Buffer error = {0};
	int64_t renew_at = next_renewal(route);
	PGresult *lost;

	if (!rq_db_connect(db))
		return false;
	for (int i = 0; i < count; i++)
	{
		const Job *job = jobs[i];

		/* The sink may still be writing the outcome of a job that is renewed. */
		rq_array_add_string(&receipts, job->receipt);
		rq_array_add_string(&actions, renew ? "renew" : verbs[job->outcome]);
		rq_array_add_bigint(&delays, renew ? route->lease_ms : job->delay_ms);
		rq_array_add_string(&codes, renew ? NULL : job->code);
		rq_buffer_reset(&error);
		if (!renew && job->error.data != NULL)
			rq_buffer_add_text(&error, job->error.data, job->error.length,
							   !db->utf8);
		rq_array_add_string(&errors, error.data);
	}
	lost = rq_db_run(db,
					 "SELECT retry_queue.relay_settle($1, $2, $3, $4, $5, $6)",
					 params, lengthof(params));
	rq_db_free_arrays(params, lengthof(params));
	rq_buffer_free(&error);
	if (lost == NULL)
		return false;

	for (int i = 0; i < count; i++)
		jobs[i]->renew_at = renew_at;
	for (int row = 0; row < PQntuples(lost); row++)
		jobs[rq_db_bigint(lost, row, 0) - 1]->renew_at = INT64_MAX;
	report_lost_leases(route, PQntuples(lost));
	PQclear(lost);
	return true;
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
