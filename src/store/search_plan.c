/*
 * search_plan.c
 *		Which parts of a queue's indexes a search reads.
 *
 * As in listing.c, asking for some states does not read the jobs that have others.  The
 * jobs of a key, and those that workers have, lie in no range that is in order of time.
 * They are gathered at the start, unless they turn out to be many, in which case wider
 * ranges are searched for them.
 */
#include "postgres.h"

#include "shared/pool.h"
#include "store/listing.h"
#include "store/search_state.h"

#define CLAIMABLE_STATUSES                                                    \
	(RQ_STATUS_BIT(RQ_STATUS_READY) | RQ_STATUS_BIT(RQ_STATUS_SCHEDULED) |    \
	 RQ_STATUS_BIT(RQ_STATUS_RETRYING) | RQ_STATUS_BIT(RQ_STATUS_BLOCKED))

static bool
gather_key(RqSearch *search, RqIndex index, int32 queue_id)
{
	RqScan *scan;

	if (search->selection->key == NULL)
		return false;
	scan = rq_range_scan(&search->reader, index);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(scan, 2, PointerGetDatum(search->selection->key));
	return rq_search_gather(search, scan, queue_id);
}

static bool
gather_running(RqSearch *search, const RqQueue *queue)
{
	ListCell *cell;

	foreach (cell, search->worker_jobs)
	{
		const RqWorkerJobs *worker = lfirst(cell);
		RqScan *scan;

		if (worker->queue_id != queue->id)
			continue;
		scan = rq_range_scan(&search->reader, RQ_JOB_BY_ID);
		rq_scan_between(scan, 1, worker->least_id, worker->greatest_id);
		if (!rq_search_gather(search, scan, queue->id))
			return false;
	}
	return true;
}

/* Up to what time the claimable lanes must be read.  The timers have the rest. */
static TimestampTz
lanes_needed_until(RqSearch *search, const RqQueue *queue)
{
	bool running = rq_search_wants(search, RQ_STATUS_BIT(RQ_STATUS_RUNNING));

	if ((search->selection->statuses & CLAIMABLE_STATUSES) ==
			CLAIMABLE_STATUSES ||
		(search->selection->tenant != NULL &&
		 rq_search_wants(search, CLAIMABLE_STATUSES)) ||
		(running && rq_listing_runs_in_a_session(queue)))
		return RQ_NEVER;
	if (rq_search_wants(search, RQ_STATUS_BIT(RQ_STATUS_READY)) ||
		(running && !gather_running(search, queue)))
		return search->now;
	return RQ_ALWAYS;
}

static void
add_unfinished(RqSearch *search, const RqQueue *queue)
{
	const RqSelection *selection = search->selection;
	TimestampTz covered = lanes_needed_until(search, queue);
	uint32 added = 0;

	if (covered != RQ_ALWAYS)
		rq_search_add_claimable_lanes(search, queue->id, RQ_ALWAYS, covered);

	for (int state = 0; state < RQ_STATES; state++)
	{
		const RqStateInfo *info = &rq_states[state];

		if (RQ_IS_CLAIMABLE(state))
		{
			TimestampTz start = rq_listing_timer_start(selection->statuses,
													   state, search->now);

			if (start != RQ_NEVER && covered != RQ_NEVER)
				rq_search_add_range(
					search, (RqRange){RQ_JOB_BY_TIMER, queue->id, state,
									  Max(start, covered + 1), RQ_NEVER});
		}
		else if (rq_search_wants(search, RQ_STATUS_BIT(info->status)) &&
				 !(added & 1U << info->lane))
		{
			/* Only of a dead job is claim_at the time that a selection means. */
			rq_search_add_range(
				search,
				(RqRange){search->lane_index, queue->id, info->lane,
						  RQ_IS_DEAD(state) ? selection->since : RQ_ALWAYS,
						  RQ_IS_DEAD(state) ? selection->until : RQ_NEVER});
			added |= 1U << info->lane;
		}
	}
}

void
rq_search_add_queue(RqSearch *search, const RqQueue *queue)
{
	const RqSelection *selection = search->selection;

	if (rq_search_wants(search, ~RQ_ANY_OUTCOME) &&
		!gather_key(search, RQ_JOB_BY_KEY, queue->id))
		add_unfinished(search, queue);
	if (rq_search_wants(search, RQ_ANY_OUTCOME) &&
		!gather_key(search, RQ_HISTORY_BY_KEY, queue->id))
		rq_search_add_range(
			search,
			(RqRange){RQ_HISTORY_BY_AGE, queue->id, 0,
					  Max(selection->since, search->now - queue->keep_history),
					  selection->until});
}
