/*
 * enqueue.c
 *		Adding jobs.
 *
 * New rows wait in the producer's buffer, but a job with a unique key is written
 * at once, while the key is locked.  unique.c finds who holds the key, and this
 * file does what if_exists says about that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "handler/carry.h"
#include "handler/run.h"
#include "queue/enqueue.h"
#include "queue/hand_over.h"
#include "queue/leave.h"
#include "queue/order.h"
#include "queue/predecessors.h"
#include "queue/stats.h"
#include "queue/supersede.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "queue/wait_graph.h"
#include "store/ids.h"
#include "store/requests.h"

/* How many more jobs max_backlog allows; negative if it is exceeded. */
static int64
backlog_headroom(const RqQueue *queue)
{
	int64 counts[RQ_STATES];
	int64 headroom = queue->max_backlog;

	Assert(queue->max_backlog > 0);

	rq_stats_counts(queue, counts);
	for (int state = 0; state < RQ_STATES; state++)
		if (!RQ_IS_DEAD(state))
			headroom -= counts[state];
	return headroom;
}

/* How many more jobs a queue that has a max_backlog will take. */
int64
rq_enqueue_capacity(const RqQueue *queue)
{
	int64 headroom = backlog_headroom(queue);

	return Max(headroom, 0);
}

/* Refuse if so many more jobs would take the queue past max_backlog. */
void
rq_enqueue_check_backlog(const RqQueue *queue, int adding)
{
	int64 headroom;

	if (queue->max_backlog == 0)
		return;

	/* The counts leave out the jobs that this process has claimed together. */
	headroom = backlog_headroom(queue);
	if (adding + rq_run_hidden_count(queue->id) > headroom)
		rq_run_peek(queue->id, NULL);
	if (adding > headroom)
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("queue \"%s\" is at its max_backlog of " INT64_FORMAT
				   " unfinished jobs",
				   queue->name, queue->max_backlog),
			errhint(
				"Try again later, or raise max_backlog with alter_queue."));
}

static bool
replaces(const RqProducer *producer)
{
	return producer->if_exists == RQ_IF_EXISTS_REPLACE ||
		   producer->if_exists == RQ_IF_EXISTS_COALESCE;
}

static RqJob *
build(const RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec,
	  int64 id)
{
	RqJobSpec fresh = *spec;

	fresh.form =
		(RqJobForm){.id = id,
					.run_at = producer->keeps_run_at
								  ? spec->form.run_at
								  : Max(spec->form.run_at, producer->now),
					.enqueued_at = producer->now,
					.queue_id = queue->id,
					.max_attempts = spec->form.max_attempts,
					.priority = spec->form.priority};

	/* A handler goes by this to tell which tick it is for, also in a replay. */
	if (spec->form.flags & RQ_JOB_FOR_TICK)
	{
		fresh.form.enqueued_at = spec->form.enqueued_at;
		fresh.form.flags |= RQ_JOB_FOR_TICK;
	}
	fresh.texts[RQ_LAST_ERROR] = NULL;
	if (queue->carry_settings == NIL)
		fresh.settings = NULL;
	else if (spec->captures_settings)
		fresh.settings = rq_carry_capture(queue);
	fresh.checkpoint = NULL;
	fresh.signal_name = NULL;
	fresh.signal = (RqSignal){0};
	fresh.enqueued_by = producer->enqueued_by;
	if (spec->after.ids != NULL)
		fresh.form.flags |= RQ_JOB_AWAITS_JOBS | RQ_JOB_HAS_EDGES;
	if (replaces(producer) && spec->texts[RQ_UNIQUE_KEY] != NULL)
	{
		fresh.form.flags |= RQ_JOB_FOLLOWER;
		if (spec->texts[RQ_ORDERING_KEY] != NULL &&
			rq_acl_allows(&queue->acl, GetUserId(), RQ_MAY_MANAGE))
			fresh.form.flags |= RQ_JOB_BY_MANAGER;
	}
	return rq_job_build(&fresh);
}

