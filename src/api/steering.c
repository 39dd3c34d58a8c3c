/*
 * steering.c
 *		Steering single jobs.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/rows.h"
#include "handler/run.h"
#include "queue/stats.h"
#include "queue/steer.h"
#include "queue/transition.h"
#include "queue/wait_graph.h"
#include "shared/steady_clock.h"
#include "store/edges.h"
#include "store/history.h"

#define MAY_CANCEL (RQ_MAY_ENQUEUE | RQ_MAY_MANAGE)
#define IDLE_POLL_MS 5

typedef enum Found
{
	UNFINISHED,
	FINISHED,
	NOT_FOUND
} Found;

/*
 * Apply a function to a job until the job holds still.  Whatever privileges the
 * call needs otherwise, a dead job needs "manage".
 */
static Found
steer(int64 id, int privileges, RqSteer function, RqSteering *steering)
{
	RqJob *job;
	RqPack pack;

	while ((job = rq_job_find(id)) != NULL)
	{
		bool dead = RQ_IS_DEAD(job->form->state);
		RqQueue *queue;

		if (dead && steering->spare_dead)
			return NOT_FOUND;
		queue = rq_access_queue_of_job(job, dead ? RQ_MAY_MANAGE : privileges);
		if (queue == NULL)
			return NOT_FOUND;
		if (function(queue, job, steering))
			return UNFINISHED;
	}

	rq_run_peek_job(id);
	return rq_history_find(id, &pack) &&
				   rq_access_queue_of_job(pack.jobs[0], privileges)
			   ? FINISHED
			   : NOT_FOUND;
}

/* The job is the first argument and the reason the last. */
static Found
steer_one(FunctionCallInfo fcinfo, int privileges, RqSteer function,
		  RqSteering *steering)
{
	rq_access_begin_writing(fcinfo);
	steering->reason = rq_arg_string(fcinfo, PG_NARGS() - 1);
	return steer(rq_arg_job_id(fcinfo, 0), privileges, function, steering);
}

static Datum
steer_unfinished(FunctionCallInfo fcinfo, RqSteer function,
				 RqSteering steering)
{
	Found found = steer_one(fcinfo, RQ_MAY_MANAGE, function, &steering);

	if (found == NOT_FOUND)
		rq_no_such_job(PG_GETARG_INT64(0));
	if (found == FINISHED)
		rq_steer_refuse(PG_GETARG_INT64(0), "finished",
						"To run it again, use replay_job.");
	PG_RETURN_VOID();
}

static const char *
cancel_outcome(Found found, const RqSteering *steering)
{
	if (found == UNFINISHED)
		return steering->took_effect ? "cancelled" : "running";
	return found == FINISHED ? "finished" : "not_found";
}

/* Cancel a job.  If "next" is given, add the ids of the jobs that it waited for. */
static Found
cancel_one(int64 id, RqSteering *steering, StringInfo next)
{
	RqScan scan;

	if (next != NULL)
	{
		rq_edges_scan_of(&scan, id);
		while (rq_scan_next(&scan))
		{
			RqEdge edge = rq_edge_at(&scan);

			appendBinaryStringInfo(next, (char *) &edge.after_id,
								   sizeof(int64));
		}
		rq_scan_close(&scan);
	}
	return steer(id, MAY_CANCEL, rq_steer_cancel, steering);
}

/*
 * Cancel a job, and all that it waits for and nothing else does.  A job that is spared
 * for the sake of one waiter comes up again if that one is cancelled too.
 */
