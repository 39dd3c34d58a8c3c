/*
 * bulk.c
 *		What operators do to many jobs at once.
 *
 * A job that someone else holds, or has changed since it was chosen, is left out.
 * Jobs that are put back in the table go a chunk at a time, in the order of their
 * ids, so that each index takes them as a run (see btree_bulk.c).
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "queue/bulk.h"
#include "queue/dead.h"
#include "queue/enqueue.h"
#include "queue/settle.h"
#include "queue/supersede.h"
#include "queue/transition.h"
#include "store/chosen.h"

/* The start of the chosen job that has so many before it. */
static TimestampTz
spread_start(const RqBulk *bulk, const RqChosen *chosen, TimestampTz first,
			 int64 place)
{
	return first + (int64) ((double) bulk->spread *
							((double) place / (double) chosen->count));
}

static bool
is_not_superseded(const RqJob *job)
{
	return !(job->form->flags & RQ_JOB_SUPERSEDED);
}

/* Returns false if the job is held, or has been superseded instead. */
static bool
redrive_unique(const RqBulk *bulk, RqJob *job, TimestampTz run_at)
{
	int64 rival;

	if (!rq_take(bulk->queue, job))
		return false;
	rival = rq_dead_redrive(bulk->queue, job, NULL, run_at, bulk->reason);
	if (rival != 0)
		rq_supersede(bulk->queue, job, rival);
	return rival == 0;
}

/*
 * The newest go first, so that of several dead jobs with one unique key it is the
 * newest that runs; their starts are still in id order.  Superseding a job looks at
 * others, so the rest of a chunk is taken only after that.
 */
int64
rq_bulk_redrive(RqBulk *bulk)
{
	TimestampTz first = rq_now();
	RqJob *jobs[RQ_CHOSEN_AT_ONCE];
	RqJob *taken[RQ_CHOSEN_AT_ONCE];
	int64 count = 0;
	RqChosen chosen;
	int njobs;

	rq_chosen_begin(&chosen, bulk->queue, &bulk->selection,
					BackwardScanDirection, is_not_superseded);
	while ((njobs = rq_chosen_next_many(&chosen, jobs)) > 0)
	{
		int64 place =
			chosen.count - chosen.visited + njobs - 1; /* of jobs[0] */
		int ntaken = 0;

		for (int i = 0; i < njobs; i++)
			if (rq_job_text(jobs[i], RQ_UNIQUE_KEY) != NULL)
				count += redrive_unique(
					bulk, jobs[i],
					spread_start(bulk, &chosen, first, place - i));

		for (int i = njobs - 1; i >= 0; i--)
			if (rq_job_text(jobs[i], RQ_UNIQUE_KEY) == NULL &&
				rq_take(bulk->queue, jobs[i]))
			{
				jobs[i]->form->run_at =
					spread_start(bulk, &chosen, first, place - i);
				taken[ntaken++] = jobs[i];
			}
		rq_dead_redrive_many(bulk->queue, taken, ntaken, bulk->reason);
		count += ntaken;
	}
	rq_chosen_end(&chosen);
	return count;
}

static bool
is_not_due(const RqJob *job)
{
	return job->form->claim_at > rq_now();
}

/* Bring waiting jobs forward.  None starts later than it would have. */
int64
rq_bulk_retry(RqBulk *bulk)
{
	TimestampTz first = rq_now();
	RqJob *jobs[RQ_CHOSEN_AT_ONCE];
	int64 count = 0;
	RqChosen chosen;
	int njobs;

	rq_chosen_begin(&chosen, bulk->queue, &bulk->selection,
					ForwardScanDirection, is_not_due);
	while ((njobs = rq_chosen_next_many(&chosen, jobs)) > 0)
	{
		int64 place = chosen.visited - njobs; /* of jobs[0] */
		TimestampTz now = rq_now();
		int ntaken = 0;

		for (int i = 0; i < njobs; i++)
		{
			RqJob *job = jobs[i];
			TimestampTz start = spread_start(bulk, &chosen, first, place + i);

			if (!rq_take(bulk->queue, job))
				continue;
			job->form->run_at = Min(job->form->run_at, start);
			rq_stage_waiting(bulk->queue, job, Min(job->form->run_at, now));
			jobs[ntaken++] = job;
		}
		rq_log_actions(bulk->queue, jobs, ntaken, "rescheduled", bulk->reason);
		rq_jobs_insert(jobs, ntaken);
		count += ntaken;
	}
	rq_chosen_end(&chosen);
	return count;
}

