/*
 * held_tenants.c
 *		The tenants that may start no more jobs, or be given no more.
 *
 * The list of those that are held asks the gate about each tenant that the index
 * shows to have a claimable job.  So it reads a few rows for each tenant whatever
 * the backlog, and does not depend on any claimer having come by.
 */
#include "postgres.h"

#include "api/access.h"
#include "api/queue_status.h"
#include "api/rows.h"
#include "queue/tenant.h"

/* "name" is NULL for the jobs that have no tenant. */
static void
add_if_held(FunctionCallInfo fcinfo, const RqQueue *queue, const text *name)
{
	TimestampTz until;
	const char *held_by =
		rq_tenant_held_by(queue, rq_tenant_named(name), &until);
	RqResultRow row = {0};

	if (held_by == NULL)
		return;
	rq_add(&row, BoolGetDatum(name != NULL), true);
	rq_add_pointer(&row,
				   rq_access_has(&queue->acl, RQ_MAY_READ) ? name : NULL);
	rq_add_string(&row, held_by);
	rq_add_time(&row, until);
	rq_result_set_add(fcinfo, &row);
}

static void
describe_held(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	RqTenantId last = RQ_NO_TENANT;
	RqFrontScan scan;

	if (rq_has_jobs_without_tenant(queue->id))
		add_if_held(fcinfo, queue, NULL);

	rq_front_scan_open(&scan, queue->id, NULL);
	while (rq_front_scan_next(&scan))
	{
		RqJob job;

		if (scan.front.tenant == last)
			continue;
		last = scan.front.tenant;
		rq_job_peek(&job, scan.scan.tuple);
		add_if_held(fcinfo, queue, rq_job_text(&job, RQ_TENANT));
	}
	rq_scan_close(&scan.scan);
}

RQ_SQL_FUNCTION(tenant_obstacles)
{
	return rq_describe_queues(fcinfo, describe_held);
}

RQ_SQL_FUNCTION(relay_tenant_capacity)
{
	RqQueue *queue;
	int64 headroom;
	int64 limit;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_ENQUEUE);
	headroom = rq_tenant_headroom(
		queue, rq_tenant_named(rq_arg_key(fcinfo, 1)), &limit);
	if (limit == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(Max(headroom, 0));
}
