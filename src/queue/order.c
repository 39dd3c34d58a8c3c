/*
 * order.c
 *		Running the jobs of an ordering key one at a time, in order.
 *
 * Producers insert every job as claimable and wait for nobody.  A claimer that
 * finds a job with a predecessor parks it, once, outside the claimable lanes,
 * and whoever removes a key's head unparks the next.  Two races need care.
 *
 * A job may be parked just as its predecessor is removed.  So the parker
 * deletes its job's row before it looks for the predecessor, and the remover
 * deletes its own before it looks for the successor, and both see deletions
 * that have not committed.  At least one notices the other.  A parker that
 * does defers the job instead.  A remover that does leaves a request to have
 * the key reviewed later.  Neither waits.
 *
 * A lower id may commit while a higher one is running.  So whoever runs a job
 * holds its key's lock, which others only try, or for a lease leaves a row in
 * an index of its own.
 *
 * The claimer of a head has seen the successor already.  If that was claimable
 * and nobody has parked or removed anything out of turn since, which the
 * queue's count of "reorderings" tells, it need not look again.
 */
#include "postgres.h"

#include "queue/order.h"
#include "queue/transition.h"
#include "shared/ledger.h"
#include "shared/locks.h"
#include "store/requests.h"

static RqScan *
scan_key(RqScan **scan, RqIndex index, const RqQueue *queue, const text *key)
{
	if (*scan == NULL)
	{
		*scan = palloc(sizeof(RqScan));
		rq_scan_open(*scan, index);
	}
	rq_scan_from_floor(*scan, queue->id, key);
	return *scan;
}

void
rq_order_close(RqOrder *order)
{
	if (order->jobs != NULL)
		rq_scan_close(order->jobs);
	if (order->leases != NULL)
		rq_scan_close(order->leases);
	order->jobs = order->leases = NULL;
}

/* Look at the jobs before this one, and at the one after. */
static RqTurn
look_around(RqOrder *order, RqJob *job, const text *key, int64 *blocker)
{
	RqScan *scan =
		scan_key(&order->jobs, RQ_JOB_BY_ORDERING_KEY, order->queue, key);
	RqTurn turn = RQ_TURN_NOW;

	job->next_is_clear = true;
	while (turn != RQ_TURN_BEHIND && rq_scan_next(scan))
	{
		const RqJobForm *other = rq_job_form(scan);

		if (other->id > job->form->id)
		{
			job->next_is_clear =
				scan->sight == RQ_LIVE && other->state < RQ_DEFERRED;
			break;
		}
		if (other->id == job->form->id || scan->sight == RQ_PENDING)
			continue;
		turn = scan->sight == RQ_CHANGING ? RQ_TURN_UNSETTLED : RQ_TURN_BEHIND;
		*blocker = other->id;
	}
	rq_scan_reset(scan);
	return turn;
}

/* The id of a leased job with this key, or 0. */
static int64
leased_job(RqOrder *order, const text *key)
{
	RqScan *scan =
		scan_key(&order->leases, RQ_LEASE_BY_ORDERING_KEY, order->queue, key);
	int64 id = rq_scan_next(scan) ? rq_job_form(scan)->id : 0;

	rq_scan_reset(scan);
	return id;
}

/* A queue that has just been given a handler may still have leases out. */
static bool
may_have_leases(const RqQueue *queue)
{
	const RqEntry *entry = queue->entry;

	return queue->handler == NULL || entry->counts[RQ_LEASED] != 0 ||
		   entry->counts_epoch != entry->epoch;
}

/*
 * Is it this job's turn?  If so its key is locked until the transaction ends,
 * or rq_order_unlock.  The jobs claimed so far have not been settled yet.
 */
