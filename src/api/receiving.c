/*
 * receiving.c
 *		receive and receive_any, and setting what their jobs carry.
 *
 * receive is receive_any with one queue and fewer columns.  A queue that cannot
 * be used is passed over, so that it does not stop the rest; if that leaves none
 * at the first look, the call fails with the reason for one of them.  Names are
 * looked up and rights checked again at each look.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"

#include "api/access.h"
#include "api/pull.h"
#include "api/rows.h"
#include "handler/carry.h"
#include "queue/receive.h"
#include "queue/settle.h"
#include "shared/steady_clock.h"

#define MAX_WAIT (30 * RQ_SECOND)
#define WARNING_INTERVAL (60 * RQ_SECOND)

static void
add_job(RqResultRow *row, const RqQueue *queue, const RqJob *job)
{
	rq_add_bigint(row, job->form->id);
	rq_add_pointer(row, rq_receipt_text(job));
	rq_add_int(row, job->form->attempts);
	rq_add_pointer(row, rq_job_payload(job));
	rq_add_pointer(row, rq_job_headers(job));
	rq_add_pointer(row, rq_job_text(job, RQ_KEY));
	for (RqJobText which = RQ_ORDERING_KEY; which <= RQ_RESOURCE; which++)
		rq_add_pointer(row, rq_job_text(job, which));
	rq_add(row, TimestampTzGetDatum(job->form->enqueued_at), true);
	rq_add(row, TimestampTzGetDatum(job->form->claim_at), true);
	rq_add_pointer(row, rq_job_text(job, RQ_TENANT));
	rq_add_pointer(row, rq_job_checkpoint(job));
	rq_add_string(row, rq_woken_by_name(rq_job_woken_by(job)));
	rq_add_pointer(row, rq_job_signal(job).payload);
	rq_add_pointer(row, rq_carry_describe(queue, job));
}

static void
deliver(const RqQueue *queue, const RqJob *job, void *fcinfo)
{
	RqResultRow row = {0};

	add_job(&row, queue, job);
	rq_result_set_add(fcinfo, &row);
}

static void
deliver_with_queue(const RqQueue *queue, const RqJob *job, void *fcinfo)
{
	RqResultRow row = {0};

	rq_add_string(&row, queue->name);
	add_job(&row, queue, job);
	rq_add_int(&row, rq_settle_max_attempts(queue, job));
	rq_add_int(&row, job->form->priority);
	rq_add(&row, rq_duration_datum(rq_job_timeout(job, queue->timeout)), true);
	rq_add_pointer(&row, rq_job_text(job, RQ_LAST_ERROR));
	rq_result_set_add(fcinfo, &row);
}

/* Why the caller cannot receive from a queue, which may be NULL; or NULL. */
static const char *
obstacle(const RqQueue *queue)
{
	if (queue == NULL)
		return "It does not exist.";
	if (!rq_access_has(&queue->acl, RQ_MAY_CONSUME))
		return "Permission to consume it is denied.";
	if (!queue->active)
		return "It came by a dump or replication and is inactive.";
	if (queue->handler != NULL)
		return "It has a handler, so workers run its jobs.";
	return NULL;
}

/* NULL if there is an obstacle, or, with *why NULL, if it is being dropped. */
static const RqQueue *
try_open(const char *name, const char **why)
{
	RqQueue *queue = rq_queue_by_name(name);
	bool busy;

	/* First, so that strangers cannot hold its lock. */
	*why = obstacle(queue);
	if (*why != NULL)
		return NULL;
	queue = rq_queue_try_use(queue->id, &busy);
	if (busy)
		return NULL;
	*why = obstacle(queue);
	if (*why != NULL)
		return NULL;
	rq_access_check_queue(queue, RQ_MAY_CONSUME); /* for its test of as_of */
	return queue;
}

/* Raise the error for an obstacle, and wait for whoever is dropping the queue. */
static const RqQueue *
open_or_fail(const char *name)
{
	RqQueue *queue = rq_access_queue(name, RQ_MAY_CONSUME);

	rq_access_check_active(queue);
	if (queue->handler != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("queue \"%s\" has a handler, so workers run its jobs",
					   queue->name),
				errhint("Receive from a queue that has none."));
	return queue;
}

/* A consumer may call thousands of times a second, so a warning is not repeated. */
static void
warn_of(const char *name, const char *why, int others)
{
	static uint32 last_subject;
	static int64 quiet_until = PG_INT64_MIN;
	uint32 subject = hash_combine(
		hash_bytes((const unsigned char *) name, (int) strlen(name)), others);

	if (subject == last_subject && rq_steady_clock() < quiet_until)
		return;
	last_subject = subject;
	quiet_until = rq_steady_clock() + WARNING_INTERVAL;

	ereport(WARNING, errcode(ERRCODE_WARNING),
			others == 0 ? errmsg("passing over queue \"%s\"", name)
						: errmsg("passing over queue \"%s\" and %d more", name,
								 others),
			errdetail("%s", why),
			errhint("Call receive on the queue to learn what to do."));
}

