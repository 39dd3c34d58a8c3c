/*
 * order.c
 *		Running the jobs of an ordering key one at a time, in order.
 *
 * A key's jobs run in the order of their ids, and the first is its "head".
 * Producers insert every job as claimable and wait for nobody.  A claimer that
 * finds a job with a predecessor parks it, once, and whoever removes the head
 * unparks the next; park.c says how the two keep from missing each other.
 *
 * A lower id may commit while a higher one is running.  So whoever runs a job
 * holds its key's lock (shared/key_locks.c), which others only try.  A lease
 * outlasts its transaction, so it is looked for in an index of its own.
 *
 * A claim for each job would cost several times what a quick job does.  So a
 * claim whose jobs run one after another may take a key's next jobs along with
 * its head, under the head's lock, and links them by next_of_key.  Whoever does
 * not finish a job of such a chain must put the rest of it back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "queue/order.h"
#include "queue/transition.h"
#include "shared/key_locks.h"
#include "store/find.h"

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

/* Look for a job of the key with a lower id, and note it in "order". */
static RqTurn
look_below(RqOrder *order, const text *key, int64 id)
{
	RqScan *scan =
		scan_key(&order->jobs, RQ_JOB_BY_ORDERING_KEY, order->queue, key);
	RqTurn turn = RQ_TURN_NOW;

	order->holder = InvalidTransactionId;
	rq_scan_below(scan, id);
	while (turn != RQ_TURN_BEHIND && rq_scan_next(scan))
	{
		if (scan->tuple_status == RQ_TUPLE_INSERTING)
			continue;
		turn = scan->tuple_status == RQ_TUPLE_DELETING ? RQ_TURN_UNSETTLED
													   : RQ_TURN_BEHIND;
		if (scan->tuple_status == RQ_TUPLE_DELETING)
			order->holder = scan->holder;
		order->blocker = rq_job_form(scan)->id;
		order->blocker_runs = scan->tuple_status == RQ_TUPLE_LOCKED;
		order->blocker_lane = rq_job_form(scan)->lane;
		order->blocker_position = rq_job_position(rq_job_form(scan));
	}
	rq_scan_reset(scan);
	return turn;
}

/*
 * Look for a job of the key that comes before this id.  A B-tree scan reads all
 * the matching entries of a page before it returns one.  So if the last look
 * found a blocker of this key, first scan no further than that job.
 */
static RqTurn
look_ahead(RqOrder *order, const text *key, int64 id)
{
	uint64 hash = rq_key_hash(order->queue->id, key);
	RqTurn turn;

	if (hash == order->blocker_hash && order->blocker < id &&
		look_below(order, key, order->blocker + 1) == RQ_TURN_BEHIND)
		return RQ_TURN_BEHIND;

	turn = look_below(order, key, id);
	order->blocker_hash = turn == RQ_TURN_BEHIND ? hash : 0;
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
	return queue->handler == NULL || rq_entry_may_have_leases(queue->entry);
}

/* Does the job have the key of one that has just been claimed? */
bool
rq_order_follows(const RqJob *job, const RqJob *claimed)
{
	text *key = claimed->is_head ? rq_job_text(job, RQ_ORDERING_KEY) : NULL;

	return key != NULL &&
		   rq_key_hash(job->form->queue_id, key) == claimed->ordering_hash;
}

/* Does the key have a job, committed or not, whose id lies between these? */
static bool
has_job_between(RqOrder *order, const text *key, int64 low, int64 high)
{
	RqScan *scan = order->jobs;
	bool found;

	if (high - low < 2)
		return false;
	rq_scan_equal(scan, 1, Int32GetDatum(order->queue->id));
	rq_scan_equal(scan, 2, PointerGetDatum(key));
	rq_scan_between(scan, 3, low + 1, high - 1);
	found = rq_scan_next(scan);
	rq_scan_reset(scan);
	return found;
}

/*
 * The claimed job that this one comes right after in its key, or NULL.
 *
 * The look that found the chain's head to have its turn ignored uncommitted jobs.
 * So this one must have been committed by then, or one of those might be due first.
 */
