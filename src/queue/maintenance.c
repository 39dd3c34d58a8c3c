/*
 * maintenance.c
 *		What has to happen to a queue though nobody asks for a job.
 *
 * The keeper does these, and dispatch where there is none.  Each does a
 * bounded amount of work, waits for nobody, and returns when it is next due:
 * RQ_ALWAYS if it has more to do right away.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "queue/lease.h"
#include "queue/maintenance.h"
#include "queue/order.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "shared/settings.h"
#include "store/history.h"
#include "store/requests.h"

#define MAX_EXPIRED 1000
#define MAX_PRUNED 10000

/* When to look again at a job that has been in the way since then. */
static TimestampTz
retry_time(TimestampTz since)
{
	TimestampTz now = GetCurrentTimestamp();

	return now + Min(Max((now - since) / 2, RQ_MILLISECOND), RQ_SECOND);
}

static TimestampTz
expire(const RqQueue *queue, TimestampTz now)
{
	TimestampTz next = RQ_NEVER;
	int expired = 0;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_EXPIRY);
	rq_scan_from_floor(&scan, queue->id, NULL);
	while (rq_scan_next(&scan))
	{
		RqJob *job = rq_job_copy(&scan);
		TimestampTz expires_at = rq_job_expires_at(job);

		if (expires_at > now || expired == MAX_EXPIRED)
		{
			next = Min(next, expires_at > now ? expires_at : RQ_ALWAYS);
			break;
		}
		if (rq_take(queue, job, RQ_HOLD_REMOVE))
		{
			rq_settle_expired(queue, job);
			expired++;
		}
		else if (job->tuple_status != RQ_TUPLE_INSERTING)
			next = Min(next, retry_time(expires_at));
	}
	rq_scan_close(&scan);
	return next;
}

/* The job was forgotten before the request, and its event, had committed. */
static void
forget_late_events(int64 job_id)
{
	RqJobForm form = {.id = job_id};
	RqJob *job = &(RqJob){.form = &form};
	RqPack pack;

	if (!rq_history_find(job_id, &pack))
		rq_events_delete(&job, 1);
}

/* Returns false if it is still too early. */
static bool
carry_out(const RqQueue *queue, RqRequest *request)
{
	RqJob *job;

	if (request->action == RQ_REQUEST_REVIEW)
		return rq_order_review(queue, request->ordering_key) &&
			   rq_requests_try_delete(request);

	job = rq_job_find(request->job_id);
	if (job == NULL)
	{
		forget_late_events(request->job_id);
		return rq_requests_try_delete(request);
	}
	if (job->form->state == RQ_LEASED || !rq_take(queue, job, RQ_HOLD_REMOVE))
		return false;
	if (!rq_settle_requests(queue, job, list_make1(request)))
		rq_put_back(queue, job);
	return true;
}

static TimestampTz
carry_out_requests(const RqQueue *queue)
{
	TimestampTz next = RQ_NEVER;
	ListCell *cell;

	foreach (cell, rq_requests_of_queue(queue->id))
	{
		RqRequest *request = lfirst(cell);

		if (!carry_out(queue, request))
			next = Min(next, retry_time(request->at));
	}
	return next;
}

/* Requests, lapsed leases and expired jobs. */
TimestampTz
rq_maintain_jobs(const RqQueue *queue)
{
	TimestampTz requests = carry_out_requests(queue);
	TimestampTz leases = rq_lease_lapse(queue, rq_now());
	TimestampTz expiries = expire(queue, rq_now());

	return Min(requests, Min(leases, expiries));
}

/*
 * History past its time.  How far that got is a hint to save walking over dead
 * rows; each sweep resets it, for the sake of jobs that committed very late.
 */
TimestampTz
rq_maintain_history(const RqQueue *queue)
{
	RqQueueEntry *entry = queue->entry;
	TimestampTz cutoff = GetCurrentTimestamp() - rq_queue_retention(queue);
	TimestampTz since;
	TimestampTz oldest;
	int64 pruned;

	rq_entry_lock(entry);
	since = entry->pruned_to;
	rq_entry_unlock(entry);

	pruned =
		rq_history_remove(queue->id, since, cutoff, MAX_PRUNED, NULL, NULL);
	oldest = rq_history_oldest(queue->id, since);

	rq_entry_lock(entry);
	entry->pruned_to = Min(oldest, cutoff);
	rq_entry_unlock(entry);

	if (pruned >= MAX_PRUNED)
		return RQ_ALWAYS;
	return oldest == RQ_NEVER
			   ? RQ_NEVER
			   : rq_settle_prune_time(queue, Max(oldest, cutoff));
}

void
rq_maintain_for_dispatch(const RqQueue *queue)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "retry_queue maintenance",
							  ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);

	while (rq_maintain_jobs(queue) == RQ_ALWAYS)
		MemoryContextReset(scratch);
	if (!rq_run_workers)
		rq_maintain_history(queue);
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
}
