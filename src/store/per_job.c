/*
 * per_job.c
 *		Finding the rows that another table has about some jobs.
 *
 * Every job that ends must look for edges and signals, and most queues have none.
 * Their indexes are on (queue, job) and have a floor for each queue, so for such a
 * queue the look is one read of shared memory.  A writer lowers the floor right
 * after it inserts a row, so a row that the look misses was inserted later.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "store/per_job.h"
#include "store/write.h"

/* Ids that lie no further apart are found by one scan. */
#define MAX_GAP 32

/* Raising a floor costs a scan, so only one look in so many tries to. */
#define LOOKS_PER_RAISE 16

typedef struct Place
{
	int64 id;
	int number;
} Place;

static int
compare_places(const void *a, const void *b)
{
	int64 left = ((const Place *) a)->id;
	int64 right = ((const Place *) b)->id;

	return (left > right) - (left < right);
}

/* Scan the range from one place to another, both included. */
static void
visit_range(RqScan *scan, const Place *place, const Place *last,
			RqRowVisitor visit, void *arg)
{
	int attnum = scan->index->rd_index->indkey.values[1];

	rq_scan_between(scan, 2, place->id, last->id);
	while (rq_scan_next(scan))
	{
		bool isnull;
		int64 id = DatumGetInt64(rq_scan_column(scan, attnum, &isnull));

		while (place->id < id)
			place++;
		if (place->id == id)
			visit(scan, place->number, arg);
	}
	rq_scan_reset(scan);
}

/* Visit the rows, committed or not, about these jobs of one queue. */
void
rq_visit_rows_of_jobs(RqIndex index, RqJob **jobs, int njobs,
					  RqRowVisitor visit, void *arg)
{
	static uint32 looks[RQ_INDEXES];
	int32 queue_id = jobs[0]->form->queue_id;
	int64 floor = rq_key_floor(index, queue_id, NULL);
	Place *places;
	int nplaces = 0;
	RqScan scan;

	if (floor == RQ_NEVER)
		return;

	places = palloc(njobs * sizeof(Place));
	for (int i = 0; i < njobs; i++)
		if (jobs[i]->form->id >= floor)
			places[nplaces++] = (Place){jobs[i]->form->id, i};
	qsort(places, nplaces, sizeof(Place), compare_places);

	rq_scan_open(&scan, index);
	for (int first = 0, last = 0; first < nplaces; first = ++last)
	{
		while (last + 1 < nplaces &&
			   places[last + 1].id - places[last].id <= MAX_GAP)
			last++;
		rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
		visit_range(&scan, &places[first], &places[last], visit, arg);
	}
	if (floor == RQ_ALWAYS || ++looks[index] % LOOKS_PER_RAISE == 0)
	{
		rq_scan_from_floor(&scan, queue_id, NULL);
		rq_scan_next(&scan);
	}
	rq_scan_close(&scan);
	pfree(places);
}

/* Delete the row that a scan is at, unless another transaction is at work on it. */
bool
rq_scan_try_delete(const RqScan *scan)
{
	return scan->tuple_status == RQ_TUPLE_LIVE &&
		   rq_row_try_delete(rq_index_table(scan->which),
							 &scan->tuple->t_self);
}

/* Delete what a scan finds, and close it.  False if some row had to be left. */
bool
rq_scan_delete_all(RqScan *scan)
{
	bool all = true;

	while (rq_scan_next(scan))
		all &= rq_scan_try_delete(scan);
	rq_scan_close(scan);
	return all;
}
