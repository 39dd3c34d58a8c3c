/*
 * wait_job.c
 *		Sessions that wait for the end of one job.
 *
 * A session makes itself known (shared/job_waiters.c), looks at the job, and sleeps
 * until the commit that ends the job wakes it.  It writes nothing, and holds no lock
 * while it sleeps.
 *
 * If the job's row is deleted already, the transaction that did it may have looked
 * for sessions before ours came.  Only then, and on a standby, where nothing wakes
 * it, does the session look again by itself.
 *
 * A job that leaves no lasting history leaves a reply for the sessions that wait: an
 * outcome for itself, which a review removes once they have gone.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "handler/run.h"
#include "handler/subxact.h"
#include "queue/predecessors.h"
#include "queue/wait_job.h"
#include "shared/job_waiters.h"
#include "shared/steady_clock.h"
#include "shared/xact_state.h"
#include "store/listing.h"

#define LONGEST_NAP (100 * RQ_MILLISECOND)

typedef struct Look
{
	int64 job_id;
	bool will_wait;
	bool has_seen_job; /* and so has the right to its reply */

	bool has_ended;
	bool will_be_woken;
	RqReply reply;
} Look;

/* These jobs of one queue have ended.  "results" may be NULL, or hold NULLs. */
void
rq_wait_job_tell(RqJob **jobs, int njobs, RqEnd end, Jsonb **results,
				 bool stays_on_record)
{
	if (!rq_job_waiters_exist())
		return;

	for (int i = 0; i < njobs; i++)
	{
		const RqJobForm *form = jobs[i]->form;

		if (!rq_job_waiters_include(form->id))
			continue;
		rq_xact_at_commit(rq_job_waiters_wake, form->id);
		if (!stays_on_record)
		{
			RqEnded ended =
				rq_ended(jobs[i], end, results ? results[i] : NULL);
			HeapTuple reply = rq_outcome_form(
				&(RqEdge){form->id, form->id, form->queue_id}, &ended);

			rq_outcomes_insert(&reply, 1);
			rq_wake_review_later((RqWaiting){form->id, form->queue_id});
		}
	}
}

static void *
copy_of(void *value)
{
	return value ? PG_DETOAST_DATUM_COPY(PointerGetDatum(value)) : NULL;
}

static void
note_end(Look *look, RqEnded ended)
{
	look->has_ended = true;
	look->reply = (RqReply){rq_end_name(ended.end), copy_of(ended.result),
							copy_of(ended.error)};
}

static void
look_for_reply(Look *look)
{
	RqScan scan;

	rq_scan_open(&scan, RQ_OUTCOME_BY_WAITER);
	if (look->has_seen_job &&
		rq_outcome_seek(&scan, look->job_id, look->job_id))
		note_end(look, rq_outcome_at(&scan));
	else
		rq_no_such_job(look->job_id);
	rq_scan_close(&scan);
}

static void
note_unfinished(Look *look, const RqJob *job)
{
	if (look->will_wait && (job->mine || rq_run_is_calling(look->job_id)))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("job " INT64_FORMAT
				   " cannot end while this transaction waits",
				   look->job_id),
			errdetail("The transaction has enqueued, changed or claimed it."),
			errhint("Commit first. In a handler, use suspend(jobs => ...)."));

	look->will_be_woken =
		job->tuple_status != RQ_TUPLE_DELETING && !RecoveryInProgress();
	look->reply = (RqReply){rq_status_names[rq_job_status(job)], NULL,
							rq_job_text(job, RQ_LAST_ERROR)};
}

static void
look_at_job(void *arg)
{
	Look *look = arg;
	RqAwaited awaited;
	RqScan by_id;

	rq_catalog_enter();
	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	if (!rq_awaited_find(&by_id, look->job_id, &awaited))
		look_for_reply(look);
	else
	{
		rq_awaited_check(awaited.job, RQ_MAY_MANAGE);
		look->has_seen_job = true;
		if (awaited.has_ended)
			note_end(look, awaited.ended);
		else
			note_unfinished(look, awaited.job);
	}
	rq_scan_close(&by_id);
}

static void
look_and_sleep(Look *look, int64 deadline)
{
	for (int64 nap = 0;;)
	{
		int64 now = rq_steady_clock();

		rq_job_waiters_expect();
		look->will_wait = now < deadline;
		rq_subxact_look(look_at_job, look);
		if (look->has_ended || !look->will_wait)
			return;

		nap = rq_backoff_double(nap, RQ_MILLISECOND, LONGEST_NAP);
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(
					  now, Min(deadline,
							   now + (look->will_be_woken ? RQ_DAY : nap))),
				  PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
stop_waiting(int code, Datum arg)
{
	rq_job_waiters_leave();
}

/* How the job ended, or how it stands once the timeout has passed. */
RqReply
rq_wait_job(int64 job_id, int64 timeout)
{
	Look look = {job_id};

	rq_job_waiters_join(job_id);
	PG_ENSURE_ERROR_CLEANUP(stop_waiting, 0);
	{
		look_and_sleep(&look, rq_steady_clock() + timeout);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_waiting, 0);
	rq_job_waiters_leave();
	return look.reply;
}
