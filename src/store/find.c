/*
 * find.c
 *		Finding unfinished jobs, in the table or in an array.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "lib/stringinfo.h"
#include "storage/procarray.h"

#include "compat.h"
#include "store/find.h"

/*
 * The present row of a job, or NULL.  The row is live, locked, or being deleted
 * by a transaction that is still open.  "scan" is an open scan of RQ_JOB_BY_ID.
 */
RqJob *
rq_job_find_with(RqScan *scan, int64 id)
{
	for (;;)
	{
		RqJob *changing = NULL;

		rq_scan_reset(scan);
		rq_scan_equal(scan, 1, Int64GetDatum(id));
		while (rq_scan_next(scan))
		{
			if (scan->tuple_status == RQ_TUPLE_LIVE ||
				scan->tuple_status == RQ_TUPLE_LOCKED)
				return rq_job_copy(scan);
			if (scan->tuple_status == RQ_TUPLE_DELETING)
				changing = rq_job_copy(scan);
		}
		if (changing == NULL || TransactionIdIsInProgress(changing->holder))
			return changing;
		rq_scan_refresh(scan);
	}
}

RqJob *
rq_job_find(int64 id)
{
	RqScan scan;
	RqJob *job;

	rq_scan_open(&scan, RQ_JOB_BY_ID);
	job = rq_job_find_with(&scan, id);
	rq_scan_close(&scan);
	return job;
}

void
rq_no_such_job(int64 id)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
		errmsg("job " INT64_FORMAT " does not exist", id),
		errhint(
			"It may be uncommitted, or finished and out of history: see its queue's keep_history, and the view retry_queue.jobs."));
}

static int
compare_ids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) -
		   (*(const int64 *) a < *(const int64 *) b);
}

/* Put ids in order and drop repeats.  Returns how many are left. */
int
rq_job_ids_sort(int64 *ids, int count)
{
	qsort(ids, count, sizeof(int64), compare_ids);
	return (int) qunique(ids, count, sizeof(int64), compare_ids);
}

/* The ids must be in order. */
bool
rq_job_ids_include(const int64 *ids, int count, int64 id)
{
	return bsearch(&id, ids, count, sizeof(int64), compare_ids) != NULL;
}

/* Put the ids in a buffer in order and drop repeats.  Returns how many are left. */
static int
sort_found(StringInfo found)
{
	int count = rq_job_ids_sort((int64 *) found->data,
								(int) (found->len / sizeof(int64)));

	found->len = count * (int) sizeof(int64);
	return count;
}

/*
 * The ids of a key's unfinished jobs, in order; returns their number.  Those that have
 * not committed are left out.  Given ncommitted, followers among them are included,
 * since they may replace another, and *ncommitted is the number without them.
 */
int
rq_job_ids_with_key(int32 queue_id, const text *key, int64 **ids,
					int *ncommitted)
{
	StringInfoData found;
	StringInfoData followers;
	RqScan scan;

	initStringInfo(&found);
	initStringInfo(&followers);
	rq_scan_open(&scan, RQ_JOB_BY_KEY);
	rq_scan_from_floor(&scan, queue_id, key);
	while (rq_scan_next(&scan))
	{
		const RqJobForm *form = rq_job_form(&scan);

		if (RQ_IS_DEAD(form->state))
			continue;
		if (scan.tuple_status != RQ_TUPLE_INSERTING)
			appendBinaryStringInfo(&found, (char *) &form->id, sizeof(int64));
		else if (form->flags & RQ_JOB_FOLLOWER)
			appendBinaryStringInfo(&followers, (char *) &form->id,
								   sizeof(int64));
	}
	rq_scan_close(&scan);

	if (ncommitted != NULL)
	{
		*ncommitted = sort_found(&found);
		appendBinaryStringInfo(&found, followers.data, followers.len);
	}
	*ids = (int64 *) found.data;
	return sort_found(&found);
}

/* Either may be NULL, which equals only itself. */
bool
rq_keys_equal(const text *a, const text *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

RqUniqueKey
rq_job_unique_key(const RqJob *job)
{
	text *key = rq_job_text(job, RQ_UNIQUE_KEY);

	return (RqUniqueKey){key ? rq_job_text(job, RQ_TOPIC) : NULL, key};
}

/*
 * The rows, committed or not, of the jobs of any topic that hold this unique
 * key.  A job that another transaction is changing has two.
 */
List *
rq_jobs_with_unique_key(int32 queue_id, const text *key)
{
	List *jobs = NIL;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_UNIQUE_KEY);
	rq_scan_from_floor(&scan, queue_id, key);
	while (rq_scan_next(&scan))
		jobs = lappend(jobs, rq_job_copy(&scan));
	rq_scan_close(&scan);
	return jobs;
}

/* The same, of one topic or of none.  No job holds a key that is NULL. */
List *
rq_jobs_holding(int32 queue_id, RqUniqueKey unique)
{
	List *jobs =
		unique.key ? rq_jobs_with_unique_key(queue_id, unique.key) : NIL;
	ListCell *cell;

	foreach (cell, jobs)
		if (!rq_keys_equal(rq_job_text(lfirst(cell), RQ_TOPIC), unique.topic))
			jobs = foreach_delete_current(jobs, cell);
	return jobs;
}

/* Where in an array the job with this id is, or -1. */
int
rq_jobs_search(RqJob **jobs, int njobs, int64 id)
{
	for (int i = 0; i < njobs; i++)
		if (jobs[i]->form->id == id)
			return i;
	return -1;
}

/* Widen a range of ids to take in these jobs. */
void
rq_jobs_span(RqJob **jobs, int njobs, int64 *least, int64 *greatest)
{
	for (int i = 0; i < njobs; i++)
	{
		*least = Min(*least, jobs[i]->form->id);
		*greatest = Max(*greatest, jobs[i]->form->id);
	}
}

/* Limit a scan of an index on job ids to the range that these jobs span. */
void
rq_scan_around_jobs(RqScan *scan, RqJob **jobs, int njobs)
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;

	rq_jobs_span(jobs, njobs, &least, &greatest);
	rq_scan_between(scan, 1, least, greatest);
}
