/*
 * history.c
 *		Finished jobs.
 *
 * A row and an index entry for each finished job would cost more than running
 * a quick one.  So a row holds a pack of them, as their last rows in "job"
 * (see pack.c), and is indexed by the greatest id in it.  All its ids are within
 * RQ_PACK_WINDOW of that, which bounds the search for one.  A job that must be
 * found by key is a pack by itself.
 *
 * The results of a pack are an array beside it, unless all its jobs have one that
 * is worth storing once (see results.c).
 *
 * Forming each row anew to say when and where its handler was called would slow
 * quick jobs down.  So such a pack names the process once, in attempted_by, and its
 * rows have their starts in claim_at, which a finished job has no other use for.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/toast_internals.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "store/events.h"
#include "store/history.h"
#include "store/pack.h"
#include "store/results.h"
#include "store/write.h"

/* A pack fits a page even if it does not compress. */
#define MAX_PACK_BYTES 7900
#define MIN_JOBS_TO_COMPRESS 4

/* Copies of a result cost less than a row of its own, up to this much. */
#define MAX_COPIED_BYTES 1024

static RqResultKey
result_key(const RqPack *pack)
{
	return (RqResultKey){pack->queue_id, pack->finished_at, pack->result_id};
}

static Size
packed_size(const RqPack *pack, int i)
{
	Size size = MAXALIGN(pack->jobs[i]->tuple.t_len);

	if (pack->result_id == 0 && pack->results != NULL &&
		pack->results[i] != NULL)
		size += INTALIGN(VARSIZE(pack->results[i]));
	return size;
}

/* How many of the leading jobs lie in one window, but at most "most". */
static int
window_length(RqJob **jobs, int most)
{
	int64 least = jobs[0]->form->id;
	int64 greatest = least;
	int n = 1;

	for (; n < most; n++)
	{
		least = Min(least, jobs[n]->form->id);
		greatest = Max(greatest, jobs[n]->form->id);
		if (greatest - least >= RQ_PACK_WINDOW)
			break;
	}
	return n;
}

/* How many jobs, from "first" on, go into one row. */
static int
pack_length(const RqPack *all, int first)
{
	Size size = 0;
	int end = first;

	/* A job with a unique key always has a key. */
	while (end < all->njobs && rq_job_text(all->jobs[end], RQ_KEY) == NULL &&
		   (size += packed_size(all, end)) <= MAX_PACK_BYTES)
		end++;
	return window_length(all->jobs + first, end - first);
}

/*
 * The rows in a pack have much in common.  The toaster leaves a row that fits
 * a page alone, so compress here, where the column's method is a quick one.
 */
static Datum
encode_jobs(RqJob **jobs, int njobs)
{
	char method =
		TupleDescAttr(rq_table_desc(RQ_TABLE_HISTORY), Anum_history_jobs - 1)
			->attcompression;
	HeapTuple *rows = palloc(njobs * sizeof(HeapTuple));
	Datum pack;
	Datum smaller = 0;

	for (int i = 0; i < njobs; i++)
		rows[i] = &jobs[i]->tuple;
	pack = rq_pack_encode(rows, njobs);
	if (njobs >= MIN_JOBS_TO_COMPRESS && method == TOAST_LZ4_COMPRESSION)
		smaller = toast_compress_datum(pack, method);
	return smaller != 0 ? smaller : pack;
}

static ArrayType *
array_of_results(Jsonb **results, int njobs)
{
	Datum *elements = palloc(njobs * sizeof(Datum));
	bool *nulls = palloc(njobs * sizeof(bool));
	int lower_bound = 1;
	bool any = false;

	for (int i = 0; i < njobs; i++)
	{
		elements[i] = PointerGetDatum(results[i]);
		nulls[i] = results[i] == NULL;
		any |= !nulls[i];
	}
	return any ? construct_md_array(elements, nulls, 1, &njobs, &lower_bound,
									JSONBOID, -1, false, TYPALIGN_INT)
			   : NULL;
}

