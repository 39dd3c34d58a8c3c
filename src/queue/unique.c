/*
 * unique.c
 *		One job at a time for each unique key.
 *
 * A unique index would not do: a key can have a running job and a follower,
 * and a producer must not wait for a handler.  Producers work as the index
 * would, though.  They look and insert under a lock that lasts only that long,
 * and wait for the transaction of any uncommitted insert that they meet.
 *
 * A claimer takes its job first and then looks for others of the key, so of
 * two that would overlap at least one steps back.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "storage/procarray.h"

#include "handler/run.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "shared/locks.h"

static List *
jobs_with_key(const RqQueue *queue, const text *key)
{
	List *jobs = NIL;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_UNIQUE_KEY);
	rq_scan_from_floor(&scan, queue->id, key);
	while (rq_scan_next(&scan))
		jobs = lappend(jobs, rq_job_copy(&scan));
	rq_scan_close(&scan);
	return jobs;
}

static bool
is_running(const RqJob *job)
{
	return job->form->state == RQ_LEASED ||
		   job->tuple_status == RQ_TUPLE_LOCKED ||
		   job->tuple_status == RQ_TUPLE_DELETING;
}

/* Returns a transaction to wait for, if it is too early to tell. */
static TransactionId
find_holders(const RqQueue *queue, const text *key, RqKeyHolders *holders)
{
	ListCell *cell;

	*holders = (RqKeyHolders){0};
	foreach (cell, jobs_with_key(queue, key))
	{
		RqJob *job = lfirst(cell);
		RqJob **place =
			is_running(job) ? &holders->running : &holders->waiting;

		if (job->tuple_status == RQ_TUPLE_INSERTING ||
			(job->tuple_status == RQ_TUPLE_DELETING &&
			 !TransactionIdIsInProgress(job->holder)))
			return job->holder;
		if (*place == NULL || (*place)->form->id < job->form->id)
			*place = job;
	}
	return InvalidTransactionId;
}

/* Find who holds a key, and keep other producers out until rq_unique_unlock. */
RqKeyHolders
rq_unique_lock(const RqQueue *queue, const text *key)
{
	rq_run_peek(queue->id, key);

	for (;;)
	{
		RqKeyHolders holders;
		TransactionId other;

		rq_lock(RQ_LOCK_UNIQUE_KEY, rq_key_hash(queue->id, key), ExclusiveLock,
				true);
		other = find_holders(queue, key, &holders);
		if (!TransactionIdIsValid(other))
			return holders;
		rq_unique_unlock(queue, key);
		XactLockTableWait(other, NULL, NULL, XLTW_None);
	}
}

void
rq_unique_unlock(const RqQueue *queue, const text *key)
{
	rq_unlock(RQ_LOCK_UNIQUE_KEY, rq_key_hash(queue->id, key), ExclusiveLock);
}

/*
 * May a job that has just been taken run?  A follower supersedes the job that
 * it was to replace, if that has failed and is waiting again.
 */
bool
rq_unique_admit(const RqQueue *queue, RqJob *job, RqJob **claimed,
				int nclaimed)
{
	text *key = rq_job_text(job, RQ_UNIQUE_KEY);
	ListCell *cell;

	if (key == NULL)
		return true;

	job->unique_hash = rq_key_hash(queue->id, key);
	for (int i = 0; i < nclaimed; i++)
		if (claimed[i]->unique_hash == job->unique_hash)
			return false;

	foreach (cell, jobs_with_key(queue, key))
	{
		RqJob *other = lfirst(cell);

		if (other->form->id == job->form->id)
			continue;
		if (is_running(other))
			return false;
		if (other->tuple_status == RQ_TUPLE_LIVE &&
			(job->form->flags & RQ_JOB_FOLLOWER) &&
			!(other->form->flags & RQ_JOB_REDRIVEN) &&
			other->form->id < job->form->id)
		{
			if (!rq_take(queue, other, RQ_HOLD_REMOVE))
				return false;
			rq_log(queue, other, "superseded",
				   psprintf("replaced by job " INT64_FORMAT, job->form->id));
			rq_settle_finish(queue, &other, 1, RQ_CANCELLED, NULL);
		}
	}
	return true;
}

/* The id of the job that this one has to wait for, or 0. */
int64
rq_unique_blocker(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_UNIQUE_KEY);
	ListCell *cell;

	foreach (cell, key ? jobs_with_key(queue, key) : NIL)
	{
		RqJob *other = lfirst(cell);

		if (other->form->id != job->form->id && is_running(other))
			return other->form->id;
	}
	return 0;
}