static RqJob *
add(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec)
{
	RqJob *job;

	if (!producer->ignore_backlog)
	{
		rq_enqueue_check_backlog(queue, 1);
		if (spec->texts[RQ_TENANT] != NULL)
			rq_tenant_check_backlog(queue, spec->texts[RQ_TENANT], 1);
	}
	if (producer->njobs == RQ_ENQUEUE_BUFFER)
		rq_producer_flush(producer);

	job = build(producer, queue, spec, rq_job_next_id());
	rq_stage_waiting(queue, job, producer->now);
	rq_count(queue, RQ_TOTAL_ENQUEUED, 1);
	return producer->added = producer->jobs[producer->njobs++] = job;
}

/* Would new contents under the old job's id overtake a job of their key? */
static bool
would_overtake(RqProducer *producer, const RqQueue *queue, const RqJob *old,
			   const RqJobSpec *spec)
{
	const text *key = spec->texts[RQ_ORDERING_KEY];

	if (key == NULL)
		return false;

	/* This process may have claimed a later job of another key. */
	if (!rq_keys_equal(key, rq_job_text(old, RQ_ORDERING_KEY)))
		rq_run_peek(queue->id, NULL);
	rq_producer_flush(producer);
	return rq_order_has_later(queue, key, old->form->id);
}

/*
 * Put new contents in place of a taken job, keeping any pause.  They keep its id
 * too, unless they need a new one to go to the end of their ordering key, to be
 * newer than the dead jobs of their unique key, or to be rid of its outcomes.
 */
static RqJob *
replace(RqProducer *producer, const RqQueue *queue, RqJob *old,
		const RqJobSpec *spec)
{
	const RqJobForm *was = old->form;
	bool moves = (was->flags & (RQ_JOB_REDRIVEN | RQ_JOB_HAS_EDGES)) ||
				 would_overtake(producer, queue, old, spec);
	RqJob *job;

	rq_wait_refuse_self(was->id, &spec->after);

	/* The old job has made room in its own tenant's backlog, but in no other. */
	if (!producer->ignore_backlog &&
		rq_job_tenant(old) != rq_tenant_named(spec->texts[RQ_TENANT]))
		rq_tenant_check_backlog(queue, spec->texts[RQ_TENANT], 1);
	if (!moves)
		rq_hand_over_in_place(old);
	job = build(producer, queue, spec, moves ? rq_job_next_id() : was->id);
	if (producer->if_exists == RQ_IF_EXISTS_COALESCE)
		job->form->run_at = Min(job->form->run_at, was->run_at);
	if (!(job->form->flags & RQ_JOB_FOR_TICK) ||
		producer->if_exists == RQ_IF_EXISTS_COALESCE)
	{
		job->form->enqueued_at = was->enqueued_at;
		job->form->flags &= ~RQ_JOB_FOR_TICK;
		job->form->flags |= was->flags & RQ_JOB_FOR_TICK;
	}

	/* A hot key must not go to the back of the lane each time. */
	if (was->state == RQ_PAUSED ||
		(moves && rq_requests_include(old, RQ_REQUEST_PAUSE)))
		rq_put(queue, job, RQ_PAUSED, was->claim_at);
	else if (job->form->run_at == was->run_at && RQ_IS_CLAIMABLE(was->state))
		rq_put_waiting(queue, job, Min(was->claim_at, producer->now));
	else
		rq_put_waiting(queue, job, producer->now);

	if (moves)
	{
		rq_count(queue, RQ_TOTAL_ENQUEUED, 1);
		rq_supersede(queue, old, job->form->id);
	}
	else
		rq_order_removed(queue, old);
	return job;
}

