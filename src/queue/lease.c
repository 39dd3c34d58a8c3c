/*
 * lease.c
 *		Lending jobs to pull consumers, and the ends of their leases.
 *
 * A lease is a state of the job's row, in a lane ordered by when leases end, so
 * nothing about it depends on a connection.  The attempt is charged when the
 * lease begins, since the consumer may never be heard from again.
 *
 * Each lease has a random secret, which its receipt repeats.  A lease ends in
 * one way only: whoever ends it must first take the row, and a receipt is good
 * only while the row has its secret and its time has not run out.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "policy/errclass.h"
#include "queue/lane.h"
#include "queue/lease.h"
#include "queue/outage.h"
#include "queue/resync.h"
#include "queue/settle.h"
#include "queue/steer.h"
#include "queue/transition.h"
#include "shared/figures.h"

/*
 * A job that dies of its lapse may use a subtransaction id, and a transaction
 * with more than 64 of those slows every snapshot on the server.
 */
#define MAX_LAPSED 48

#define ACKS_AT_ONCE 256

/* Put claimed jobs back as leased, each with a new receipt. */
void
rq_lease_lend(const RqQueue *queue, RqJob **jobs, int njobs, int64 duration)
{
	TimestampTz now = rq_now();
	int64 secrets[RQ_MAX_LENT_AT_ONCE];

	Assert(njobs > 0 && njobs <= RQ_MAX_LENT_AT_ONCE);

	if (!pg_strong_random(secrets, njobs * sizeof(int64)))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not generate random receipts"));

	for (int i = 0; i < njobs; i++)
	{
		rq_job_set_receipt(jobs[i], secrets[i]);
		jobs[i]->form->attempts++;
		rq_stage(queue, jobs[i], RQ_LEASED, now + duration);
	}
	rq_jobs_insert(jobs, njobs);
	rq_figures_add_durations(queue->entry, now - jobs[0]->form->run_at,
							 RQ_NOT_MEASURED, njobs);
}

/* Fail the attempts whose leases have ended.  Returns when to call again. */
TimestampTz
rq_lease_lapse(const RqQueue *queue)
{
	TimestampTz now = rq_now();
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
		njobs += rq_take(queue, jobs[njobs]);
	*front = rq_lane_close(&lane);

	for (int i = 0; i < njobs; i++)
		rq_settle_failure(queue, jobs[i], &failure);
	return front->at <= now ? RQ_ALWAYS
							: Max(front->at, now + RQ_LAPSE_INTERVAL);
}

static bool
is_current(const RqJob *job, RqReceipt receipt)
{
	return job->form->state == RQ_LEASED &&
		   rq_job_receipt(job) == receipt.secret &&
		   job->form->claim_at > rq_now();
}

/* The state that is kept between the receipts of one call. */
typedef struct Redemption
{
	RqLeaseAccess access;
	bool strict;
	bool only_looks; /* and does not take the job */
	RqScan by_id;
	RqQueue *queue; /* of the last job, or NULL */
} Redemption;

static void
begin_redemption(Redemption *redemption, RqLeaseAccess access, bool strict)
{
	redemption->access = access;
	redemption->strict = strict;
	redemption->only_looks = false;
	redemption->queue = NULL;
	rq_scan_open(&redemption->by_id, RQ_JOB_BY_ID);
}

/*
 * Take the job that a receipt is for.  If the receipt is stale, return NULL or,
 * if strict, raise an error.
 */
static RqJob *
redeem(Redemption *redemption, RqReceipt receipt)
{
	RqJob *job;

	while ((job = rq_job_find_with(&redemption->by_id, receipt.job_id)) !=
		   NULL)
	{
		if (redemption->queue == NULL ||
			redemption->queue->id != job->form->queue_id)
			redemption->queue = redemption->access(job);
		if (redemption->queue == NULL || !is_current(job, receipt))
			break;
		if (redemption->only_looks || rq_steer_take(redemption->queue, job))
			return job;

		/* Someone changed the row first, but may only have extended the lease. */
		rq_scan_refresh(&redemption->by_id);
	}

	if (redemption->strict)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the receipt for job " INT64_FORMAT " is stale",
				   receipt.job_id),
			errdetail("Its lease has lapsed, or was ended already."),
			errhint(
				"Roll back, since the job may go to another consumer. Ask for a longer lease, or call extend_lease in time."));
	return NULL;
}

