/*
 * review.c
 *		Looking again at jobs that may be waiting needlessly.
 *
 * A review finishes what a transaction could not, because another was at work
 * on the same key.  It is always safe, waits for nobody, and writes nothing if
 * the key is in order.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "queue/leave.h"
#include "queue/order.h"
#include "queue/review.h"
#include "queue/supersede.h"
#include "queue/unique_wait.h"
#include "shared/job_waiters.h"
#include "store/edges.h"
#include "store/history.h"
#include "store/signals.h"

/* Returns false if another transaction is in the way. */
static bool
review(const RqQueue *queue, RqParkReason reason, const text *key)
{
	bool settled = false;

	switch (reason)
	{
		case RQ_PARK_ORDERING_KEY:
			settled = rq_supersede_heads(queue, key);
			settled &= rq_order_review(queue, key);
			break;
		case RQ_PARK_UNIQUE_KEY:
			settled = rq_unique_review(queue, key);
			break;
	}
	return settled;
}

/* Signals that a superseded job was sent too late for rq_hand_over follow it now. */
static bool
clear_signals(RqWaiting old)
{
	int64 heir_id = rq_superseded_by(old.job_id);
	bool moved = false;
	bool cleared =
		rq_signals_try_move_late(old.queue_id, old.job_id, heir_id, &moved);

	if (moved)
		rq_wake_review_later((RqWaiting){heir_id, old.queue_id});
	return cleared;
}

/*
 * The same for a job that may wait.  If it has left, or was never committed, remove
 * what was written for it meanwhile.
 */
static bool
review_waiter(RqWaiting waiting)
{
	int64 id = waiting.job_id;
	RqScan scan;
	RqPack pack;
	bool in_table;
	bool superseded;

	rq_scan_open(&scan, RQ_JOB_BY_ID);
	rq_scan_equal(&scan, 1, Int64GetDatum(id));
	in_table = rq_scan_next(&scan);
	superseded = in_table && scan.tuple_status == RQ_TUPLE_LIVE &&
				 RQ_IS_DEAD(rq_job_form(&scan)->state) &&
				 (rq_job_form(&scan)->flags & RQ_JOB_SUPERSEDED);
	rq_scan_close(&scan);
	if (in_table)
		return rq_leave_or_wake_now(waiting) &&
			   (!superseded || clear_signals(waiting));

	return rq_edges_try_delete(id) && clear_signals(waiting) &&
		   !rq_job_waiters_include(id) &&
		   (rq_history_find(id, &pack) ? rq_outcomes_try_delete_reply(id)
									   : rq_outcomes_try_delete(id));
}

/* Make the review that a request asks for.  False if it is still too early. */
bool
rq_review_requested(const RqQueue *queue, const RqRequest *request)
{
	Assert(request->job_id == 0);

	if (request->action == RQ_REQUEST_REVIEW_WAITER)
		return review_waiter(rq_wake_read_review(queue->id, request->key));
	return review(queue,
				  request->action == RQ_REQUEST_REVIEW ? RQ_PARK_ORDERING_KEY
													   : RQ_PARK_UNIQUE_KEY,
				  request->key);
}

/* Review each key that has parked jobs, in case a request for that was lost. */
void
rq_review_parked(const RqQueue *queue)
{
	HASHCTL info = {.keysize = sizeof(uint64),
					.entrysize = sizeof(uint64),
					.hcxt = AllocSetContextCreate(CurrentMemoryContext,
												  "retry_queue parked keys",
												  ALLOCSET_DEFAULT_SIZES)};
	MemoryContext scratch = AllocSetContextCreate(
		info.hcxt, "retry_queue parked key", ALLOCSET_DEFAULT_SIZES);
	HTAB *seen = hash_create("retry_queue parked keys", 256, &info,
							 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MemoryContext old;
	RqScan scan;

	rq_scan_open_visible(&scan, RQ_JOB_BY_LANE, NULL);
	rq_scan_in_lane(&scan, queue->id, RQ_LANE_PARKED);
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		RqJob *job = rq_job_copy(&scan);
		text *key = rq_park_key(job);
		uint64 hash =
			hash_combine64(rq_key_hash(queue->id, key), rq_park_reason(job));
		bool found;

		hash_search(seen, &hash, HASH_ENTER, &found);
		if (!found)
			review(queue, rq_park_reason(job), key);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(info.hcxt);
}
