/*
 * unique.c
 *		One job at a time for each unique key.
 *
 * A unique index would not do: a key can have a running job and a follower,
 * and a producer must not wait for a running job.  Producers work as the index
 * would, though.  They look and insert under RQ_LOCK_UNIQUE_KEY, which lasts
 * only that long, and wait for any transaction that is adding the key's job or
 * removing it unfinished.  They never wait while they hold the lock.
 *
 * An existing job stands in for a new one only if it can do the new one's work.
 * That rules out a job that is to be cancelled, one that has expired, and the
 * job whose own run is asking for the next.
 *
 * A claimer takes its job first and then looks for others of the key, so of
 * two that would overlap at least one steps back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/procarray.h"

#include "handler/run.h"
#include "queue/leave.h"
#include "queue/supersede.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "shared/locks.h"
#include "store/history.h"
#include "store/requests.h"

/* One look at the jobs of a key. */
typedef struct Look
{
	const RqQueue *queue;
	bool replacing;
	RqKeyHolders holders;
	TransactionId inserter; /* is adding one of the jobs */
	TransactionId remover;	/* is removing one that would stand in */
	bool outdated;			/* a job changed while we looked */
} Look;

static void
keep_newer(RqJob **newest, RqJob *job)
{
	if (*newest == NULL || (*newest)->form->id < job->form->id)
		*newest = job;
}

/* Is the caller the job's handler, or the transaction that leased it? */
static bool
is_run_by_caller(const RqJob *job)
{
	return job->form->state == RQ_LEASED ? job->mine
										 : rq_run_is_calling(job->form->id);
}

/* Do now what the keeper is about to do to a waiting job. */
static void
clear_away(Look *look, RqJob *job, RqOutcome outcome)
{
	if (rq_take(look->queue, job))
		rq_leave_unfinished(look->queue, job, outcome);

	/* Its leaving may have unparked or superseded others of the key. */
	look->outdated = true;
}

static void
look_at(Look *look, RqJob *job)
{
	RqKeyHolders *holders = &look->holders;
	bool cancelled;
	TransactionId remover = rq_requests_find_remover(job, &cancelled);

	/* Only after looking for a remover, since its trace goes when it ends. */
	if (job->tuple_status == RQ_TUPLE_DELETING &&
		!TransactionIdIsInProgress(job->holder))
		look->outdated = true;
	else if (rq_unique_is_running(job) || TransactionIdIsValid(remover))
	{
		keep_newer(&holders->running, job);
		if (is_run_by_caller(job))
			holders->own = true;
		else if (TransactionIdIsValid(remover))
			look->remover = remover;
		else if (!cancelled && rq_job_expires_at(job) > rq_now())
			holders->stand_in = Max(holders->stand_in, job->form->id);
	}
	else if (cancelled)
		clear_away(look, job, RQ_CANCELLED);
	else if (!look->replacing && rq_job_expires_at(job) <= rq_now())
		clear_away(look, job, RQ_EXPIRED);
	else
		keep_newer(&holders->waiting, job);
}

static void
look_at_key(Look *look, RqUniqueKey unique)
{
	ListCell *cell;

	foreach (cell, rq_jobs_holding(look->queue->id, unique))
	{
		RqJob *job = lfirst(cell);

		if (job->tuple_status == RQ_TUPLE_INSERTING)
			look->inserter = job->holder;
		else if (!look->outdated)
			look_at(look, job);
	}
	if (look->holders.waiting != NULL)
		look->holders.stand_in = look->holders.waiting->form->id;
}

/*
 * Find who holds a key, and keep other producers out until rq_unique_unlock.
 * If that depends on how another transaction ends, return its id with the key
 * not locked; the caller waits for it and tries again.  A caller that is
 * "replacing" adds its job whatever becomes of one that is being removed.
 */
TransactionId
rq_unique_try_lock(const RqQueue *queue, RqUniqueKey unique, bool replacing,
				   RqKeyHolders *holders)
{
	TransactionId other;
	Look look;

	rq_run_peek(queue->id, unique.key);
	rq_lock(RQ_LOCK_UNIQUE_KEY, rq_key_hash(queue->id, unique.key),
			ExclusiveLock, true);
	do
	{
		CHECK_FOR_INTERRUPTS();
		look = (Look){.queue = queue, .replacing = replacing};
		look_at_key(&look, unique);
	} while (look.outdated);

	*holders = look.holders;
	other = look.inserter;
	if (!TransactionIdIsValid(other) && !replacing && holders->stand_in == 0)
		other = look.remover;
	if (TransactionIdIsValid(other))
		rq_unique_unlock(queue, unique);
	return other;
}

void
rq_unique_unlock(const RqQueue *queue, RqUniqueKey unique)
{
	rq_unlock(RQ_LOCK_UNIQUE_KEY, rq_key_hash(queue->id, unique.key),
			  ExclusiveLock);
}

/* The id of a job of the key that was done since then and within unique_for. */
int64
rq_unique_done_since(const RqQueue *queue, RqUniqueKey unique,
					 TimestampTz since)
{
	if (queue->unique_for == 0)
		return 0;
	return rq_history_unique_holder(queue->id, unique.topic, unique.key,
									Max(since, rq_now() - queue->unique_for));
}

/*
 * May a job that has just been taken run?  If not, the caller sets it aside.  A
 * follower that may run supersedes the older jobs that are waiting.
 */
bool
rq_unique_admit(const RqQueue *queue, RqJob *job, RqJob **claimed,
				int nclaimed)
{
	RqUniqueKey unique = rq_job_unique_key(job);
	ListCell *cell;

	if (unique.key == NULL)
		return true;

	/* The rows of the jobs claimed so far may be deleted already. */
	job->unique_hash = rq_key_hash(queue->id, unique.key);
	for (int i = 0; i < nclaimed; i++)
		if (claimed[i]->unique_hash == job->unique_hash &&
			rq_keys_equal(rq_job_text(claimed[i], RQ_TOPIC), unique.topic))
			return false;

	foreach (cell, rq_jobs_holding(queue->id, unique))
	{
		RqJob *other = lfirst(cell);

		if (other->form->id == job->form->id)
			continue;
		if (rq_unique_is_running(other))
			return false;
		if (other->tuple_status == RQ_TUPLE_LIVE &&
			(job->form->flags & RQ_JOB_FOLLOWER) &&
			other->form->id < job->form->id)
		{
			if (!rq_take(queue, other))
				return false;
			rq_supersede(queue, other, job->form->id);
		}
	}
	return true;
}