RqTurn
rq_order_ask(RqOrder *order, RqJob *job, RqJob **claimed, int nclaimed)
{
	const RqQueue *queue = order->queue;
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	LockAcquireResult locked;
	int64 blocker;
	uint64 hash;
	RqTurn turn;

	if (key == NULL)
		return RQ_TURN_NOW;

	job->reorderings = pg_atomic_read_u32(&queue->entry->reorderings);
	pg_read_barrier();
	turn = look_around(order, job, key, &blocker);
	if (turn != RQ_TURN_NOW)
		return turn;

	hash = rq_key_hash(queue->id, key);
	locked = rq_lock(RQ_LOCK_ORDERING_KEY, hash, ExclusiveLock, false);
	if (locked == LOCKACQUIRE_NOT_AVAIL)
		return RQ_TURN_UNSETTLED;

	for (int i = 0; locked != LOCKACQUIRE_OK && i < nclaimed; i++)
		if (claimed[i]->is_head && claimed[i]->ordering_hash == hash)
			turn = RQ_TURN_NEXT;
	if (turn == RQ_TURN_NOW && may_have_leases(queue) &&
		leased_job(order, key) != 0)
		turn = RQ_TURN_UNSETTLED;

	job->is_head = true;
	job->ordering_hash = hash;
	if (turn != RQ_TURN_NOW)
		rq_order_unlock(job);
	return turn;
}

/* The job is not going to run, or has, or is leased and in the table. */
void
rq_order_unlock(RqJob *job)
{
	if (job->is_head)
		rq_unlock(RQ_LOCK_ORDERING_KEY, job->ordering_hash, ExclusiveLock);
	job->is_head = false;
}

/* Park a job that was behind another, and has since been taken by removal. */
void
rq_order_park(RqOrder *order, RqJob *job)
{
	const RqQueue *queue = order->queue;
	int64 blocker;

	pg_atomic_fetch_add_u32(&queue->entry->reorderings, 1);
	switch (
		look_around(order, job, rq_job_text(job, RQ_ORDERING_KEY), &blocker))
	{
		case RQ_TURN_BEHIND:
			rq_put(queue, job, RQ_PARKED, job->form->claim_at);
			break;
		case RQ_TURN_NOW:
			rq_put_back(queue, job);
			break;
		default:
			rq_defer(queue, job);
			break;
	}
}

/*
 * Make a key's head claimable if it is parked or deferred.  Returns false if
 * another transaction is in the way, and this must be done again.
 */
bool
rq_order_review(const RqQueue *queue, const text *key)
{
	RqJob *head = NULL;
	bool settled = true;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_ORDERING_KEY);
	rq_scan_from_floor(&scan, queue->id, key);
	while (head == NULL && settled && rq_scan_next(&scan))
	{
		/* A new job comes claimable, unless its own producer has parked it. */
		if (scan.sight == RQ_PENDING)
			settled = rq_job_form(&scan)->state != RQ_PARKED;
		else if (scan.sight == RQ_CHANGING)
			settled = false;
		else
			head = rq_job_copy(&scan);
	}
	rq_scan_close(&scan);

	if (head == NULL || head->sight != RQ_LIVE ||
		(head->form->state != RQ_PARKED && head->form->state != RQ_DEFERRED))
		return settled;
	if (!rq_take(queue, head, RQ_HOLD_REMOVE))
		return false;
	rq_put_waiting(queue, head, Min(rq_clock.horizon, rq_now()));
	return true;
}

/* A job's row has been deleted, and it no longer holds back its key. */
void
rq_order_removed(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	pg_atomic_uint32 *reorderings = &queue->entry->reorderings;

	if (key == NULL)
		return;

	pg_memory_barrier();
	if (!job->is_head)
		pg_atomic_fetch_add_u32(reorderings, 1);
	else if (job->next_is_clear &&
			 job->reorderings == pg_atomic_read_u32(reorderings))
		return;

	if (!rq_order_review(queue, key))
	{
		rq_requests_add(queue->id, RQ_REQUEST_REVIEW, 0, key);
		rq_ledger_chore(queue->entry, RQ_ALWAYS);
	}
}

/* The id of the job that this one has to wait for, or 0. */
int64
rq_order_blocker(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	RqOrder order = {queue};
	RqJob copy = *job;
	int64 blocker = 0;

	if (key != NULL &&
		look_around(&order, &copy, key, &blocker) == RQ_TURN_NOW)
		blocker = leased_job(&order, key);
	rq_order_close(&order);
	return blocker != job->form->id ? blocker : 0;
}