static Found
cancel(int64 id, RqSteering *steering, bool cascade)
{
	RqSteering others = {.reason = steering->reason};
	MemoryContext scratch;
	MemoryContext old;
	StringInfoData next;
	Found found;

	if (!cascade)
		return cancel_one(id, steering, NULL);

	initStringInfo(&next);
	found = cancel_one(id, steering, &next);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "retry_queue job",
									ALLOCSET_DEFAULT_SIZES);
	old = MemoryContextSwitchTo(scratch);
	for (; found == UNFINISHED && next.cursor < next.len;
		 next.cursor += sizeof(int64))
	{
		RqJob *job;

		memcpy(&id, next.data + next.cursor, sizeof(int64));
		if ((job = rq_job_find(id)) == NULL)
			rq_run_peek_job(id);
		else if (!rq_wait_is_needed(job))
			cancel_one(id, &others, &next);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(old);
	MemoryContextDelete(scratch);
	return found;
}

RQ_SQL_FUNCTION(cancel)
{
	RqSteering steering = {.reason = rq_arg_string(fcinfo, 1)};
	Found found;

	rq_access_begin_writing(fcinfo);
	found = cancel(rq_arg_job_id(fcinfo, 0), &steering,
				   rq_arg_bool(fcinfo, 2, false));
	return CStringGetTextDatum(cancel_outcome(found, &steering));
}

RQ_SQL_FUNCTION(cancel_by_key)
{
	RqSteering steering = {.reason = rq_arg_string(fcinfo, 2),
						   .spare_dead = true};
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue job", ALLOCSET_DEFAULT_SIZES);
	RqQueue *queue;
	int64 *ids;
	int count;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), MAY_CANCEL);
	rq_arg_require(fcinfo, 1);
	rq_run_peek(queue->id, NULL);
	count = rq_job_ids_with_key(queue->id, rq_arg_key(fcinfo, 1), &ids, NULL);

	rq_result_set_begin(fcinfo);
	for (int i = 0; i < count; i++)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);
		Found found = cancel(ids[i], &steering, rq_arg_bool(fcinfo, 3, false));
		RqResultRow row = {0};

		/* A job that has died or gone since the look-up is left out. */
		if (found != NOT_FOUND)
		{
			rq_add_bigint(&row, ids[i]);
			rq_add_string(&row, cancel_outcome(found, &steering));
			rq_result_set_add(fcinfo, &row);
		}
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(abort_job)
{
	RqSteering steering = {0};
	Found found = steer_one(fcinfo, RQ_MAY_MANAGE, rq_steer_abort, &steering);

	if (found == NOT_FOUND)
		rq_no_such_job(PG_GETARG_INT64(0));
	PG_RETURN_BOOL(found == UNFINISHED && steering.took_effect);
}

RQ_SQL_FUNCTION(pause_job)
{
	return steer_unfinished(fcinfo, rq_steer_pause, (RqSteering){0});
}

RQ_SQL_FUNCTION(resume_job)
{
	return steer_unfinished(fcinfo, rq_steer_resume, (RqSteering){0});
}

RQ_SQL_FUNCTION(reschedule)
{
	if (PG_ARGISNULL(1) && PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("run_at and priority must not both be NULL"),
				errhint("Pass a value for either or both."));
	return steer_unfinished(
		fcinfo, rq_steer_reschedule,
		(RqSteering){.run_at = rq_arg_time(fcinfo, 1, RQ_NEVER),
					 .priority =
						 rq_arg_int(fcinfo, 2, -1, 0, RQ_PRIORITIES - 1)});
}

RQ_SQL_FUNCTION(redrive_job)
{
	return steer_unfinished(
		fcinfo, rq_steer_redrive,
		(RqSteering){.payload = rq_arg_payload(fcinfo, 1)});
}

RQ_SQL_FUNCTION(wait_idle)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue wait", ALLOCSET_DEFAULT_SIZES);
	int64 deadline;
	RqQueue *queue;
	bool idle;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_MANAGE);
	deadline = rq_steady_clock() + rq_arg_duration(fcinfo, 1, RQ_MINUTE, 0);

	for (;;)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);

		idle = rq_stats_is_idle(queue);
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
		if (idle || rq_steady_clock() >= deadline)
			break;

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  IDLE_POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextDelete(scratch);
	PG_RETURN_BOOL(idle);
}
