/*
 * errors.c
 *		The failures of the last day, counted by error.
 *
 * In an outage the log of events is too long to be read for a summary.  So each
 * failure also inserts a row of "failure" (failures.c), and maintenance moves
 * those, a few seconds later, into "error_tally", which has a row for each queue,
 * error and hour.  A reader adds up both tables under one snapshot, so the figures
 * are exact however late that happens, and failing jobs share no row.
 *
 * Rows only add up.  Two for the same error and hour do no harm, and whoever
 * tallies skips a row that another transaction is deleting.
 *
 * A job counts among an error's "jobs" in the hour of its latest such failure:
 * each one adds it to its own hour, and takes it from that of the one before.
 * So the sum over the hours since any time is the number of distinct jobs.
 *
 * Messages can differ in ways that no pattern hides.  An hour therefore keeps
 * only its most frequent errors apart, and has one tally for all the others.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "policy/periods.h"
#include "store/errors.h"
#include "store/keyscan.h"
#include "store/write.h"

#define MAX_ERRORS_PER_HOUR 100

/* Fewer failures are quick to read, and not worth replacing tallies for. */
#define MIN_TALLIED 32
#define MAX_TALLIED 20000

typedef struct TallyKey
{
	uint64 error; /* a hash; 0 for "the others" */
	TimestampTz hour;
} TallyKey;

typedef struct Tally
{
	TallyKey key;
	RqError error;
} Tally;

static text *
column_text(const RqRow *row, int attnum)
{
	return RQ_IS_NULL(*row, attnum) ? NULL
									: DatumGetTextPP(RQ_COLUMN(*row, attnum));
}

static void
read_row(const RqScan *scan, RqRow *row)
{
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->heap), row->values,
					  row->nulls);
}

/* Its failures as of another time, each faded by a factor of e for every minute. */
double
rq_error_recent(const RqError *error, TimestampTz at)
{
	return error->recent *
		   exp(((double) error->last_at - (double) at) / RQ_MINUTE);
}

