/*
 * prune.c
 *		Removing finished jobs from history.
 *
 * A row of history is never updated.  To remove some jobs of a pack, its row is
 * deleted and the rest are added again.  A row that another transaction is
 * deleting is skipped, so removers never wait for each other.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/edges.h"
#include "store/history.h"
#include "store/results.h"
#include "store/write.h"

static TimestampTz
oldest_in(RqIndex index, int attnum, int32 queue_id, TimestampTz since)
{
	RqScan scan;
	TimestampTz oldest = RQ_NEVER;
	bool isnull;

	rq_scan_open(&scan, index);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_between(&scan, 2, since, RQ_NEVER);
	if (rq_scan_next(&scan))
		oldest = DatumGetTimestampTz(rq_scan_column(&scan, attnum, &isnull));
	rq_scan_close(&scan);
	return oldest;
}

/*
 * The earliest time since then of anything that is still to be pruned, or
 * RQ_NEVER.  A shared result can outlive its jobs.
 */
TimestampTz
rq_history_oldest(int32 queue_id, TimestampTz since)
{
	TimestampTz job = oldest_in(RQ_HISTORY_BY_AGE, Anum_history_finished_at,
								queue_id, since);
	TimestampTz result =
		oldest_in(RQ_RESULT_BY_AGE, Anum_result_finished_at, queue_id, since);

	return Min(job, result);
}

/*
 * Remove the chosen jobs of the pack that a scan is at.  One stays if another
 * transaction is at work on its outcomes, which nothing else would delete.
 */
static int
remove_from_pack(const RqScan *scan, int64 max_jobs, RqPackFilter filter,
				 void *arg)
{
	RqPack pack;
	RqPack kept;
	RqJob **removed;
	bool *chosen;
	int nchosen = 0;
	int nremoved = 0;
	bool holds_no_key;

	rq_history_read(scan, &pack);
	rq_scan_column(scan, Anum_history_unique_key, &holds_no_key);
	chosen = palloc(pack.njobs * sizeof(bool));
	for (int i = 0; i < pack.njobs; i++)
	{
		chosen[i] =
			filter == NULL || (nchosen < max_jobs && filter(&pack, i, arg));
		nchosen += chosen[i];
	}
	if (nchosen == 0 ||
		!rq_row_try_delete(RQ_TABLE_HISTORY, &scan->tuple->t_self))
		return 0;

	removed = palloc(nchosen * sizeof(RqJob *));
	kept = pack;
	kept.njobs = 0;
	for (int i = 0; i < pack.njobs; i++)
	{
		const RqJobForm *form = pack.jobs[i]->form;

		if (chosen[i] && (!(form->flags & RQ_JOB_HAS_EDGES) ||
						  rq_outcomes_try_delete(form->id)))
		{
			removed[nremoved++] = pack.jobs[i];
			continue;
		}
		if (kept.results != NULL)
			kept.results[kept.njobs] = pack.results[i];
		kept.jobs[kept.njobs++] = pack.jobs[i];
	}
	rq_history_forget(removed, nremoved);
	rq_history_add(&kept, !holds_no_key);
	return nremoved;
}

/*
 * Remove the jobs that finished between two times, both included, and pass the
 * filter, oldest first.  Returns their number.  Without a filter whole packs
 * go, so the last one may overshoot max_jobs.
 */
int64
rq_history_remove(int32 queue_id, TimestampTz since, TimestampTz until,
				  int64 max_jobs, RqPackFilter filter, void *arg)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue pack", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;
	RqScan scan;

	/* Through a snapshot, so as not to meet what is kept of a pack again. */
	rq_scan_open_visible(&scan, RQ_HISTORY_BY_AGE, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_between(&scan, 2, since, until);
	while (count < max_jobs && rq_scan_next(&scan))
	{
		MemoryContext old = MemoryContextSwitchTo(context);
		bool isnull;

		count += remove_from_pack(&scan, max_jobs - count, filter, arg);
		if (count >= max_jobs)
			until = DatumGetTimestampTz(
				rq_scan_column(&scan, Anum_history_finished_at, &isnull));
		MemoryContextSwitchTo(old);
		MemoryContextReset(context);
	}
	rq_scan_close(&scan);
	MemoryContextDelete(context);
	rq_results_remove_unused(queue_id, since, until);
	return count;
}
