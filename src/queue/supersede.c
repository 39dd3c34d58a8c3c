/*
 * supersede.c
 *		Removing a job whose work a newer one has taken over.
 *
 * A job that replace or coalesce made is a "follower": it is to run in place of
 * any older job of its unique key.  If the older job is running, and then fails
 * or snoozes, the follower supersedes it when the follower is claimed.
 *
 * That would never happen to a follower that is parked behind the older job, so
 * such a job is superseded as soon as it stops running.  The follower may be
 * committing at just that moment.  As in park.c, each side writes its own row
 * and then looks for the other's: the producer at the head of the follower's
 * ordering key, and the settler among the jobs of the unique key.  Whoever finds
 * a row that has not committed leaves the key to a review.
 *
 * A dead job is removed only if it holds back its follower's ordering key, and
 * the follower's producer has the right "manage", which it takes to destroy a
 * dead letter.  Otherwise it stays dead, lets go of the key, and is marked.  A
 * bulk redrive passes over it, since it would undo the newer job's work.
 */
#include "postgres.h"

#include "queue/hand_over.h"
#include "queue/leave.h"
#include "queue/order.h"
#include "queue/supersede.h"
#include "queue/transition.h"
#include "queue/unique_wait.h"
#include "store/find.h"
#include "store/requests.h"

/* The event's message, before the id of the job that takes over. */
#define REPLACED_BY "replaced by job "

typedef enum Replaced
{
	NOT_REPLACED,
	SUPERSEDED,
	TOO_EARLY /* another transaction is at work on the job or its follower */
} Replaced;

static void
log_superseded(const RqQueue *queue, const RqJob *job, int64 by)
{
	rq_log(queue, job, "superseded",
		   by != 0 ? psprintf(REPLACED_BY INT64_FORMAT, by)
				   : "replaced by a newer job");
}

/* The job that has superseded this one, or 0 if none has or that is forgotten. */
int64
rq_superseded_by(int64 job_id)
{
	char *message = rq_events_last_message(job_id, "superseded");

	if (message == NULL ||
		strncmp(message, REPLACED_BY, strlen(REPLACED_BY)) != 0)
		return 0;
	return strtoi64(message + strlen(REPLACED_BY), NULL, 10);
}

/* Cancel a taken job in favour of the job with this id, which is 0 if unknown. */
void
rq_supersede(const RqQueue *queue, RqJob *job, int64 by)
{
	log_superseded(queue, job, by);
	rq_hand_over(job, by);
	rq_leave(queue, &job, 1, RQ_CANCELLED, NULL);
}

static void
keep_as_dead_letter(const RqQueue *queue, RqJob *job, int64 by)
{
	bool held_key = job->form->state == RQ_DEAD_BLOCKING;

	log_superseded(queue, job, by);
	rq_hand_over(job, by);
	job->form->flags |= RQ_JOB_SUPERSEDED;
	rq_put(queue, job, RQ_DEAD, job->form->claim_at);

	/* It does not leave, so nothing else would notice a signal yet to commit. */
	if (rq_job_text(job, RQ_KEY) != NULL)
		rq_wake_review_later((RqWaiting){job->form->id, queue->id});
	if (held_key)
		rq_order_removed(queue, job);
}

/* Is it this job that has kept the follower from being claimed? */
static bool
waits_for(const RqJob *follower, const RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);

	if (key != NULL &&
		rq_keys_equal(key, rq_job_text(follower, RQ_ORDERING_KEY)))
		return rq_state_has(job->form->state, RQ_HOLDS_ORDERING_KEY);
	return !RQ_IS_DEAD(job->form->state) &&
		   rq_is_parked_for(follower, RQ_PARK_UNIQUE_KEY) &&
		   follower->form->run_at <= rq_now();
}

static Replaced
supersede_if_replaced(const RqQueue *queue, RqJob *job, bool has_just_died)
{
	Replaced replaced = NOT_REPLACED;
	ListCell *cell;

	foreach (cell, rq_jobs_holding(queue->id, rq_job_unique_key(job)))
	{
		RqJob *follower = lfirst(cell);

		if (!(follower->form->flags & RQ_JOB_FOLLOWER) ||
			follower->form->id <= job->form->id ||
			!(has_just_died || waits_for(follower, job)) ||
			rq_requests_include(follower, RQ_REQUEST_CANCEL))
			continue;

		if (follower->tuple_status != RQ_TUPLE_LIVE || !rq_take(queue, job))
		{
			replaced = TOO_EARLY;
			continue;
		}

		if (RQ_IS_DEAD(job->form->state) &&
			!((follower->form->flags & RQ_JOB_BY_MANAGER) &&
			  waits_for(follower, job)))
			keep_as_dead_letter(queue, job, follower->form->id);
		else
			rq_supersede(queue, job, follower->form->id);
		return SUPERSEDED;
	}
	return replaced;
}

/* This transaction has just put a job that ran, and is not done, in the table. */
void
rq_supersede_after_run(const RqQueue *queue, RqJob *job)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);

	Assert(job->mine && !job->taken);

	/* With no ordering key between them, the follower's claim will see to it. */
	if (supersede_if_replaced(queue, job, RQ_IS_DEAD(job->form->state)) ==
			TOO_EARLY &&
		key != NULL)
		rq_park_review_later(queue, RQ_PARK_ORDERING_KEY, key);
}

/*
 * Supersede an ordering key's head for as long as it has a follower.  Returns
 * false if another transaction is in the way, and this must be done again.
 */
bool
rq_supersede_heads(const RqQueue *queue, const text *ordering_key)
{
	Replaced replaced = SUPERSEDED;

	while (replaced == SUPERSEDED)
	{
		RqJob *head = rq_order_head(queue, ordering_key);

		/* Whoever settles a running job will look for its follower then. */
		if (head == NULL || (rq_unique_is_running(head) &&
							 head->tuple_status != RQ_TUPLE_DELETING))
			return true;
		replaced = supersede_if_replaced(queue, head, false);
	}
	return replaced != TOO_EARLY;
}