static HTAB *
make_tallies(void)
{
	HASHCTL info = {.keysize = sizeof(TallyKey),
					.entrysize = sizeof(Tally),
					.hcxt = CurrentMemoryContext};

	return hash_create("retry_queue errors", 16, &info,
					   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static uint64
hash_error(const RqError *error)
{
	if (error->pattern == NULL)
		return 0;
	return rq_key_hash((int32) rq_key_hash(0, error->sqlstate),
					   error->pattern);
}

/* The tally with this key, made if need be with a copy of the error's names. */
static RqError *
tally_of(HTAB *tallies, TallyKey key, const RqError *error)
{
	bool found;
	Tally *tally = hash_search(tallies, &key, HASH_ENTER, &found);

	if (found)
		return &tally->error;
	tally->error = (RqError){.first_at = RQ_NEVER, .last_at = RQ_ALWAYS};
	if (key.error != 0)
	{
		tally->error.sqlstate =
			DatumGetTextPCopy(PointerGetDatum(error->sqlstate));
		tally->error.pattern =
			DatumGetTextPCopy(PointerGetDatum(error->pattern));
	}
	return &tally->error;
}

static void
add_error(HTAB *tallies, TallyKey key, const RqError *error)
{
	RqError *sum = tally_of(tallies, key, error);
	TimestampTz last_at = Max(sum->last_at, error->last_at);

	sum->recent =
		rq_error_recent(sum, last_at) + rq_error_recent(error, last_at);
	sum->failures += error->failures;
	sum->jobs += error->jobs;
	sum->deaths += error->deaths;
	sum->first_at = Min(sum->first_at, error->first_at);
	if (error->last_at >= sum->last_at)
	{
		sum->last_at = error->last_at;
		sum->last_job_id = error->last_job_id;
	}
}

static TallyKey
key_of(const RqError *error)
{
	return (TallyKey){hash_error(error),
					  rq_period_start(error->last_at, RQ_HOUR)};
}

/* Add the row of "failure" that a scan is at. */
static void
add_failure(HTAB *tallies, const RqScan *scan)
{
	RqError error = {.failures = 1, .jobs = 1, .recent = 1};
	TallyKey key;
	RqRow row;

	read_row(scan, &row);
	error.sqlstate = column_text(&row, Anum_failure_sqlstate);
	error.pattern = column_text(&row, Anum_failure_pattern);
	error.deaths = DatumGetBool(RQ_COLUMN(row, Anum_failure_died));
	error.first_at = error.last_at =
		DatumGetTimestampTz(RQ_COLUMN(row, Anum_failure_at));
	error.last_job_id = DatumGetInt64(RQ_COLUMN(row, Anum_failure_job_id));
	key = key_of(&error);
	add_error(tallies, key, &error);

	if (!RQ_IS_NULL(row, Anum_failure_previous_at))
	{
		key.hour = rq_period_start(
			DatumGetTimestampTz(RQ_COLUMN(row, Anum_failure_previous_at)),
			RQ_HOUR);
		tally_of(tallies, key, &error)->jobs--;
	}
}

/* The row of "error_tally" that a scan is at, good until its next step. */
static RqError
read_tally(const RqScan *scan)
{
	RqRow row;

	read_row(scan, &row);
	return (RqError){
		.sqlstate = column_text(&row, Anum_error_tally_sqlstate),
		.pattern = column_text(&row, Anum_error_tally_pattern),
		.failures = DatumGetInt64(RQ_COLUMN(row, Anum_error_tally_failures)),
		.jobs = DatumGetInt64(RQ_COLUMN(row, Anum_error_tally_jobs)),
		.deaths = DatumGetInt64(RQ_COLUMN(row, Anum_error_tally_deaths)),
		.recent = DatumGetFloat8(RQ_COLUMN(row, Anum_error_tally_recent)),
		.first_at =
			DatumGetTimestampTz(RQ_COLUMN(row, Anum_error_tally_first_at)),
		.last_at =
			DatumGetTimestampTz(RQ_COLUMN(row, Anum_error_tally_last_at)),
		.last_job_id =
			DatumGetInt64(RQ_COLUMN(row, Anum_error_tally_last_job_id))};
}

static void
write_tally(int32 queue_id, const RqError *error)
{
	const int64 figures[] = {error->first_at, error->last_at,
							 error->failures, error->jobs,
							 error->deaths,	  error->last_job_id};
	RqRow row;

	for (int i = 0; i < (int) lengthof(figures); i++)
		rq_row_set(&row, Anum_error_tally_first_at + i,
				   Int64GetDatum(figures[i]), true);
	rq_row_set(&row, Anum_error_tally_recent, Float8GetDatum(error->recent),
			   true);
	rq_row_set(&row, Anum_error_tally_queue_id, Int32GetDatum(queue_id), true);
	rq_row_set_pointer(&row, Anum_error_tally_sqlstate, error->sqlstate);
	rq_row_set_pointer(&row, Anum_error_tally_pattern, error->pattern);
	rq_row_insert(RQ_TABLE_TALLY, &row);
}

/* By hour, and in each the most frequent first, and of those the latest. */
static int
compare_tallies(const ListCell *first, const ListCell *second)
{
	const Tally *a = lfirst(first);
	const Tally *b = lfirst(second);

	if (a->key.hour != b->key.hour)
		return a->key.hour < b->key.hour ? -1 : 1;
	if (a->error.failures != b->error.failures)
		return a->error.failures > b->error.failures ? -1 : 1;
	return timestamp_cmp_internal(b->error.last_at, a->error.last_at);
}

/* The tallies that have a failure since then, in that order. */
static List *
list_tallies(HTAB *tallies, TimestampTz since)
{
	List *list = NIL;
	HASH_SEQ_STATUS status;
	Tally *tally;

	hash_seq_init(&status, tallies);
	while ((tally = hash_seq_search(&status)) != NULL)
		if (tally->error.failures > 0 && tally->error.last_at >= since)
			list = lappend(list, tally);
	list_sort(list, compare_tallies);
	return list;
}

/* Move the rarest errors of any hour that has too many to its tally of the others. */
static void
limit_tallies(HTAB *tallies)
{
	TimestampTz hour = RQ_NEVER;
	int kept = 0;
	ListCell *cell;

	if (hash_get_num_entries(tallies) <= MAX_ERRORS_PER_HOUR)
		return;
	foreach (cell, list_tallies(tallies, RQ_ALWAYS))
	{
		Tally *tally = lfirst(cell);

		if (tally->key.hour != hour)
			kept = 0;
		hour = tally->key.hour;
		if (tally->key.error != 0 && ++kept > MAX_ERRORS_PER_HOUR)
		{
			add_error(tallies, (TallyKey){0, hour}, &tally->error);
			tally->error.failures = 0;
		}
	}
}

static void
open_since(RqScan *scan, RqIndex index, Snapshot snapshot, int32 queue_id,
		   TimestampTz since)
{
	rq_scan_open_visible(scan, index, snapshot);
	rq_scan_equal(scan, 1, Int32GetDatum(queue_id));
	rq_scan_between(scan, 2, since, RQ_NEVER);
}

/* All the failures from the start of an hour on. */
static HTAB *
read_tallies(int32 queue_id, TimestampTz hour)
{
	/* What was below the floor by now is tallied, and the snapshot sees that. */
	TimestampTz floor = rq_key_floor(RQ_FAILURE_BY_AGE, queue_id, NULL);
	Snapshot snapshot = RegisterSnapshot(rq_fresh_snapshot());
	HTAB *tallies = make_tallies();
	RqScan scan;

	open_since(&scan, RQ_TALLY_BY_AGE, snapshot, queue_id, hour);
	while (rq_scan_next(&scan))
	{
		RqError error = read_tally(&scan);

		add_error(tallies, key_of(&error), &error);
	}
	rq_scan_close(&scan);

	open_since(&scan, RQ_FAILURE_BY_AGE, snapshot, queue_id, Max(hour, floor));
	while (rq_scan_next(&scan))
		add_failure(tallies, &scan);
	rq_scan_close(&scan);

	UnregisterSnapshot(snapshot);
	limit_tallies(tallies);
	return tallies;
}

/*
 * The errors that a queue has had since then, the most frequent first.  The
 * counts of each go back to the start of that hour.
 */
List *
rq_errors_since(int32 queue_id, TimestampTz since)
{
	HTAB *hourly = read_tallies(queue_id, rq_period_start(since, RQ_HOUR));
	HTAB *sums;
	List *errors;
	ListCell *cell;

	if (hash_get_num_entries(hourly) == 0)
		return NIL;

	sums = make_tallies();
	foreach (cell, list_tallies(hourly, since))
	{
		const Tally *tally = lfirst(cell);

		add_error(sums, (TallyKey){tally->key.error}, &tally->error);
	}

	errors = list_tallies(sums, since);
	foreach (cell, errors)
	{
		RqError *error = &((Tally *) lfirst(cell))->error;

		/* A job's earlier failure may have gone to the others, and left it there. */
		error->jobs = Max(error->jobs, 1);
		lfirst(cell) = error;
	}
	return errors;
}

static void
open_failures(RqScan *scan, int32 queue_id)
{
	rq_scan_open(scan, RQ_FAILURE_BY_AGE);
	rq_scan_from_floor(scan, queue_id, NULL);
}

/* Have enough failures gathered? */
bool
rq_errors_need_tally(int32 queue_id)
{
	int count = 0;
	RqScan scan;

	if (rq_key_floor(RQ_FAILURE_BY_AGE, queue_id, NULL) == RQ_NEVER)
		return false;
	open_failures(&scan, queue_id);
	while (count < MIN_TALLIED && rq_scan_next(&scan))
		count += scan.tuple_status == RQ_TUPLE_LIVE;
	rq_scan_close(&scan);
	return count == MIN_TALLIED;
}

/*
 * Delete the stored tallies that are too old, and those that the new ones change,
 * and add the latter to the new ones.  An error that is new to a full hour has to
 * be compared with all of that hour's.
 */
static void
take_tallies(int32 queue_id, HTAB *tallies, TimestampTz oldest)
{
	HASH_SEQ_STATUS status;
	HTAB *hours = make_tallies();
	Tally *tally;
	RqScan scan;

	hash_seq_init(&status, tallies);
	while ((tally = hash_seq_search(&status)) != NULL)
		if (tally->error.failures > 0)
			tally_of(hours, (TallyKey){0, tally->key.hour}, NULL);

	open_since(&scan, RQ_TALLY_BY_AGE, NULL, queue_id, RQ_ALWAYS);
	while (rq_scan_next(&scan))
	{
		RqError error = read_tally(&scan);
		TallyKey key = key_of(&error);

		if ((error.last_at < oldest ||
			 hash_search(tallies, &key, HASH_FIND, NULL) != NULL ||
			 hash_search(hours, &(TallyKey){0, key.hour}, HASH_FIND, NULL)) &&
			rq_row_try_delete(RQ_TABLE_TALLY, &scan.tuple->t_self))
			add_error(tallies, key, &error);
	}
	rq_scan_close(&scan);
}

/* Tally a queue's failures, and forget the old ones.  Returns false if some are left. */
bool
rq_errors_tally(int32 queue_id)
{
	TimestampTz oldest = GetCurrentTimestamp() - RQ_ERROR_MEMORY;
	HTAB *tallies = make_tallies();
	int count = 0;
	ListCell *cell;
	RqScan scan;

	open_failures(&scan, queue_id);
	while (count < MAX_TALLIED && rq_scan_next(&scan))
		if (scan.tuple_status == RQ_TUPLE_LIVE &&
			rq_row_try_delete(RQ_TABLE_FAILURE, &scan.tuple->t_self))
		{
			add_failure(tallies, &scan);
			count++;
		}
	rq_scan_close(&scan);

	take_tallies(queue_id, tallies, oldest);
	limit_tallies(tallies);
	foreach (cell, list_tallies(tallies, oldest))
		write_tally(queue_id, &((Tally *) lfirst(cell))->error);
	return count < MAX_TALLIED;
}