/* For keep and error: the id of the job that makes a new one needless, or 0. */
static int64
find_stand_in(const RqProducer *producer, const RqQueue *queue,
			  RqUniqueKey unique, const RqKeyHolders *holders)
{
	int64 id = holders->stand_in;

	/* A job's earlier steps, done under the same key, do not hold up its next. */
	if (id == 0 && !holders->own)
		id = rq_unique_done_since(queue, unique, RQ_ALWAYS);
	if (id != 0 && producer->if_exists == RQ_IF_EXISTS_ERROR)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("unique_key \"%s\" is taken in queue \"%s\"",
					   text_to_cstring(unique.key), queue->name),
				errdetail("Job " INT64_FORMAT " holds it.", id),
				errhint("Use if_exists => 'keep', 'replace' or 'coalesce'."));
	return id;
}

/* A job with a unique key has been written.  See to the key's older jobs. */
static void
queue_behind(const RqProducer *producer, const RqQueue *queue, RqJob *job,
			 const RqJob *running)
{
	text *key = rq_job_text(job, RQ_ORDERING_KEY);

	/* Otherwise a consumer that is waiting for jobs would have to park it. */
	if (queue->handler == NULL && running != NULL &&
		running->form->state == RQ_LEASED &&
		RQ_IS_CLAIMABLE(job->form->state) && rq_take(queue, job))
		rq_unique_set_aside(queue, job);

	if (replaces(producer) && key != NULL && !rq_supersede_heads(queue, key))
		rq_park_review_later(queue, RQ_PARK_ORDERING_KEY, key);
}

/*
 * Returns 0 if a claim has just taken the holder, and this must be tried again.
 * *written is set unless another job stands in.
 */
static int64
add_unique(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec,
		   RqUniqueKey unique, const RqKeyHolders *holders, RqJob **written)
{
	RqJob *waiting = holders->waiting;
	RqJob *running = holders->running;
	int64 stand_in = replaces(producer)
						 ? 0
						 : find_stand_in(producer, queue, unique, holders);
	RqJob *job;

	if (stand_in != 0)
		return stand_in;

	/* Only the newest job of a key is sure not to be superseded. */
	if (waiting != NULL &&
		(running == NULL || running->form->id < waiting->form->id))
	{
		Assert(replaces(producer));
		if (!rq_take(queue, waiting))
			return 0;
		job = replace(producer, queue, waiting, spec);
	}
	else
	{
		job = add(producer, queue, spec);
		rq_producer_flush(producer);
	}
	queue_behind(producer, queue, job, running);
	*written = job;
	return job->form->id;
}

/*
 * Give a job that has just been written its predecessors.  If it has a unique key, it
 * may have taken over another job's waiters already.
 */
static void
add_predecessors(RqProducer *producer, const RqJob *job, const RqAfter *after)
{
	RqWaiting waiting;

	rq_producer_flush(producer);
	rq_wait_refuse_self(job->form->id, after);
	waiting = rq_predecessors_add(job, after);
	if (rq_job_text(job, RQ_UNIQUE_KEY) != NULL)
		rq_wait_refuse_cycle(job);
	rq_leave_or_wake(waiting);
	if (job == producer->added)
		producer->added = rq_job_find(waiting.job_id);
}

/*
 * Add a job, and return its id or that of the job that stands in for it.  Of
 * the spec's fixed part only run_at, priority and max_attempts are used.
 */
int64
rq_enqueue(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec)
{
	RqUniqueKey unique = {spec->texts[RQ_TOPIC], spec->texts[RQ_UNIQUE_KEY]};
	RqJob *job = NULL;
	int64 id = 0;

	if (!queue->active)
		rq_ids_check_not_replicated(queue->name);

	producer->added = NULL;
	if (unique.key == NULL)
	{
		job = add(producer, queue, spec);
		id = job->form->id;
	}

	while (id == 0)
	{
		RqKeyHolders holders;
		TransactionId other =
			rq_unique_try_lock(queue, unique, replaces(producer), &holders);

		if (TransactionIdIsValid(other))
			rq_producer_wait_for(producer, other);
		else
		{
			id = add_unique(producer, queue, spec, unique, &holders, &job);
			rq_unique_unlock(queue, unique);
		}
	}

	/* This may wait for other transactions, so not while the key is locked. */
	if (job != NULL && spec->after.ids != NULL)
		add_predecessors(producer, job, &spec->after);
	return id;
}
