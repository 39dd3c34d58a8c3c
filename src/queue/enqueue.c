/*
 * enqueue.c
 *		Adding jobs.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "queue/enqueue.h"
#include "queue/order.h"
#include "queue/settle.h"
#include "queue/stats.h"
#include "queue/transition.h"
#include "queue/unique.h"
#include "store/history.h"
#include "store/requests.h"

/* A producer of many jobs frees its memory each time it has used this much. */
#define STEP_BYTES (1024 * 1024)

void
rq_producer_begin(RqProducer *producer)
{
	producer->if_exists = RQ_IF_EXISTS_KEEP;
	producer->ignore_backlog = false;
	producer->now = rq_now();
	producer->njobs = 0;
	producer->context = NULL;
}

static void
flush(RqProducer *producer)
{
	if (producer->njobs > 0)
		rq_jobs_insert(producer->jobs, producer->njobs);
	producer->njobs = 0;
}

/*
 * Call this before each of many jobs.  It switches to a memory context whose
 * contents last until the next call, so that memory stays bounded.
 */
void
rq_producer_step(RqProducer *producer)
{
	if (producer->context == NULL)
	{
		producer->context =
			AllocSetContextCreate(CurrentMemoryContext, "retry_queue producer",
								  ALLOCSET_DEFAULT_SIZES);
		producer->caller = MemoryContextSwitchTo(producer->context);
	}
	else if (MemoryContextMemAllocated(producer->context, false) > STEP_BYTES)
	{
		flush(producer);
		MemoryContextReset(producer->context);
	}
}

void
rq_producer_end(RqProducer *producer)
{
	flush(producer);
	if (producer->context != NULL)
	{
		MemoryContextSwitchTo(producer->caller);
		MemoryContextDelete(producer->context);
	}
}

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

static RqJob *
build(const RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec,
	  int64 id)
{
	RqJobSpec fresh = *spec;

	fresh.form = (RqJobForm){.id = id,
							 .run_at = Max(spec->form.run_at, producer->now),
							 .enqueued_at = producer->now,
							 .queue_id = queue->id,
							 .max_attempts = spec->form.max_attempts,
							 .priority = spec->form.priority};
	fresh.texts[RQ_LAST_ERROR] = NULL;
	return rq_job_build(&fresh);
}

static RqJob *
add(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec)
{
	RqJob *job;

	if (!producer->ignore_backlog)
		rq_enqueue_check_backlog(queue, 1);
	if (producer->njobs == RQ_ENQUEUE_BUFFER)
		flush(producer);

	job = build(producer, queue, spec, rq_job_next_id());
	rq_stage_waiting(queue, job, producer->now);
	rq_count(queue, RQ_TOTAL_ENQUEUED, 1);
	return producer->added = producer->jobs[producer->njobs++] = job;
}

/* Give a taken job new contents.  It keeps its id, and any pause. */
static void
replace(const RqProducer *producer, const RqQueue *queue, RqJob *old,
		const RqJobSpec *spec)
{
	const RqJobForm *was = old->form;
	RqJob *job;

	rq_job_delete_body(old);
	job = build(producer, queue, spec, was->id);
	job->form->enqueued_at = was->enqueued_at;
	job->form->flags |= was->flags & (RQ_JOB_FOLLOWER | RQ_JOB_REDRIVEN);
	if (producer->if_exists == RQ_IF_EXISTS_COALESCE)
		job->form->run_at = Min(job->form->run_at, was->run_at);

	/* A hot key must not go to the back of the lane each time. */
	if (was->state == RQ_PAUSED)
		rq_put(queue, job, RQ_PAUSED, was->claim_at);
	else if (job->form->run_at == was->run_at && RQ_IS_CLAIMABLE(was->state))
		rq_put_waiting(queue, job, Min(was->claim_at, producer->now));
	else
		rq_put_waiting(queue, job, producer->now);
	rq_order_removed(queue, old);
}

static int64
keep(const RqProducer *producer, const RqQueue *queue, const text *key,
	 const RqJob *holder)
{
	int64 id = holder ? holder->form->id : 0;

	if (id == 0 && queue->unique_for > 0)
		id = rq_history_unique_job(queue->id, key,
								   producer->now - queue->unique_for);
	if (id != 0 && producer->if_exists == RQ_IF_EXISTS_ERROR)
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("unique_key \"%s\" is taken in queue \"%s\"",
					   text_to_cstring(key), queue->name),
				errdetail("Job " INT64_FORMAT " holds it.", id),
				errhint("Use if_exists => 'keep', 'replace' or 'coalesce'."));
	return id;
}

/* Returns 0 if a job was snatched away, and this must be tried again. */
static int64
add_unique(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec,
		   RqKeyHolders holders)
{
	RqJob *running = holders.running;
	RqJob *job;

	/* A job that is about to be cancelled cannot stand in for a new one. */
	if (holders.waiting != NULL &&
		rq_requests_include(holders.waiting, RQ_REQUEST_CANCEL))
	{
		if (rq_take(queue, holders.waiting, RQ_HOLD_REMOVE) &&
			!rq_settle_requests(queue, holders.waiting,
								rq_requests_of_jobs(&holders.waiting, 1)))
			rq_put_back(queue, holders.waiting);
		return 0;
	}
	if (running != NULL && rq_requests_include(running, RQ_REQUEST_CANCEL))
		running = NULL;

	if (producer->if_exists <= RQ_IF_EXISTS_ERROR)
	{
		int64 id = keep(producer, queue, spec->texts[RQ_UNIQUE_KEY],
						holders.waiting ? holders.waiting : running);

		if (id != 0)
			return id;
	}
	else if (holders.waiting != NULL &&
			 (holders.running == NULL ||
			  holders.running->form->id < holders.waiting->form->id))
	{
		/* Only the newest job of a key is sure not to be superseded. */
		if (!rq_take(queue, holders.waiting, RQ_HOLD_REMOVE))
			return 0;
		replace(producer, queue, holders.waiting, spec);
		return holders.waiting->form->id;
	}

	job = add(producer, queue, spec);
	if (holders.running != NULL)
		job->form->flags |= RQ_JOB_FOLLOWER;
	flush(producer);
	return job->form->id;
}

/*
 * Add a job, and return its id or that of the job that stands in for it.  Of
 * the spec's fixed part only run_at, priority and max_attempts are used.
 */
int64
rq_enqueue(RqProducer *producer, const RqQueue *queue, const RqJobSpec *spec)
{
	const text *key = spec->texts[RQ_UNIQUE_KEY];
	int64 id = 0;

	producer->added = NULL;
	if (key == NULL)
		return add(producer, queue, spec)->form->id;

	while (id == 0)
	{
		id = add_unique(producer, queue, spec, rq_unique_lock(queue, key));
		rq_unique_unlock(queue, key);
	}
	return id;
}
