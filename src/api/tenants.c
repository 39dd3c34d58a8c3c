/*
 * tenants.c
 *		Changing and watching one tenant of a queue.
 *
 * Tenants' names are users' text, as keys are, so they are shown only to a role
 * that may read the queue.  The functions that only read also work on a standby.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/access.h"
#include "api/args.h"
#include "api/queue_status.h"
#include "api/rows.h"
#include "handler/run.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "shared/tenant_state.h"
#include "store/listing.h"

/* The options of alter_tenant follow the queue and the tenant, and "reset" them. */
#define FIRST_OPTION 2

static const char *const option_names[] = {"weight", "max_concurrency",
										   "rate_limit", "max_backlog"};

#define OPTIONS ((int) lengthof(option_names))

RQ_SQL_FUNCTION(tenant_id)
{
	PG_RETURN_INT64(rq_tenant_named(PG_GETARG_TEXT_PP(0)));
}

static void
check_option(FunctionCallInfo fcinfo, int n)
{
	if (rq_arg_type(fcinfo, n) == INT4OID)
		rq_arg_int(fcinfo, n, 1, 1,
				   n == FIRST_OPTION ? RQ_MAX_WEIGHT : PG_INT32_MAX);
	else if (PG_GETARG_INT64(n) < 1)
		rq_arg_refuse(fcinfo, n, "Use a number of at least 1.");
}

RQ_SQL_FUNCTION(alter_tenant)
{
	RqSetting settings[OPTIONS];
	bool reset[OPTIONS] = {0};
	RqArray names = {0};
	RqQueue *queue;
	text *tenant;
	int count = 0;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_MANAGE);
	rq_arg_require(fcinfo, 1);
	tenant = rq_arg_key(fcinfo, 1);

	if (!PG_ARGISNULL(FIRST_OPTION + OPTIONS))
		names = rq_arg_full_array(fcinfo, FIRST_OPTION + OPTIONS);
	for (int i = 0; i < names.length; i++)
		reset[rq_keyword("reset", TextDatumGetCString(names.values[i]),
						 option_names, OPTIONS)] = true;

	for (int i = 0, n = FIRST_OPTION; i < OPTIONS; i++, n++)
	{
		if (reset[i] && !PG_ARGISNULL(n))
			rq_refuse("reset", option_names[i],
					  "Either give the option a value or reset it, not both.");
		if (!PG_ARGISNULL(n))
			check_option(fcinfo, n);
		if (reset[i] || !PG_ARGISNULL(n))
			settings[count++] = (RqSetting){
				option_names[i],
				{rq_arg_type(fcinfo, n), PG_GETARG_DATUM(n), reset[i]}};
	}
	if (count > 0)
		rq_tenant_alter(queue, tenant, settings, count);
	PG_RETURN_VOID();
}

typedef struct Figures
{
	RqTenantId id;
	text *name; /* NULL before the first job */
	int64 waiting;
	int64 running;
	int64 dead;
	TimestampTz oldest_due;
} Figures;

static void
add_figures(FunctionCallInfo fcinfo, const Figures *figures, TimestampTz now)
{
	bool due = figures->oldest_due <= now;
	RqResultRow row = {0};

	if (figures->name == NULL)
		return;
	rq_add_pointer(&row, figures->name);
	rq_add_bigint(&row, figures->waiting);
	rq_add_bigint(&row, figures->running);
	rq_add_bigint(&row, figures->dead);
	rq_add(&row, rq_duration_datum(due ? now - figures->oldest_due : 0), due);
	rq_result_set_add(fcinfo, &row);
}

static void
count_job(Figures *figures, const RqJob *job, List *worker_jobs)
{
	if (RQ_IS_DEAD(job->form->state))
		figures->dead++;
	else if (rq_job_is_running(job, worker_jobs))
		figures->running++;
	else
	{
		figures->waiting++;
		if (RQ_IS_CLAIMABLE(job->form->state))
			figures->oldest_due =
				Min(figures->oldest_due, job->form->claim_at);
	}
}

/* The index has each tenant's jobs together, so one pass counts them all. */
RQ_SQL_FUNCTION(tenant_figures)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue tenant", ALLOCSET_DEFAULT_SIZES);
	TimestampTz now = GetCurrentTimestamp();
	Figures figures = {0};
	List *worker_jobs;
	MemoryContext old;
	RqQueue *queue;
	RqScan scan;

	rq_catalog_enter();
	rq_result_set_begin(fcinfo);
	queue = rq_queue_by_name(rq_arg_string(fcinfo, 0));
	if (queue == NULL || !rq_access_reads(queue))
		PG_RETURN_VOID();

	worker_jobs = rq_pool_worker_jobs();
	rq_scan_open_visible(&scan, RQ_JOB_BY_TENANT, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(queue->id));
	old = MemoryContextSwitchTo(scratch);
	while (rq_scan_next(&scan))
	{
		RqJob job = {.tuple_status = scan.tuple_status, .holder = scan.holder};
		RqTenantId id;

		rq_job_peek(&job, scan.tuple);
		if ((id = rq_job_tenant(&job)) != figures.id)
		{
			add_figures(fcinfo, &figures, now);
			MemoryContextReset(scratch);
			figures = (Figures){id,
								DatumGetTextPCopy(PointerGetDatum(
									rq_job_text(&job, RQ_TENANT))),
								.oldest_due = RQ_NEVER};
		}
		count_job(&figures, &job, worker_jobs);
	}
	add_figures(fcinfo, &figures, now);
	MemoryContextSwitchTo(old);
	rq_scan_close(&scan);
	MemoryContextDelete(scratch);
	PG_RETURN_VOID();
}

static void
describe_tenant(FunctionCallInfo fcinfo, const RqQueue *queue, void *row)
{
	RqTenantId id = rq_tenant_named(rq_arg_key(fcinfo, 1));
	TimestampTz until;

	rq_add_string(row, rq_tenant_held_by(queue, id, &until));
	rq_add_time(row, until);
}

RQ_SQL_FUNCTION(tenant_status)
{
	RqResultRow row = {0};
	RqQueue *queue;

	rq_catalog_enter();
	queue = rq_queue_by_name(rq_arg_name(fcinfo, 0));
	if (queue != NULL &&
		(PG_ARGISNULL(1) ? rq_access_watches(queue) : rq_access_reads(queue)))
		rq_describe_queue(fcinfo, queue, describe_tenant, &row);
	return rq_result_datum(fcinfo, &row);
}

static void
describe_holds(FunctionCallInfo fcinfo, const RqQueue *queue, void *arg)
{
	RqTenantHolds holds =
		queue->entry ? rq_tenants_holds(queue->entry) : (RqTenantHolds){0};
	bool has_breaker = queue->breaker_failures > 0;
	RqResultRow row = {0};

	rq_add_string(&row, queue->name);
	rq_add(&row, BoolGetDatum(has_breaker && holds.breaker_open), true);
	rq_add_int(&row, has_breaker ? holds.open_breakers : 0);
	rq_add_int(&row, holds.held_tenants);
	rq_add(&row, TimestampTzGetDatum(holds.others_due), true);
	rq_result_set_add(fcinfo, &row);
}

RQ_SQL_FUNCTION(tenant_holds)
{
	return rq_describe_queues(fcinfo, describe_holds);
}
