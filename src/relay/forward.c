/*
 * forward.c
 *		The sink for a queue or topic in another database.
 *
 * Two databases cannot commit as one, so the target commits first, and notes
 * each job's fingerprint with it.  If the relay dies before the source has
 * heard of that, the job comes again and is recognized.
 *
 * While the target is down or full, the jobs stay leased and spend no attempt.
 * A job whose tenant alone is full there goes back, so that others can pass.
 */
#include <stdio.h>
#include <string.h>

#include "outbound.h"
#include "target.h"

static const char *const forward_sql =
	"SELECT * FROM retry_queue.relay_forward("
	"  $1, $2, $3::bigint * interval '1 ms', $4, $5, $6, $7, $8, $9)";

/* Returns a row for each job that the target refuses, or NULL on failure. */
static PGresult *
forward(Target *target, Job **jobs, int count)
{
	const Route *route = target->db.route;
	Array fingerprints = {.type = TEXT_ARRAY};
	Array bodies = {.type = BYTEA_ARRAY};
	Array headers = {.type = BYTEA_ARRAY};
	Array keys = {.type = BYTEA_ARRAY};
	Array ordering_keys = {.type = BYTEA_ARRAY};
	Array tenants = {.type = BYTEA_ARRAY};
	Param params[] = {{.text = route->target_kind},
					  {.text = route->target},
					  {.number = route->remember_ms},
					  {.array = &fingerprints},
					  {.array = &bodies},
					  {.array = &headers},
					  {.array = &keys},
					  {.array = &ordering_keys},
					  {.array = &tenants}};
	PGresult *refusals;

	for (int i = 0; i < count; i++)
	{
		rq_array_add_string(&fingerprints, jobs[i]->fingerprint);
		rq_array_add(&bodies, jobs[i]->body, jobs[i]->body_length);
		rq_array_add_string(&headers, jobs[i]->headers);
		rq_array_add_string(&keys, jobs[i]->key);
		rq_array_add_string(&ordering_keys, jobs[i]->ordering_key);
		rq_array_add_string(&tenants, jobs[i]->tenant);
	}
	refusals =
		rq_target_write(target, count, forward_sql, params, lengthof(params));
	rq_db_free_arrays(params, lengthof(params));
	return refusals;
}

static void
finish(Outbound *outbound, Job **jobs, int count, const PGresult *refusals)
{
	for (int row = 0; row < PQntuples(refusals); row++)
	{
		Job *job = jobs[rq_db_bigint(refusals, row, 0) - 1];

		(void) snprintf(job->code, sizeof(job->code), "%s",
						PQgetvalue(refusals, row, 1));
		rq_buffer_printf(&job->error, "the target refused the job: %s",
						 PQgetvalue(refusals, row, 2));
	}
	for (int i = 0; i < count; i++)
		if (jobs[i]->error.length == 0)
			rq_outbound_finish(outbound, jobs[i], OUTCOME_DONE);
		else if (strcmp(jobs[i]->code, AT_MAX_BACKLOG) == 0)
			rq_outbound_postpone(outbound, jobs[i]);
		else
			rq_outbound_finish(outbound, jobs[i], OUTCOME_DEAD);
	rq_outbound_flush(outbound);
}

void
rq_forward_jobs(const Route *route, Outbound *outbound)
{
	Target target = rq_target_init(route, route->to_pool);
	Job *jobs[BATCH_MESSAGES];
	int waiting = 0;

	while (rq_outbound_running(outbound))
	{
		PGresult *refusals;
		int count;

		while (waiting < BATCH_MESSAGES &&
			   (jobs[waiting] = rq_outbound_take(outbound)) != NULL)
			waiting++;
		if (waiting == 0)
			rq_outbound_wait(outbound, TICK_MS);
		else if ((count = rq_target_batch_size(&target, waiting)) > 0 &&
				 (refusals = forward(&target, jobs, count)) != NULL)
		{
			finish(outbound, jobs, count, refusals);
			PQclear(refusals);
			waiting -= count;
			memmove(jobs, jobs + count, (size_t) waiting * sizeof(Job *));
		}
	}
}