/* Take the job of a receipt, which must not be stale. */
RqJob *
rq_lease_take(RqReceipt receipt, RqLeaseAccess access, RqQueue **queue)
{
	Redemption redemption;
	RqJob *job;

	begin_redemption(&redemption, access, true);
	job = redeem(&redemption, receipt);
	rq_scan_close(&redemption.by_id);
	*queue = redemption.queue;
	return job;
}

/* The same, but the job is not taken. */
RqJob *
rq_lease_find(RqReceipt receipt, RqLeaseAccess access)
{
	Redemption redemption;
	RqJob *job;

	begin_redemption(&redemption, access, true);
	redemption.only_looks = true;
	job = redeem(&redemption, receipt);
	rq_scan_close(&redemption.by_id);
	return job;
}

/* Note how long a consumer took over these jobs, going by the first. */
static void
note_run_time(const RqQueue *queue, RqJob **jobs, int njobs)
{
	rq_figures_add_durations(queue->entry, RQ_NOT_MEASURED,
							 GetCurrentTimestamp() - jobs[0]->form->updated_at,
							 njobs);
}

static void
finish(const RqQueue *queue, RqJob **jobs, int njobs, Jsonb **results)
{
	if (njobs == 0)
		return;
	note_run_time(queue, jobs, njobs);
	rq_outage_note_successes(queue, jobs, njobs);
	rq_settle_finish(queue, jobs, njobs, RQ_DONE, results);
}

void
rq_lease_ack(RqReceipt receipt, RqLeaseAccess access, Jsonb *result)
{
	RqQueue *queue;
	RqJob *job = rq_lease_take(receipt, access, &queue);

	finish(queue, &job, 1, &result);
}

/* Each run of jobs of one queue is finished together, to pack their history. */
static int
ack_some(const RqReceipt *receipts, int count, RqLeaseAccess access,
		 bool strict)
{
	Redemption redemption;
	RqJob *jobs[ACKS_AT_ONCE];
	RqQueue *queue = NULL; /* that of "jobs" */
	int njobs = 0;
	int acked = 0;

	Assert(count <= ACKS_AT_ONCE);

	begin_redemption(&redemption, access, strict);
	for (int i = 0; i < count; i++)
	{
		RqJob *job = redeem(&redemption, receipts[i]);

		if (job == NULL)
			continue;
		if (redemption.queue != queue)
		{
			finish(queue, jobs, njobs, NULL);
			queue = redemption.queue;
			njobs = 0;
		}
		jobs[njobs++] = job;
		acked++;
	}
	rq_scan_close(&redemption.by_id);
	finish(queue, jobs, njobs, NULL);
	return acked;
}

/* Returns how many of the receipts were not stale. */
int
rq_lease_ack_batch(const RqReceipt *receipts, int count, RqLeaseAccess access,
				   bool strict)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue acks", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	int acked = 0;

	for (int i = 0; i < count; i += ACKS_AT_ONCE)
	{
		acked += ack_some(receipts + i, Min(count - i, ACKS_AT_ONCE), access,
						  strict);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
	return acked;
}

void
rq_lease_nack(RqReceipt receipt, RqLeaseAccess access,
			  const RqFailure *failure)
{
	RqQueue *queue;
	RqJob *job = rq_lease_take(receipt, access, &queue);

	note_run_time(queue, &job, 1);
	rq_settle_failure(queue, job, failure);
}

/* Give a job back, with no attempt spent. */
void
rq_lease_release(RqReceipt receipt, RqLeaseAccess access, int64 delay)
{
	RqQueue *queue;
	RqJob *job = rq_lease_take(receipt, access, &queue);

	rq_settle_later(queue, job, delay);
}

/* Make a lease end so long from now, and return when.  Its receipt stays good. */
TimestampTz
rq_lease_extend(RqReceipt receipt, RqLeaseAccess access, int64 duration)
{
	RqQueue *queue;
	RqJob *job = rq_lease_take(receipt, access, &queue);

	rq_put(queue, job, RQ_LEASED, rq_now() + duration);
	return job->form->claim_at;
}
