/*
 * tenant_jobs.c
 *		Reading jobs by the index on (queue, tenant, lane, claim_at, id).
 *
 * It has only the jobs that have a tenant, in every state.  The tenant is there as
 * its RqTenantId, which the index computes from the name.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "store/tenants.h"

/* After so many rows of a lane, descending the index again is the quicker way on. */
#define MAX_FOLLOWERS 8

static void
seek_tenant(RqScan *scan, int32 queue_id, StrategyNumber strategy,
			RqTenantId id)
{
	Assert(scan->which == RQ_JOB_BY_TENANT);
	rq_scan_reset(scan);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_where(scan, 2, strategy, Int64GetDatum(id));
}

static Datum
lane_datum(int priority)
{
	return Int16GetDatum((int16) (RQ_FIRST_TENANT_LANE + priority));
}

/* Go on with a tenant's claimable jobs of one priority, from a position on. */
void
rq_tenant_scan_lane(RqScan *scan, int32 queue_id, const RqTenantFront *from)
{
	seek_tenant(scan, queue_id, BTEqualStrategyNumber, from->tenant);
	rq_scan_equal(scan, 3, lane_datum(from->priority));
	rq_scan_from(scan, 4, from->position);
}

/* Go on after the current lane: with its tenant's others, or with later tenants. */
static void
seek_next_lane(RqFrontScan *scan, bool within_tenant)
{
	seek_tenant(&scan->scan, scan->queue_id,
				within_tenant ? BTEqualStrategyNumber
							  : BTGreaterStrategyNumber,
				scan->front.tenant);
	rq_scan_where(&scan->scan, 3, BTGreaterEqualStrategyNumber,
				  lane_datum(within_tenant ? scan->front.priority + 1 : 0));
	scan->within_tenant = within_tenant;
}

/* Begin after that lane, or with NULL at the start.  Close it with rq_scan_close. */
void
rq_front_scan_open(RqFrontScan *scan, int32 queue_id,
				   const RqTenantFront *after)
{
	rq_scan_open(&scan->scan, RQ_JOB_BY_TENANT);
	scan->queue_id = queue_id;
	scan->front = after ? *after : (RqTenantFront){RQ_NO_TENANT};
	scan->followers = 0;
	seek_next_lane(scan, scan->front.tenant != RQ_NO_TENANT);
}

/* Step to the next lane that has a job which no transaction holds. */
bool
rq_front_scan_next(RqFrontScan *scan)
{
	for (;;)
	{
		RqJob job;
		RqTenantId tenant;

		if (!rq_scan_next(&scan->scan))
		{
			if (!scan->within_tenant)
				return false;
			seek_next_lane(scan, false);
			continue;
		}
		if (scan->scan.tuple_status != RQ_TUPLE_LIVE)
			continue;

		rq_job_peek(&job, scan->scan.tuple);
		tenant = rq_job_tenant(&job);
		if (tenant != scan->front.tenant ||
			job.form->priority != scan->front.priority)
		{
			scan->front = (RqTenantFront){tenant, job.form->priority,
										  rq_job_position(job.form)};
			scan->followers = 0;
			return true;
		}
		if (++scan->followers >= MAX_FOLLOWERS)
			seek_next_lane(scan, true);
	}
}

/* Is any job of the queue claimable, now or later, that this index does not have? */
bool
rq_has_jobs_without_tenant(int32 queue_id)
{
	RqScan scan;
	bool any;

	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_where(&scan, 2, BTLessStrategyNumber,
				  Int16GetDatum(RQ_PRIORITIES));
	any = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return any;
}

/*
 * Count a tenant's jobs as they were committed when the snapshot was taken, so
 * without regard to what this transaction has done to them.
 */
int64
rq_tenant_count_jobs(int32 queue_id, RqTenantId id, RqTenantCount kind,
					 Snapshot snapshot)
{
	int64 count = 0;
	RqScan scan;

	rq_scan_open_as_of(&scan, RQ_JOB_BY_TENANT, snapshot);
	scan.show_gone = true;
	seek_tenant(&scan, queue_id, BTEqualStrategyNumber, id);
	if (kind == RQ_TENANT_LEASED)
		rq_scan_equal(&scan, 3, Int16GetDatum(RQ_LANE_LEASED));

	while (rq_scan_next(&scan))
		count += scan.tuple_status != RQ_TUPLE_GONE && !scan.mine &&
				 !rq_scan_row_is_new(&scan, scan.snapshot) &&
				 !RQ_IS_DEAD(rq_job_form(&scan)->state);
	rq_scan_close(&scan);
	return count;
}