static int
open_sources(const RqReceive *receive, bool first_look)
{
	RqSource *culprit = NULL;
	const char *reason = NULL;
	int opened = 0;
	int unusable = 0;

	rq_access_begin_writing(receive->arg);
	for (int i = 0; i < receive->nsources; i++)
	{
		RqSource *source = &receive->sources[i];
		const char *why;

		source->queue = try_open(source->name, &why);
		opened += source->queue != NULL;
		if (why != NULL && unusable++ == 0)
		{
			culprit = source;
			reason = why;
		}
	}

	if (first_look && opened == 0)
	{
		receive->sources[0].queue = open_or_fail(receive->sources[0].name);
		return 1;
	}
	if (culprit != NULL && opened > 0)
		warn_of(culprit->name, reason, unusable - 1);
	return opened;
}

/*
 * A waiter must see the jobs that commit while it sleeps, and must not keep
 * others waiting for rows that it has written.
 */
static int64
read_wait(FunctionCallInfo fcinfo, int n)
{
	int64 wait = rq_arg_duration(fcinfo, n, 0, 0);

	if (wait > MAX_WAIT)
		rq_arg_refuse(fcinfo, n,
					  "Wait for 30 seconds at most, and then call again.");
	if (wait > 0 && (IsolationUsesXactSnapshot() ||
					 TransactionIdIsValid(GetTopTransactionIdIfAny())))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"receive can wait only in a READ COMMITTED transaction that has not written"),
			errhint("Call it in a transaction of its own, or without wait."));
	return wait;
}

static int64
read_lease(FunctionCallInfo fcinfo)
{
	return rq_arg_duration(fcinfo, 2, RQ_DEFAULT_LEASE, RQ_MILLISECOND);
}

/* Begin either function, and read the arguments that they have in common. */
static RqReceive
begin_receive(FunctionCallInfo fcinfo, int least_jobs)
{
	rq_result_set_begin(fcinfo);
	return (RqReceive){.max_jobs =
						   rq_arg_int(fcinfo, 1, 1, least_jobs, PG_INT32_MAX),
					   .wait = read_wait(fcinfo, 3),
					   .consumer = rq_arg_key(fcinfo, 4),
					   .open = open_sources,
					   .arg = fcinfo};
}

RQ_SQL_FUNCTION(receive)
{
	RqReceive receive = begin_receive(fcinfo, 1);
	RqSource source = {rq_arg_name(fcinfo, 0), PG_INT32_MAX,
					   read_lease(fcinfo)};

	receive.sources = &source;
	receive.nsources = 1;
	receive.deliver = deliver;
	rq_receive(&receive);
	PG_RETURN_VOID();
}

static int
by_name(const void *left, const void *right)
{
	return strcmp(((const RqSource *) left)->name,
				  ((const RqSource *) right)->name);
}

/* A queue that is named twice counts once, with the sum of its limits and the longer lease. */
static int
merge_sources(RqSource *sources, int count)
{
	int last = 0;

	qsort(sources, count, sizeof(RqSource), by_name);
	for (int i = 1; i < count; i++)
		if (by_name(&sources[last], &sources[i]) != 0)
			sources[++last] = sources[i];
		else
		{
			sources[last].max_jobs += Min(
				sources[i].max_jobs, PG_INT32_MAX - sources[last].max_jobs);
			sources[last].lease = Max(sources[last].lease, sources[i].lease);
		}
	return last + 1;
}

RQ_SQL_FUNCTION(receive_any)
{
	RqReceive receive = begin_receive(fcinfo, 0);
	RqArray names = rq_arg_full_array(fcinfo, 0);
	RqArray limits = rq_arg_parallel_array(fcinfo, 5, names.length);
	RqArray leases = rq_arg_parallel_array(fcinfo, 6, names.length);
	int64 lease = read_lease(fcinfo);

	if (names.length < 1 || names.length > RQ_MAX_QUEUES)
		rq_refuse("queues", psprintf("an array of %d names", names.length),
				  psprintf("Name from 1 to %d queues.", RQ_MAX_QUEUES));

	receive.sources = palloc(names.length * sizeof(RqSource));
	for (int i = 0; i < names.length; i++)
	{
		int limit = limits.values == NULL || limits.nulls[i]
						? PG_INT32_MAX
						: DatumGetInt32(limits.values[i]);

		if (limit < 0)
			rq_arg_refuse(fcinfo, 5, "Use numbers of at least 0.");
		rq_arg_check_size(fcinfo, 0, names.values[i], RQ_MAX_NAME);
		receive.sources[i] =
			(RqSource){TextDatumGetCString(names.values[i]), limit,
					   rq_duration_element("lease_per_queue", leases, i, lease,
										   RQ_MILLISECOND)};
	}
	receive.nsources = merge_sources(receive.sources, names.length);
	receive.deliver = deliver_with_queue;
	rq_receive(&receive);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(apply_settings)
{
	Jsonb *former = rq_carry_apply_described(
		PG_ARGISNULL(0) ? NULL : PG_GETARG_JSONB_P(0));

	if (former == NULL)
		rq_arg_refuse(
			fcinfo, 0,
			"Pass the settings that receive returned: custom settings that no extension defines, each with a string.");
	PG_RETURN_JSONB_P(former);
}
