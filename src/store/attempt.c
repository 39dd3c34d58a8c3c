/*
 * attempt.c
 *		When a job's attempt began, and who made it.
 *
 * A job's row says when its latest attempt began, and who made it.  A lease writes
 * that as it begins.  A call of a handler writes nothing before it has ended, so it
 * is noted in RqJob.call, and from there goes one of three ways:
 *
 *	- into the row, if the job has failed or ended a step (rq_job_record_call)
 *	- into the pack, if the job is done, which leaves the row as it is (history.c)
 *	- nowhere, if the call was undone at no charge
 *
 * While a worker has a job, others learn this from the worker's slot, and if the
 * worker dies, from the crash record.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "internals/tuple.h"
#include "store/attempt.h"
#include "store/job.h"
#include "store/layout.h"

const text *
rq_attempt_by_worker(int pid)
{
	return cstring_to_text(psprintf("worker %d", pid));
}

/* What a handler dispatches or receives in a worker is done by a session. */
const text *
rq_attempt_by_this_process(bool as_worker)
{
	static const text *names[2];

	if (names[as_worker] == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(TopMemoryContext);

		names[as_worker] =
			as_worker ? rq_attempt_by_worker(MyProcPid)
					  : cstring_to_text(psprintf("session %d", MyProcPid));
		MemoryContextSwitchTo(old);
	}
	return names[as_worker];
}

/* A job's latest attempt that has ended or is leased. */
RqAttempt
rq_job_attempt(const RqJob *job)
{
	HeapTuple tuple = unconstify(HeapTupleData *, &job->tuple);
	TupleDesc desc;
	bool isnull;

	if (job->call.by != NULL || rq_tuple_is_null(tuple, Anum_job_attempted_by))
		return job->call;
	desc = rq_table_desc(RQ_TABLE_JOB);
	return (RqAttempt){DatumGetTimestampTz(heap_getattr(
						   tuple, Anum_job_started_at, desc, &isnull)),
					   (text *) DatumGetPointer(heap_getattr(
						   tuple, Anum_job_attempted_by, desc, &isnull))};
}

/* Each change forms the row anew, so a lease's three columns are set at once. */
static void
set_attempt(RqJob *job, RqAttempt attempt, const int64 *receipt)
{
	int attnums[] = {Anum_job_started_at, Anum_job_attempted_by,
					 Anum_job_receipt};
	Datum values[] = {TimestampTzGetDatum(attempt.started_at),
					  PointerGetDatum(attempt.by),
					  Int64GetDatum(receipt ? *receipt : 0)};
	bool nulls[] = {attempt.by == NULL, attempt.by == NULL, false};

	rq_job_peek(job, heap_modify_tuple_by_cols(
						 &job->tuple, rq_table_desc(RQ_TABLE_JOB),
						 receipt ? 3 : 2, attnums, values, nulls));
	job->call = (RqAttempt){0};
}

void
rq_job_set_attempt(RqJob *job, RqAttempt attempt)
{
	set_attempt(job, attempt, NULL);
}

/* A consumer that gives no name goes by that of its session. */
void
rq_job_set_lease(RqJob *job, int64 receipt, TimestampTz now,
				 const text *consumer)
{
	set_attempt(job,
				(RqAttempt){now, consumer ? consumer
										  : rq_attempt_by_this_process(false)},
				&receipt);
}
