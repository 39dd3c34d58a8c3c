/*
 * attempt.c
 *		The names of the processes that attempt jobs.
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

#include "store/attempt.h"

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
