/*
 * lease.c
 *		Lending jobs to pull consumers.
 *
 * A lease is a state of the job's row, in a lane ordered by when leases end,
 * so nothing about it depends on a connection.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/errclass.h"
#include "queue/claim.h"
#include "queue/lane.h"
#include "queue/lease.h"
#include "queue/maintenance.h"
#include "queue/resync.h"
#include "queue/settle.h"
#include "queue/transition.h"
#include "shared/settings.h"

#define MAX_AT_ONCE 256

/* Each death may take a subtransaction id. */
#define MAX_LAPSED 48

/* Leases that end within this of each other are looked at together. */
#define LAPSE_INTERVAL (10 * RQ_MILLISECOND)

/* Fail the attempts whose leases have ended.  Returns when to call again. */
TimestampTz
rq_lease_lapse(const RqQueue *queue, TimestampTz now)
{
	RqFailure failure = rq_failure(
		RQ_SQLSTATE_LEASE_LAPSED, "the lease lapsed before the job was acked");
	RqPosition fronts[RQ_MARKED_LANES];
	RqPosition *front = &fronts[RQ_LANE_LEASED];
	RqJob *jobs[MAX_LAPSED];
	int njobs = 0;
	RqLaneScan lane;

	rq_resync_marks(queue);
	rq_lane_fronts(queue, fronts);
	if (front->at > now)
		return front->at;

	rq_lane_open(&lane, queue, RQ_LANE_LEASED, now, NULL);
	while (njobs < MAX_LAPSED && (jobs[njobs] = rq_lane_next(&lane)) != NULL)
		njobs += rq_take(queue, jobs[njobs], RQ_HOLD_REMOVE);
	*front = rq_lane_close(&lane);

	for (int i = 0; i < njobs; i++)
		rq_settle_failure(queue, jobs[i], &failure);
	return front->at <= now ? RQ_ALWAYS : Max(front->at, now + LAPSE_INTERVAL);
}

/* Is this receipt for the job's present lease, and that still running? */
bool
rq_lease_is_current(const RqJob *job, RqReceipt receipt)
{
	return job->form->state == RQ_LEASED &&
		   rq_job_receipt(job) == receipt.secret &&
		   job->form->claim_at > rq_now();
}

/* Note how long consumers took over these jobs, which they have given up. */
void
rq_lease_ended(const RqQueue *queue, RqJob **jobs, int njobs)
{
	RqMeter *meter = &queue->entry->meter;
	TimestampTz now = GetCurrentTimestamp();

	rq_entry_lock(queue->entry);
	rq_meter_fade(meter, now);
	rq_histogram_add(&meter->run, now - jobs[0]->form->updated_at, njobs);
	rq_entry_unlock(queue->entry);
}

static void
lend(const RqReceive *receive, const RqClaim *claim)
{
	const RqQueue *queue = claim->queue;
	TimestampTz now = rq_now();
	int64 secrets[MAX_AT_ONCE];

	if (!pg_strong_random(secrets, claim->njobs * sizeof(int64)))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not generate random receipts"));

	for (int i = 0; i < claim->njobs; i++)
	{
		RqJob *job = claim->jobs[i];

		rq_job_set_receipt(job, secrets[i]);
		job->form->attempts++;
		rq_stage(queue, job, RQ_LEASED, now + receive->lease);
	}
	rq_jobs_insert(claim->jobs, claim->njobs);

	for (int i = 0; i < claim->njobs; i++)
	{
		rq_order_unlock(claim->jobs[i]);
		receive->deliver(claim->jobs[i], receive->arg);
	}
	rq_limits_started(&claim->admission);

	rq_entry_lock(queue->entry);
	rq_meter_fade(&queue->entry->meter, now);
	rq_histogram_add(&queue->entry->meter.wait,
					 now - claim->jobs[0]->form->run_at, claim->njobs);
	rq_entry_unlock(queue->entry);
}

/*
 * Deliver what is due.  Returns RQ_ALWAYS if that was anything, and otherwise
 * when to look again, short of a wake-up.
 */
static TimestampTz
deliver_due(const RqReceive *receive, const RqQueue *queue, bool will_wait)
{
	RqClaim claim = {.queue = queue,
					 .claimer = RQ_BY_CONSUMER,
					 .kind = RQ_ADMIT_LEASES,
					 .hold = RQ_HOLD_REMOVE,
					 .read_only = will_wait};
	TimestampTz next = RQ_NEVER;
	int left = receive->max_jobs;

	/* What it wrote would stay locked while it sleeps; leave that to a keeper. */
	if (!rq_run_workers)
	{
		next = rq_maintain_jobs(queue);
		rq_maintain_history(queue);
	}
	else if (!will_wait)
		next = rq_lease_lapse(queue, rq_now());

	claim.horizon = rq_now();
	if (!rq_claim_is_open(queue, claim.horizon))
		return queue->paused_until;

	do
	{
		int wanted = Min(left, MAX_AT_ONCE);

		MemoryContextReset(CurrentMemoryContext);
		if (rq_claim(&claim, wanted) > 0)
			lend(receive, &claim);
		left -= claim.njobs;
		claim.read_only &= claim.njobs == 0;

		/* With jobs in hand, leave a long run of chores to the next call. */
		if (claim.njobs == 0 && left < receive->max_jobs)
			break;
		claim.more |= claim.njobs == wanted;
	} while (left > 0 && claim.more);

	if (left < receive->max_jobs)
		return RQ_ALWAYS;
	if (claim.admission.granted == 0 &&
		queue->entry->throttled_until > claim.horizon)
		return Min(next, queue->entry->throttled_until);
	if (claim.blocked)
		return claim.horizon + LAPSE_INTERVAL;
	return Min(next, claim.next_due);
}

/* Lease due jobs, waiting for the first if asked to. */
void
rq_lease_receive(const RqReceive *receive)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue receive", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	TimestampTz deadline = GetCurrentTimestamp() + receive->wait;
	RqQueue *queue;

	while ((queue = rq_queue_use(receive->queue_id)) != NULL &&
		   queue->handler == NULL)
	{
		RqQueueEntry *entry = queue->entry;
		uint32 wakeups = entry->wakeups;
		bool will_wait = GetCurrentTimestamp() < deadline;
		TimestampTz next;

		pg_read_barrier();
		next = deliver_due(receive, queue, will_wait);
		if (next == RQ_ALWAYS || !will_wait)
			break;

		/* Better to return early than to sleep on rows that others need. */
		if (TransactionIdIsValid(GetTopTransactionIdIfAny()) && rq_run_workers)
			break;

		ConditionVariablePrepareToSleep(&entry->changed);
		if (entry->wakeups == wakeups &&
			entry->generation == queue->generation)
			ConditionVariableTimedSleep(
				&entry->changed,
				TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
												Min(next, deadline)),
				PG_WAIT_EXTENSION);
		ConditionVariableCancelSleep();
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}