RqJob *
rq_order_previous(RqOrder *order, RqJob *job, RqJob **claimed, int nclaimed)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	RqJob *last;

	if (key == NULL)
		return NULL;

	job->ordering_hash = rq_key_hash(order->queue->id, key);
	while (nclaimed > 0 &&
		   claimed[nclaimed - 1]->ordering_hash != job->ordering_hash)
		nclaimed--;
	if (nclaimed == 0)
		return NULL;

	last = claimed[nclaimed - 1];
	if (last->form->id > job->form->id ||
		!rq_keys_equal(key, rq_job_text(last, RQ_ORDERING_KEY)) ||
		(!job->mine &&
		 XidInMVCCSnapshot(HeapTupleHeaderGetXmin(job->tuple.t_data),
						   order->jobs->snapshot)) ||
		has_job_between(order, key, last->form->id, job->form->id))
		return NULL;
	return last;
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
	uint64 hash;
	RqTurn turn;

	if (key == NULL)
		return RQ_TURN_NOW;

	turn = look_ahead(order, key, job->form->id);
	if (turn != RQ_TURN_NOW)
		return turn;

	hash = rq_key_hash(queue->id, key);
	locked = rq_key_try_lock(hash);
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

/* The job is not going to run, or is leased and in the table. */
void
rq_order_unlock(RqJob *job)
{
	if (job->is_head)
		rq_key_unlock(job->ordering_hash);
	job->is_head = false;
}

/*
 * The job has run in a session's transaction, which may go on to run any number
 * of jobs.  Keep its key locked only while the transaction has few such locks.
 * Past that, a lower id that commits late may start before the transaction ends.
 */
void
rq_order_unlock_excess(RqJob *job)
{
	if (rq_key_locks_held() > RQ_MAX_ORDERING_LOCKS)
		rq_order_unlock(job);
}

/* Park a job that was behind another, and has since been taken by removal. */
void
rq_order_park(RqOrder *order, RqJob *job)
{
	RqState was = job->form->state;

	rq_park(order->queue, job, RQ_PARK_ORDERING_KEY);
	rq_park_confirm(order->queue, job, was,
					look_ahead(order, rq_park_key(job), job->form->id));

	/* A review will supersede the dead job, if this one is to replace it. */
	if (job->form->state == RQ_PARKED && order->blocker_lane == RQ_LANE_DEAD &&
		(job->form->flags & RQ_JOB_FOLLOWER))
		rq_park_review_later(order->queue, RQ_PARK_ORDERING_KEY,
							 rq_park_key(job));
}

/* The key's first job before this id that is parked or deferred, or NULL. */
static RqJob *
parked_below(const RqQueue *queue, const text *key, int64 id)
{
	RqJob *job = NULL;
	RqScan scan;

	rq_scan_open(&scan, RQ_PARKED_BY_ORDERING_KEY);
	rq_scan_from_floor(&scan, queue->id, key);
	rq_scan_below(&scan, id);
	if (rq_scan_next(&scan))
		job = rq_job_copy(&scan);
	rq_scan_close(&scan);
	return job;
}

/* Has an earlier job of the key been set aside already? */
bool
rq_order_is_backed_up(const RqQueue *queue, const RqJob *job)
{
	return parked_below(queue, rq_job_text(job, RQ_ORDERING_KEY),
						job->form->id) != NULL;
}

/*
 * The key's first job that is parked or deferred, or NULL.  It is most likely
 * the head, so for the reason given at look_ahead, look only that far at first.
 */
static RqJob *
first_parked(const RqQueue *queue, const text *key)
{
	int64 floor = rq_key_floor(RQ_PARKED_BY_ORDERING_KEY, queue->id, key);
	int64 head;
	RqJob *job = NULL;

	if (floor == RQ_NEVER)
		return NULL;
	head = rq_key_floor(RQ_JOB_BY_ORDERING_KEY, queue->id, key);
	if (head > floor && head != RQ_NEVER)
		job = parked_below(queue, key, head + 1);
	return job ? job : parked_below(queue, key, RQ_NEVER);
}

