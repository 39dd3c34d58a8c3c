/*
 * neighbours.c
 *		Finding many jobs whose ids lie close together.
 *
 * The jobs of one batch were mostly enqueued together, and one walk along the
 * index costs far less than a descent for each.
 */
#include "postgres.h"

#include "store/neighbours.h"

/* A walk pays if there are so many ids, and they make up such a part of its range. */
#define MIN_IDS 8
#define MAX_SPARSENESS 3

/*
 * Set jobs[i] to the row of ids[i], if that is cheap to find and no transaction is
 * changing it, and otherwise to NULL.  Of a repeated id, only the first is set.
 * The scan is one of RQ_JOB_BY_ID.
 */
void
rq_jobs_find_neighbours(RqScan *scan, const int64 *ids, int count,
						RqJob **jobs)
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;
	RqJob ***places; /* in "jobs", by id less "least" */

	for (int i = 0; i < count; i++)
	{
		jobs[i] = NULL;
		least = Min(least, ids[i]);
		greatest = Max(greatest, ids[i]);
	}
	if (count < MIN_IDS ||
		(uint64) greatest - (uint64) least >= (uint64) count * MAX_SPARSENESS)
		return;

	places = palloc0((greatest - least + 1) * sizeof(RqJob **));
	for (int i = count - 1; i >= 0; i--)
		places[ids[i] - least] = &jobs[i];

	rq_scan_reset(scan);
	rq_scan_between(scan, 1, least, greatest);
	while (rq_scan_next(scan))
	{
		RqJob **place = places[rq_job_form(scan)->id - least];

		if (place != NULL && scan->tuple_status == RQ_TUPLE_LIVE)
			*place = rq_job_copy(scan);
	}
	pfree(places);
}
