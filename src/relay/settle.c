/*
 * settle.c
 *		The statements that record outcomes and renew leases.
 *
 * A batch is one transaction, together with what its failures mean for their
 * endpoints and for the queue.  A receipt is good once, so a batch can be sent
 * again when it is not known whether it has committed.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "route.h"
#include "settle.h"

/* For jobs that are all done. */
static const char *const ack_sql =
	"SELECT FROM retry_queue.settle($1, results => $2)";

/*
 * $7 is the queue, $8 to $10 are the failed endpoints, and $11 is how long the
 * queue must pause.  Endpoints go in order, so that two relays cannot deadlock.
 * If all leases were lost, the queue may have been dropped, so it is left alone.
 */
static const char *const settle_sql =
	"SELECT lost,"
	"  (SELECT count(retry_queue.relay_note_failure($7, tenant, version, code))"
	"     FROM (SELECT * FROM unnest($8::text[], $9::bigint[], $10::text[])"
	"             WITH ORDINALITY u (tenant, version, code, n)"
	"           WHERE any_held ORDER BY tenant COLLATE \"C\", n) f),"
	"  CASE WHEN any_held AND $11::bigint > 0 THEN retry_queue.pause_queue($7,"
	"    clock_timestamp() + $11::bigint * interval '1 ms',"
	"    'the endpoint sent Retry-After')::text END"
	" FROM (SELECT count(*), count(*) < cardinality($1::text[])"
	"   FROM retry_queue.settle($1, $3, $2, $4, $5, $6)) s (lost, any_held)";

static const char *const renew_sql =
	"SELECT receipt FROM retry_queue.settle($1,"
	"  array_fill('extend'::text, ARRAY[$2::int]),"
	"  delays => array_fill($3::int * interval '1 ms', ARRAY[$2::int]))";

static void
report_lost_leases(const Route *route, int64_t count)
{
	if (count > 0)
		rq_warn(route,
				"%" PRId64 " leases were lost; their jobs may be sent again",
				count);
}

/* The arguments of the statements above. */
typedef struct Batch
{
	Array receipts;
	Array results;
	Array actions;
	Array errors;
	Array codes;
	Array delays;
	Array tenants;
	Array versions;
	Array endpoint_codes;
	int64_t pause_ms;
} Batch;

static void
add_outcome(Batch *batch, const Job *job, bool utf8)
{
	static const char *const actions[] = {
		[OUTCOME_DONE] = "ack",		[OUTCOME_RETRY] = "nack",
		[OUTCOME_PAUSE] = "nack",	[OUTCOME_PAUSE_TENANT] = "pause_tenant",
		[OUTCOME_DEAD] = "give_up", [OUTCOME_RELEASE] = "release"};
	bool failed =
		job->outcome != OUTCOME_DONE && job->outcome != OUTCOME_RELEASE;
	Buffer error = {0};

	if (failed)
		rq_buffer_add_text(&error, job->error.data, job->error.length, !utf8);
	rq_array_add_string(&batch->actions, actions[job->outcome]);
	rq_array_add_string(&batch->errors, error.data);
	rq_array_add_string(&batch->codes, failed ? job->code : NULL);
	rq_array_add_interval(&batch->delays, job->delay_ms);
	rq_buffer_free(&error);

	if (failed && job->endpoint.url != NULL)
	{
		rq_array_add_string(&batch->tenants, job->tenant);
		rq_array_add_bigint(&batch->versions, job->endpoint.version);
		rq_array_add_string(&batch->endpoint_codes, job->code);
	}
	if (job->outcome == OUTCOME_PAUSE)
		batch->pause_ms = MAX(batch->pause_ms, job->delay_ms);
}

/* Returns the number of leases that were lost, or -1 on failure. */
static int64_t
run_batch(Db *db, Batch *batch)
{
	Param params[] = {
		{.array = &batch->receipts},	 {.array = &batch->results},
		{.array = &batch->actions},		 {.array = &batch->errors},
		{.array = &batch->codes},		 {.array = &batch->delays},
		{.text = db->route->from_queue}, {.array = &batch->tenants},
		{.array = &batch->versions},	 {.array = &batch->endpoint_codes},
		{.number = batch->pause_ms}};
	bool only_acks = batch->actions.count == 0;
	PGresult *rows = only_acks
						 ? rq_db_run(db, ack_sql, params, 2)
						 : rq_db_run(db, settle_sql, params, lengthof(params));
	int64_t lost = -1;

	if (rows != NULL)
		lost = only_acks ? PQntuples(rows) : rq_db_bigint(rows, 0, 0);
	PQclear(rows);
	rq_db_free_arrays(params, lengthof(params));
	return lost;
}

bool
rq_settle_outcomes(Db *db, Job **jobs, int count)
{
	Batch batch = {.receipts.type = TEXT_ARRAY,
				   .actions.type = TEXT_ARRAY,
				   .results.type = JSONB_ARRAY,
				   .errors.type = TEXT_ARRAY,
				   .codes.type = TEXT_ARRAY,
				   .delays.type = INTERVAL_ARRAY,
				   .tenants.type = TEXT_ARRAY,
				   .versions.type = BIGINT_ARRAY,
				   .endpoint_codes.type = TEXT_ARRAY};
	bool only_acks = true;
	int64_t lost;

	/* How errors are spelled depends on the database's encoding. */
	if (!rq_db_connect(db))
		return false;
	for (int i = 0; i < count; i++)
	{
		rq_array_add_string(&batch.receipts, jobs[i]->receipt);
		rq_array_add_jsonb(&batch.results, jobs[i]->result);
		only_acks &= jobs[i]->outcome == OUTCOME_DONE;
	}
	for (int i = 0; i < count && !only_acks; i++)
		add_outcome(&batch, jobs[i], db->utf8);

	lost = run_batch(db, &batch);
	report_lost_leases(db->route, lost);
	return lost >= 0;
}

/* The sink may be writing a job's outcome meanwhile, so that is not read. */
bool
rq_settle_renewals(Db *db, Job **jobs, int count)
{
	Array receipts = {.type = TEXT_ARRAY};
	Param params[] = {{.array = &receipts},
					  {.number = count},
					  {.number = db->route->lease_ms}};
	int64_t renew_at = rq_job_next_renewal(db->route, rq_now_ms());
	PGresult *lost;

	for (int i = 0; i < count; i++)
		rq_array_add_string(&receipts, jobs[i]->receipt);
	lost = rq_db_run(db, renew_sql, params, lengthof(params));
	rq_db_free_arrays(params, lengthof(params));
	if (lost == NULL)
		return false;

	for (int i = 0; i < count; i++)
	{
		jobs[i]->renew_at = renew_at;
		for (int row = 0; row < PQntuples(lost); row++)
			if (strcmp(PQgetvalue(lost, row, 0), jobs[i]->receipt) == 0)
				jobs[i]->renew_at = INT64_MAX;
	}
	report_lost_leases(db->route, PQntuples(lost));
	PQclear(lost);
	return true;
}