static HeapTuple
form_pack(const RqPack *all, int first, int njobs, bool index_unique_key)
{
	RqJob **jobs = all->jobs + first;
	int64 last_id = 0;
	RqRow row;

	for (int i = 0; i < njobs; i++)
	{
		last_id = Max(last_id, jobs[i]->form->id);
		if (jobs[i]->call.by != NULL)
			jobs[i]->form->claim_at = jobs[i]->call.started_at;
	}
	for (int i = 0; i < njobs; i++)
	{
		Assert(last_id - jobs[i]->form->id < RQ_PACK_WINDOW);
		Assert(njobs == 1 || rq_job_text(jobs[i], RQ_KEY) == NULL);
		Assert(jobs[i]->call.by == jobs[0]->call.by);
	}

	rq_row_set(&row, Anum_history_last_id, Int64GetDatum(last_id), true);
	rq_row_set(&row, Anum_history_finished_at,
			   TimestampTzGetDatum(all->finished_at), true);
	rq_row_set(&row, Anum_history_queue_id, Int32GetDatum(all->queue_id),
			   true);
	rq_row_set(&row, Anum_history_outcome, Int16GetDatum(all->outcome), true);
	rq_row_set_pointer(&row, Anum_history_key, rq_job_text(jobs[0], RQ_KEY));
	rq_row_set_pointer(&row, Anum_history_unique_key,
					   index_unique_key ? rq_job_text(jobs[0], RQ_UNIQUE_KEY)
										: NULL);
	rq_row_set(&row, Anum_history_jobs, encode_jobs(jobs, njobs), true);
	rq_row_set_pointer(&row, Anum_history_results,
					   all->results && all->result_id == 0
						   ? array_of_results(all->results + first, njobs)
						   : NULL);
	rq_row_set(&row, Anum_history_result_id, Int64GetDatum(all->result_id),
			   all->result_id != 0);
	rq_row_set_pointer(&row, Anum_history_attempted_by, jobs[0]->call.by);
	return rq_row_form(RQ_TABLE_HISTORY, &row);
}

/* How many jobs, from "first" on, have the very same result. */
static int
run_length(const RqPack *all, int first)
{
	int end = first + 1;

	while (end < all->njobs && all->results[end] == all->results[first])
		end++;
	return end - first;
}

/*
 * The jobs from "first" on that have their results stored in one way: either
 * those that share a result, which this stores, or all up to the next such jobs.
 */
static RqPack
next_part(const RqPack *all, int first)
{
	RqPack part = *all;

	part.jobs += first;
	part.njobs -= first;
	if (all->results == NULL || all->result_id != 0)
		return part;
	part.results += first;

	for (int i = 0, n; i < part.njobs; i += n)
	{
		n = run_length(&part, i);
		if (part.results[i] == NULL ||
			(Size) (n - 1) * VARSIZE(part.results[i]) <= MAX_COPIED_BYTES)
			continue;

		part.njobs = i > 0 ? i : n;
		if (i == 0)
		{
			part.result_id = part.jobs[0]->form->id;
			rq_results_add(result_key(&part), part.results[0]);
		}
		break;
	}
	return part;
}

/* Add any number of jobs whose rows have been deleted. */
void
rq_history_add(const RqPack *finished, bool index_unique_keys)
{
	HeapTuple *tuples = palloc(finished->njobs * sizeof(HeapTuple));
	int ntuples = 0;

	for (int done = 0; done < finished->njobs;)
	{
		RqPack part = next_part(finished, done);

		for (int first = 0, n; first < part.njobs; first += n)
		{
			n = pack_length(&part, first);
			tuples[ntuples++] = form_pack(&part, first, n, index_unique_keys);
		}
		done += part.njobs;
	}
	rq_rows_insert(RQ_TABLE_HISTORY, tuples, ntuples);
}

/* Delete the bodies and the log of jobs that are in no table any more. */
void
rq_history_forget(RqJob **jobs, int njobs)
{
	for (int first = 0, n; first < njobs; first += n)
	{
		n = window_length(jobs + first, njobs - first);
		rq_events_delete(jobs + first, n);
	}
	for (int i = 0; i < njobs; i++)
		rq_job_delete_body(jobs[i]);
}

/* Unpack the row that a scan is at, but for its results. */
static void
read_jobs(const RqScan *scan, RqPack *pack)
{
	RqRow row;
	HeapTupleData *rows;
	RqJob *jobs;
	text *by = NULL;

	heap_deform_tuple(scan->tuple, rq_table_desc(RQ_TABLE_HISTORY), row.values,
					  row.nulls);
	pack->queue_id = DatumGetInt32(RQ_COLUMN(row, Anum_history_queue_id));
	pack->outcome = DatumGetInt16(RQ_COLUMN(row, Anum_history_outcome));
	pack->finished_at =
		DatumGetTimestampTz(RQ_COLUMN(row, Anum_history_finished_at));

	pack->result_id =
		RQ_IS_NULL(row, Anum_history_result_id)
			? 0
			: DatumGetInt64(RQ_COLUMN(row, Anum_history_result_id));

	if (!RQ_IS_NULL(row, Anum_history_attempted_by))
		by = DatumGetTextPCopy(RQ_COLUMN(row, Anum_history_attempted_by));

	rows = rq_pack_decode(RQ_COLUMN(row, Anum_history_jobs), &pack->njobs);
	jobs = palloc0(pack->njobs * sizeof(RqJob));
	pack->jobs = palloc(pack->njobs * sizeof(RqJob *));
	for (int i = 0; i < pack->njobs; i++)
	{
		rq_job_peek(&jobs[i], &rows[i]);
		if (by != NULL)
			jobs[i].call = (RqAttempt){jobs[i].form->claim_at, by};
		pack->jobs[i] = &jobs[i];
	}

	pack->results = NULL;
}

