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

#include "miscadmin.h"
#include "utils/builtins.h"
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
#include "store/neighbours.h"

/*
 * A job that dies of its lapse may use a subtransaction id, and a transaction
 * with more than 64 of those slows every snapshot on the server.
 */
#define MAX_LAPSED 48

#define ACKS_AT_ONCE 256

/* A call of the generator costs as much as leasing a job, so it makes many. */
static int64
next_secret(void)
{
	static int64 secrets[64];
	static int left;

	if (left == 0)
	{
		if (!pg_strong_random(secrets, sizeof(secrets)))
			ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
					errmsg("could not generate random receipts"));
		left = lengthof(secrets);
	}
	return secrets[--left];
}

/* Put claimed jobs back as leased, each with a new receipt. */
void
rq_lease_lend(const RqQueue *queue, RqJob **jobs, int njobs, int64 duration,
			  const text *consumer)
{
	TimestampTz now = rq_now();

	Assert(njobs > 0 && njobs <= RQ_MAX_LENT_AT_ONCE);

	for (int i = 0; i < njobs; i++)
	{
		rq_job_set_lease(jobs[i], next_secret(), now, consumer);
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

/* What is done with the job of a good receipt. */
typedef enum Grip
{
	TAKE,		  /* waiting for any transaction that holds it */
	TAKE_IF_FREE, /* or else LOOK */
	LOOK
} Grip;

/* The state that is kept between the receipts of one call. */
typedef struct Redemption
{
	RqLeaseAccess access;
	bool strict;
	Grip grip;
	RqScan by_id;
	RqQueue *queue; /* of the last job, or NULL */
} Redemption;

static void
begin_redemption(Redemption *redemption, RqLeaseAccess access, bool strict)
{
	redemption->access = access;
	redemption->strict = strict;
	redemption->grip = TAKE;
	redemption->queue = NULL;
	rq_scan_open(&redemption->by_id, RQ_JOB_BY_ID);
}

/*
 * Take the job that a receipt is for.  If the receipt is stale, return NULL or,
 * if strict, raise an error.  "job" is its row as of a moment ago, or NULL.
 */
static RqJob *
redeem(Redemption *redemption, RqReceipt receipt, RqJob *job)
{
	if (job == NULL || !is_current(job, receipt))
		job = rq_job_find_with(&redemption->by_id, receipt.job_id);

	while (job != NULL)
	{
		if (redemption->queue == NULL ||
			redemption->queue->id != job->form->queue_id)
			redemption->queue = redemption->access(job);
		if (redemption->queue == NULL || !is_current(job, receipt))
			break;
		if (redemption->grip == LOOK ||
			(redemption->grip == TAKE_IF_FREE &&
			 job->tuple_status != RQ_TUPLE_LIVE) ||
			rq_steer_take(redemption->queue, job))
			return job;

		/* Someone changed the row first, but may only have extended the lease. */
		rq_scan_refresh(&redemption->by_id);
		job = rq_job_find_with(&redemption->by_id, receipt.job_id);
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

static RqJob *
redeem_one(RqReceipt receipt, RqLeaseAccess access, bool strict, Grip grip,
		   RqQueue **queue)
{
	Redemption redemption;
	RqJob *job;

	begin_redemption(&redemption, access, strict);
	redemption.grip = grip;
	job = redeem(&redemption, receipt, NULL);
	rq_scan_close(&redemption.by_id);
	*queue = redemption.queue;
	return job;
}

/* Take the job of a receipt, which must not be stale. */
RqJob *
rq_lease_take(RqReceipt receipt, RqLeaseAccess access, RqQueue **queue)
{
	return redeem_one(receipt, access, true, TAKE, queue);
}

/* The same, but the job is not taken. */
RqJob *
rq_lease_find(RqReceipt receipt, RqLeaseAccess access)
{
	RqQueue *queue;

	return redeem_one(receipt, access, true, LOOK, &queue);
}

/* Was it abort_job that made this receipt stale, as far as the job still shows? */
bool
rq_lease_was_aborted(RqReceipt receipt)
{
	RqJob *job = rq_job_find(receipt.job_id);
	text *error = job ? rq_job_text(job, RQ_LAST_ERROR) : NULL;

	/* A lease that has run out keeps the error of the attempt before it. */
	return error != NULL &&
		   !(job->form->state == RQ_LEASED &&
			 rq_job_receipt(job) == receipt.secret) &&
		   strcmp(text_to_cstring(error), rq_failure_abort().message) == 0;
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
	note_run_time(queue, jobs, njobs);
	rq_outage_note_successes(queue, jobs, njobs);
	rq_settle_finish(queue, jobs, njobs, RQ_DONE, results);
}

static Grip
grip_for(const RqSettlement *settlement)
{
	if (settlement->action == RQ_LEASE_CHECK)
		return LOOK;
	return settlement->action == RQ_LEASE_EXTEND || settlement->skip_locked
			   ? TAKE_IF_FREE
			   : TAKE;
}

/* Note what became of a settlement's receipt.  Returns true if its job was taken. */
static bool
reply(RqSettlement *settlement, const RqJob *job)
{
	if (job == NULL)
		settlement->reply = RQ_LEASE_STALE;
	else if (!job->taken && settlement->skip_locked &&
			 settlement->action != RQ_LEASE_CHECK)
		settlement->reply = RQ_LEASE_LOCKED;
	else
		settlement->reply = RQ_LEASE_SETTLED;
	return job != NULL && job->taken;
}

/* The acks that have been gathered. */
typedef struct Acks
{
	int count;
	RqJob *jobs[ACKS_AT_ONCE];
	Jsonb *results[ACKS_AT_ONCE];
	RqQueue *queues[ACKS_AT_ONCE];
} Acks;

/* The jobs of each queue are finished together, to pack their history. */
static void
finish_by_queue(Acks *acks)
{
	while (acks->count > 0)
	{
		RqQueue *queue = acks->queues[0];
		RqJob *jobs[ACKS_AT_ONCE];
		Jsonb *results[ACKS_AT_ONCE];
		int njobs = 0;
		int left = 0;

		for (int i = 0; i < acks->count; i++)
			if (acks->queues[i]->id == queue->id)
			{
				jobs[njobs] = acks->jobs[i];
				results[njobs++] = acks->results[i];
			}
			else
			{
				acks->jobs[left] = acks->jobs[i];
				acks->results[left] = acks->results[i];
				acks->queues[left++] = acks->queues[i];
			}
		acks->count = left;
		finish(queue, jobs, njobs, results);
	}
}

/* Carry out the acks that these settlements begin with, and return their number. */
static int
ack_some(RqSettlement *settlements, int count, RqLeaseAccess access,
		 bool strict)
{
	Redemption redemption;
	Acks acks;
	int64 ids[ACKS_AT_ONCE];
	RqJob *found[ACKS_AT_ONCE];
	int done = 0;

	for (; done < Min(count, ACKS_AT_ONCE) &&
		   settlements[done].action == RQ_LEASE_ACK;
		 done++)
		ids[done] = settlements[done].receipt.job_id;

	acks.count = 0;
	begin_redemption(&redemption, access, strict);
	rq_jobs_find_neighbours(&redemption.by_id, ids, done, found);
	for (int i = 0; i < done; i++)
	{
		RqSettlement *settlement = &settlements[i];
		RqJob *job;

		redemption.grip = grip_for(settlement);
		job = redeem(&redemption, settlement->receipt, found[i]);
		if (!reply(settlement, job))
			continue;
		acks.jobs[acks.count] = job;
		acks.results[acks.count] = settlement->result;
		acks.queues[acks.count++] = redemption.queue;
	}
	rq_scan_close(&redemption.by_id);
	finish_by_queue(&acks);
	return done;
}

/* Carry out anything but an ack. */
static void
settle_one(RqSettlement *settlement, RqLeaseAccess access, bool strict)
{
	RqQueue *queue;
	RqJob *job = redeem_one(settlement->receipt, access, strict,
							grip_for(settlement), &queue);

	if (!reply(settlement, job))
		return;

	switch (settlement->action)
	{
		case RQ_LEASE_NACK:
			note_run_time(queue, &job, 1);
			rq_settle_failure(queue, job, settlement->failure);
			break;
		case RQ_LEASE_RELEASE:
			rq_settle_later(queue, job, settlement->delay);
			break;
		case RQ_LEASE_PUT_BACK:
			rq_settle_unstarted(queue, job);
			break;
		case RQ_LEASE_SNOOZE:
			/* It ends a step, like a suspension that waits for nothing else. */
			note_run_time(queue, &job, 1);
			rq_outage_note_successes(queue, &job, 1);
			rq_job_set_woken(job, RQ_NOT_WOKEN, NULL);
			rq_settle_suspend(queue, job, rq_now() + settlement->delay);
			break;
		case RQ_LEASE_EXTEND:
			rq_put(queue, job, RQ_LEASED, rq_now() + settlement->delay);
			break;
		case RQ_LEASE_ACK:
		case RQ_LEASE_CHECK:
			pg_unreachable();
	}
}

/* Carry these out in order.  A stale receipt is noted or, if strict, an error. */
void
rq_lease_settle(RqSettlement *settlements, int count, RqLeaseAccess access,
				bool strict)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue settle", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < count;)
	{
		CHECK_FOR_INTERRUPTS();
		if (settlements[i].action == RQ_LEASE_ACK)
			i += ack_some(settlements + i, count - i, access, strict);
		else
			settle_one(&settlements[i++], access, strict);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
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
