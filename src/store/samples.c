/*
 * samples.c
 *		The past figures of queues.
 *
 * A row of "sample" covers a minute, and later a longer period (policy/periods.c).
 * Durations are kept as histograms and not as percentiles, since histograms can
 * be added up, over periods and over queues, and lose nothing by it.  One is
 * stored as an array of the buckets from the first to the last that is in use,
 * whose subscripts are their numbers.
 *
 * A period with no row saw no activity, and left the backlog as it was.  So of
 * the rows that are too old, the latest is kept for the sake of its backlog.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "policy/periods.h"
#include "store/samples.h"
#include "store/write.h"

#define ANUM_TOTAL(total) (Anum_sample_done + (total))
#define ANUM_JOBS(status)                                                     \
	(Anum_sample_scheduled + (status) -RQ_STATUS_SCHEDULED)

StaticAssertDecl(ANUM_TOTAL(RQ_TOTALS) == Anum_sample_scheduled &&
					 ANUM_JOBS(RQ_STATUSES) == Anum_sample_oldest_due,
				 "a sample needs a column for each total and status");

/* NULL if it is empty. */
static ArrayType *
histogram_array(const RqHistogram *histogram)
{
	Datum weights[RQ_HISTOGRAM_BUCKETS];
	int first = -1;
	int count = 0;

	for (int i = 0; i < RQ_HISTOGRAM_BUCKETS; i++)
	{
		weights[i] = Float4GetDatum(histogram->weights[i]);
		if (histogram->weights[i] == 0)
			continue;
		if (first < 0)
			first = i;
		count = i - first + 1;
	}
	if (count == 0)
		return NULL;
	return construct_md_array(weights + first, NULL, 1, &count, &first,
							  FLOAT4OID, sizeof(float4), true, TYPALIGN_INT);
}

/* Fill in an empty histogram from an array of real, which anyone may have made. */
void
rq_samples_read_histogram(Datum stored, RqHistogram *histogram)
{
	ArrayType *array = DatumGetArrayTypeP(stored);

	if (ARR_NDIM(array) != 1 || ARR_HASNULL(array) ||
		ARR_LBOUND(array)[0] < 0 ||
		ARR_DIMS(array)[0] > RQ_HISTOGRAM_BUCKETS - ARR_LBOUND(array)[0])
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the array is not a histogram of durations"),
				errhint("Read percentiles from retry_queue.queue_history."));
	memcpy(histogram->weights + ARR_LBOUND(array)[0], ARR_DATA_PTR(array),
		   ARR_DIMS(array)[0] * sizeof(float4));
	if (PointerGetDatum(array) != stored)
		pfree(array);
}

void
rq_samples_add(int32 queue_id, const RqSample *sample)
{
	const RqActivity *activity = &sample->activity;
	const RqBacklog *backlog = &sample->backlog;
	RqRow row;

	rq_row_set(&row, Anum_sample_at, TimestampTzGetDatum(sample->at), true);
	rq_row_set(&row, Anum_sample_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set(&row, Anum_sample_minutes,
			   Int32GetDatum((int32) (sample->length / RQ_MINUTE)), true);
	for (int total = 0; total < RQ_TOTALS; total++)
		rq_row_set(&row, ANUM_TOTAL(total),
				   Int64GetDatum(activity->totals[total]), true);
	for (int status = RQ_STATUS_SCHEDULED; status < RQ_STATUSES; status++)
		rq_row_set(&row, ANUM_JOBS(status),
				   Int64GetDatum(backlog->jobs[status]), true);
	rq_row_set(&row, Anum_sample_oldest_due,
			   TimestampTzGetDatum(backlog->oldest_due),
			   backlog->oldest_due != RQ_NEVER);
	rq_row_set_pointer(&row, Anum_sample_waits,
					   histogram_array(&activity->wait));
	rq_row_set_pointer(&row, Anum_sample_runs,
					   histogram_array(&activity->run));
	rq_row_insert(RQ_TABLE_SAMPLE, &row);
}

void
rq_samples_open(RqScan *scan, int32 queue_id, TimestampTz until)
{
	rq_scan_open_visible(scan, RQ_SAMPLE_BY_AGE, NULL);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_where(scan, 2, BTLessStrategyNumber, TimestampTzGetDatum(until));
	scan->direction = BackwardScanDirection;
}

bool
rq_samples_next(RqScan *scan, RqSample *sample)
{
	RqActivity *activity = &sample->activity;
	RqRow row;

	if (!rq_scan_next(scan))
		return false;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->heap), row.values,
					  row.nulls);

	*sample = (RqSample){
		.at = DatumGetTimestampTz(RQ_COLUMN(row, Anum_sample_at)),
		.length =
			DatumGetInt32(RQ_COLUMN(row, Anum_sample_minutes)) * RQ_MINUTE,
		.backlog.oldest_due = RQ_NEVER};
	for (int total = 0; total < RQ_TOTALS; total++)
		activity->totals[total] =
			DatumGetInt64(RQ_COLUMN(row, ANUM_TOTAL(total)));
	for (int status = RQ_STATUS_SCHEDULED; status < RQ_STATUSES; status++)
		sample->backlog.jobs[status] =
			DatumGetInt64(RQ_COLUMN(row, ANUM_JOBS(status)));
	if (!RQ_IS_NULL(row, Anum_sample_oldest_due))
		sample->backlog.oldest_due =
			DatumGetTimestampTz(RQ_COLUMN(row, Anum_sample_oldest_due));
	if (!RQ_IS_NULL(row, Anum_sample_waits))
		rq_samples_read_histogram(RQ_COLUMN(row, Anum_sample_waits),
								  &activity->wait);
	if (!RQ_IS_NULL(row, Anum_sample_runs))
		rq_samples_read_histogram(RQ_COLUMN(row, Anum_sample_runs),
								  &activity->run);
	return true;
}

/* The samples of one period, as they are met from its end back. */
typedef struct Merger
{
	RqSample sum;
	ItemPointerData latest; /* stays in place unless another row joins it */
	bool has_taken_latest;
} Merger;

static void
end_merger(int32 queue_id, const Merger *merger)
{
	if (merger->has_taken_latest)
		rq_samples_add(queue_id, &merger->sum);
}

/* Merge the rows that have come of age, and delete those that are too old. */
void
rq_samples_thin(int32 queue_id, TimestampTz now)
{
	Merger merger = {.sum.at = RQ_NEVER};
	RqSample sample;
	RqScan scan;

	/* The scan's snapshot does not see the rows that it adds. */
	rq_samples_open(&scan, queue_id, now);
	while (rq_samples_next(&scan, &sample))
	{
		ItemPointer tid = &scan.tuple->t_self;
		int64 length = Max(rq_period_kept(sample.at, now), sample.length);
		TimestampTz start = rq_period_start(sample.at, length);

		if (start == merger.sum.at)
		{
			if (!merger.has_taken_latest)
				merger.has_taken_latest =
					rq_row_try_delete(RQ_TABLE_SAMPLE, &merger.latest);
			if (merger.has_taken_latest &&
				rq_row_try_delete(RQ_TABLE_SAMPLE, tid))
				rq_activity_add(&merger.sum.activity, &sample.activity);
		}
		else if (merger.sum.at <= now - RQ_SAMPLES_KEPT - merger.sum.length)
			rq_row_try_delete(RQ_TABLE_SAMPLE, tid);
		else
		{
			end_merger(queue_id, &merger);
			merger = (Merger){sample, *tid};
			merger.sum.at = start;
			merger.sum.length = length;
		}
	}
	end_merger(queue_id, &merger);
	rq_scan_close(&scan);
}