/* That of the jobs in the row that a scan is at, without unpacking them. */
RqOutcome
rq_history_outcome(const RqScan *scan)
{
	bool isnull;

	return DatumGetInt16(rq_scan_column(scan, Anum_history_outcome, &isnull));
}

/* Unpack the row that a scan is at. */
void
rq_history_read(const RqScan *scan, RqPack *pack)
{
	bool isnull;
	Datum results = rq_scan_column(scan, Anum_history_results, &isnull);
	Datum *elements;
	bool *nulls;

	read_jobs(scan, pack);
	if (pack->result_id != 0)
	{
		Jsonb *shared = rq_results_find(result_key(pack), scan->snapshot);

		pack->results = palloc(pack->njobs * sizeof(Jsonb *));
		for (int i = 0; i < pack->njobs; i++)
			pack->results[i] = shared;
	}
	if (isnull)
		return;
	deconstruct_array(DatumGetArrayTypePCopy(results), JSONBOID, -1, false,
					  TYPALIGN_INT, &elements, &nulls, &pack->njobs);
	pack->results = palloc(pack->njobs * sizeof(Jsonb *));
	for (int i = 0; i < pack->njobs; i++)
		pack->results[i] = nulls[i] ? NULL : DatumGetJsonbP(elements[i]);
}

/* Limit a scan of RQ_HISTORY_BY_ID to the packs that could hold a job. */
void
rq_history_seek(RqScan *scan, int64 job_id)
{
	rq_scan_between(scan, 1, job_id,
					Min(job_id, PG_INT64_MAX - RQ_PACK_WINDOW) +
						RQ_PACK_WINDOW);
}

/* Fill "pack" with just this job, as of now. */
bool
rq_history_find(int64 job_id, RqPack *pack)
{
	RqScan scan;
	bool found = false;

	rq_scan_open_visible(&scan, RQ_HISTORY_BY_ID, NULL);
	rq_history_seek(&scan, job_id);
	while (!found && rq_scan_next(&scan))
	{
		rq_history_read(&scan, pack);
		for (int i = 0; i < pack->njobs && !found; i++)
			if (pack->jobs[i]->form->id == job_id)
			{
				pack->jobs += i;
				pack->results = pack->results ? pack->results + i : NULL;
				pack->njobs = 1;
				found = true;
			}
	}
	rq_scan_close(&scan);
	return found;
}

static bool
has_topic(const RqJob *job, const text *topic)
{
	const text *own = rq_job_text(job, RQ_TOPIC);

	if (own == NULL || topic == NULL)
		return own == topic;
	return VARSIZE_ANY_EXHDR(own) == VARSIZE_ANY_EXHDR(topic) &&
		   memcmp(VARDATA_ANY(own), VARDATA_ANY(topic),
				  VARSIZE_ANY_EXHDR(own)) == 0;
}

/*
 * The id of a job with this unique key that was done since then, or 0.  A key
 * belongs to the topic that its job was published to; "topic" is NULL for the
 * queue's own keys.
 */
int64
rq_history_unique_holder(int32 queue_id, const text *topic,
						 const text *unique_key, TimestampTz since)
{
	RqScan scan;
	RqPack pack;
	int64 id = 0;

	rq_scan_open(&scan, RQ_HISTORY_BY_UNIQUE_KEY);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue_id));
	rq_scan_equal(&scan, 2, PointerGetDatum(unique_key));
	rq_scan_between(&scan, 3, since, RQ_NEVER);
	while (id == 0 && rq_scan_next(&scan))
	{
		read_jobs(&scan, &pack);
		if (has_topic(pack.jobs[0], topic))
			id = pack.jobs[0]->form->id;
	}
	rq_scan_close(&scan);
	return id;
}
