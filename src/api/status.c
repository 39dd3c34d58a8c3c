/*
 * status.c
 *		The states of single jobs, of workers and of the pool.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "api/access.h"
#include "api/rows.h"
#include "handler/carry.h"
#include "queue/order.h"
#include "queue/unique.h"
#include "shared/crash_record.h"
#include "shared/pool.h"
#include "store/history.h"
#include "store/requests.h"

static const char *
pending_request(RqJob *job)
{
	if (rq_requests_include(job, RQ_REQUEST_CANCEL))
		return "cancel";
	return rq_requests_include(job, RQ_REQUEST_PAUSE) ? "pause" : NULL;
}

RQ_SQL_FUNCTION(job_status)
{
	RqResultRow row = {0};
	RqQueue *queue;
	RqPack pack;
	RqJob *job;

	rq_catalog_enter();
	job = rq_job_find(PG_GETARG_INT64(0));
	if (job == NULL && rq_history_find(PG_GETARG_INT64(0), &pack))
		rq_access_queue_of_job(pack.jobs[0], RQ_MAY_READ);

	if (job != NULL &&
		(queue = rq_access_queue_of_job(job, RQ_MAY_READ)) != NULL)
	{
		int64 blocker = rq_order_blocker(queue, job);

		rq_add_id(&row,
				  blocker != 0 ? blocker : rq_unique_blocker(queue, job));
		rq_add_time(&row, job->form->state == RQ_LEASED ? job->form->claim_at
														: RQ_NEVER);
		rq_add(&row, TransactionIdGetDatum(job->holder),
			   job->tuple_status != RQ_TUPLE_LIVE);
		rq_add_string(&row, pending_request(job));
		rq_add_time(&row, rq_state_has(job->form->state, RQ_MAY_EXPIRE)
							  ? rq_job_expires_at(job)
							  : RQ_NEVER);
		rq_add_string(&row, rq_carry_missing(queue, job));
	}
	return rq_result_datum(fcinfo, &row);
}

static bool
is_worker(const RqSlot *slot)
{
	return rq_slot_is_alive(slot) && !rq_group_is_keeper(slot->group);
}

RQ_SQL_FUNCTION(pool_status)
{
	RqResultRow row = {0};
	RqPoolStatus status = rq_pool_status();
	int workers = 0;
	int busy = 0;

	rq_catalog_enter();
	for (int i = 0; i < rq_pool_size(); i++)
	{
		RqSlot slot = rq_pool_slot(i);

		workers += is_worker(&slot);
		busy += is_worker(&slot) && slot.state == RQ_SLOT_BUSY;
	}
	rq_add(&row, BoolGetDatum(status.launcher_running), true);
	rq_add_int(&row, workers);
	rq_add_int(&row, busy);
	rq_add_time(&row, status.no_slot_since);
	return rq_result_datum(fcinfo, &row);
}

/* A role sees the workers that run as it, and those on a queue that it may read. */
RQ_SQL_FUNCTION(worker_status)
{
	static const char *const states[] = {[RQ_SLOT_STARTING] = "starting",
										 [RQ_SLOT_IDLE] = "idle",
										 [RQ_SLOT_BUSY] = "running"};

	rq_catalog_enter();
	rq_result_set_begin(fcinfo);
	for (int i = 0; i < rq_pool_size(); i++)
	{
		RqSlot slot = rq_pool_slot(i);
		RqResultRow row = {0};
		RqQueue *queue = NULL;

		if (!is_worker(&slot))
			continue;
		if (slot.group.database == MyDatabaseId && slot.jobs.njobs > 0)
			queue = rq_queue_by_id(slot.jobs.queue_id);
		if (!rq_access_monitors() &&
			!has_privs_of_role(GetUserId(), slot.group.role) &&
			!(queue != NULL && rq_access_watches(queue)))
			continue;

		rq_add(&row, Int32GetDatum(slot.pid), slot.pid != 0);
		rq_add_string(&row, get_database_name(slot.group.database));
		rq_add_string(&row, GetUserNameFromId(slot.group.role, true));
		rq_add_string(&row, states[slot.state]);
		rq_add_string(&row, queue ? queue->name : NULL);
		rq_add_id(&row, slot.jobs.njobs > 0 ? rq_crash_job_in_slot(i) : 0);
		rq_add_time(&row, slot.since);
		rq_result_set_add(fcinfo, &row);
	}
	PG_RETURN_VOID();
}