/* As rq_order_review, but "order" is left with any job that is ahead. */
static bool
unpark_head(RqOrder *order, const text *key)
{
	const RqQueue *queue = order->queue;
	RqJob *job = first_parked(queue, key);
	RqTurn turn;

	/* All other parked jobs of the key are behind one that waits for a lease. */
	if (job == NULL || (job->tuple_status == RQ_TUPLE_LIVE &&
						rq_is_parked_for(job, RQ_PARK_UNIQUE_KEY)))
		return true;
	turn = look_ahead(order, key, job->form->id);
	rq_order_close(order);

	if (turn == RQ_TURN_BEHIND)
		return true;
	return turn == RQ_TURN_NOW && rq_unpark(queue, job);
}

/*
 * Make a key's head claimable if it is parked or deferred.  Returns false if
 * another transaction is in the way, and this must be done again.
 */
bool
rq_order_review(const RqQueue *queue, const text *key)
{
	return unpark_head(&(RqOrder){queue}, key);
}

/* A job's row has been deleted, and it no longer holds back its key. */
void
rq_order_removed(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	RqOrder order = {queue};

	/* In a chain, the next job becomes the head, and it is not parked. */
	if (key == NULL || job->next_of_key != NULL)
		return;

	/* Spare the next look a walk over this row, unless it may yet come back. */
	if (job->is_head && !IsSubTransaction())
		rq_key_step_floor(RQ_JOB_BY_ORDERING_KEY, queue->id, key,
						  job->form->id);

	/* If the new head is dead, one of the parked jobs may be its follower. */
	if (!unpark_head(&order, key) ||
		(order.blocker > job->form->id && order.blocker_lane == RQ_LANE_DEAD))
		rq_park_review_later(queue, RQ_PARK_ORDERING_KEY, key);
}

/* The key's first job, apart from others' uncommitted ones; or NULL. */
RqJob *
rq_order_head(const RqQueue *queue, const text *key)
{
	RqJob *head = NULL;
	RqScan scan;

	rq_scan_open(&scan, RQ_JOB_BY_ORDERING_KEY);
	rq_scan_from_floor(&scan, queue->id, key);
	while (head == NULL && rq_scan_next(&scan))
		if (scan.tuple_status != RQ_TUPLE_INSERTING)
			head = rq_job_copy(&scan);
	rq_scan_close(&scan);
	return head;
}

/* Does a job of the key, committed or not, come after this id? */
bool
rq_order_has_later(const RqQueue *queue, const text *key, int64 id)
{
	RqScan scan;
	bool found;

	rq_scan_open(&scan, RQ_JOB_BY_ORDERING_KEY);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	rq_scan_equal(&scan, 2, PointerGetDatum(key));
	rq_scan_where(&scan, 3, BTGreaterStrategyNumber, Int64GetDatum(id));
	found = rq_scan_next(&scan);
	rq_scan_close(&scan);
	return found;
}

/*
 * Settling this job may have unparked the next of its key, at a place that a
 * claim by cursors has passed.  If so, move that lane's cursor back to it.
 * The cursors of tenants' lanes see to that themselves; see dispatch_rotation.c.
 */
void
rq_order_rewind_to_next(const RqQueue *queue, const RqJob *job,
						RqPosition *cursors)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	RqJob *head = key ? rq_order_head(queue, key) : NULL;

	if (head != NULL && head->mine && head->form->id != job->form->id &&
		head->form->lane < RQ_PRIORITIES)
		rq_position_lower(&cursors[head->form->lane],
						  rq_job_position(head->form));
}

/* The id of the job that this one has to wait for, or 0. */
int64
rq_order_blocker(const RqQueue *queue, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);
	RqOrder order = {queue};

	if (key != NULL && look_ahead(&order, key, job->form->id) == RQ_TURN_NOW)
		order.blocker = leased_job(&order, key);
	rq_order_close(&order);
	return order.blocker != job->form->id ? order.blocker : 0;
}