/* A replayed job has no unique key: it must run, whatever else holds that. */
int64
rq_bulk_replay(RqBulk *bulk)
{
	RqProducer producer;
	int64 count = 0;
	RqChosen chosen;
	RqJob *job;

	rq_chosen_begin(&chosen, bulk->queue, &bulk->selection,
					ForwardScanDirection, NULL);
	rq_producer_begin(&producer);
	for (; (job = rq_chosen_next(&chosen)) != NULL; count++)
	{
		RqJobSpec spec;

		rq_producer_step(&producer);
		rq_job_unpack(job, &spec);
		spec.form.run_at = RQ_ALWAYS;
		spec.expires_at = RQ_NEVER;
		spec.texts[RQ_UNIQUE_KEY] = NULL;
		if (bulk->payload != NULL)
			spec.payload = bulk->payload;
		bulk->last_id = rq_enqueue(&producer, bulk->target, &spec);
	}
	rq_producer_end(&producer);
	rq_chosen_end(&chosen);
	return count;
}

static bool
is_purged(const RqPack *pack, int number, void *selection)
{
	RqListed listed = rq_listed_finished(pack, number);

	return rq_selection_includes(selection, &listed);
}

/* History is removed by time, so for given ids go to the time of each. */
static int64
purge_finished(RqBulk *bulk)
{
	RqSelection *selection = &bulk->selection;
	MemoryContext scratch;
	int64 count = 0;

	if (selection->ids == NULL)
		return rq_history_remove(bulk->queue->id, selection->since,
								 selection->until, selection->max_jobs,
								 is_purged, selection);

	scratch = AllocSetContextCreate(CurrentMemoryContext, "retry_queue job",
									ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < selection->nids; i++)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		RqPack pack;

		if (rq_history_find(selection->ids[i], &pack) &&
			is_purged(&pack, 0, selection))
			count += rq_history_remove(bulk->queue->id, pack.finished_at,
									   pack.finished_at, PG_INT64_MAX,
									   is_purged, selection);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return count;
}

int64
rq_bulk_purge(RqBulk *bulk)
{
	RqJob *jobs[RQ_CHOSEN_AT_ONCE];
	int64 count = 0;
	RqChosen chosen;
	int njobs;

	if (bulk->selection.statuses & RQ_ANY_OUTCOME)
		return purge_finished(bulk);

	rq_chosen_begin(&chosen, bulk->queue, &bulk->selection,
					ForwardScanDirection, NULL);
	while ((njobs = rq_chosen_next_many(&chosen, jobs)) > 0)
		for (int i = 0; i < njobs; i++)
			if (rq_take(bulk->queue, jobs[i]))
			{
				rq_settle_discard(bulk->queue, jobs[i]);
				count++;
			}
	rq_chosen_end(&chosen);
	return count;
}

/* Returns false if the job is gone, or is no longer in a selected state. */
static bool
steer_one(const RqBulk *bulk, int64 id)
{
	RqSteering steering = {.reason = bulk->reason};
	RqJob *job;

	while ((job = rq_job_find(id)) != NULL &&
		   (bulk->selection.statuses & RQ_STATUS_BIT(rq_job_status(job))))
		if (bulk->steer(bulk->queue, job, &steering))
			return true;
	return false;
}

/*
 * Do to each of the selection's ids what a call for one job would.  So a job that is
 * held is not left out: it gets a request.
 */
int64
rq_bulk_steer(RqBulk *bulk)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(scratch);
	int64 count = 0;

	for (int i = 0; i < bulk->selection.nids; i++)
	{
		count += steer_one(bulk, bulk->selection.ids[i]);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
	return count;
}
