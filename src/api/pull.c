/*
 * pull.c
 *		The calls of pull consumers.
 *
 * A receipt is the job's id and 64 random bits, as 32 hexadecimal digits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "port/pg_bswap.h"
#include "utils/formatting.h"
#include "utils/memutils.h"

#include "api/access.h"
#include "api/rows.h"
#include "policy/errclass.h"
#include "queue/lease.h"
#include "queue/settle.h"
#include "queue/steer.h"
#include "queue/transition.h"

#define DEFAULT_LEASE (30 * RQ_SECOND)
#define MAX_WAIT (30 * RQ_SECOND)
#define RECEIPT_LENGTH (2 * sizeof(RqReceipt))
#define ACKS_AT_ONCE 256

static text *
receipt_text(const RqJob *job)
{
	uint64 words[] = {pg_hton64(job->form->id),
					  pg_hton64(rq_job_receipt(job))};
	char digits[RECEIPT_LENGTH];

	hex_encode((const char *) words, sizeof(words), digits);
	return cstring_to_text_with_len(digits, RECEIPT_LENGTH);
}

static RqReceipt
parse_receipt(Datum datum)
{
	char *given = TextDatumGetCString(datum);
	char *digits = rq_tidy_keyword(given);
	uint64 words[2];

	if (strlen(digits) != RECEIPT_LENGTH ||
		strspn(digits, "0123456789abcdef") != RECEIPT_LENGTH)
		rq_refuse("receipt", given, "Pass the receipt that receive returned.");
	hex_decode(digits, RECEIPT_LENGTH, (char *) words);
	return (RqReceipt){(int64) pg_ntoh64(words[0]),
					   (int64) pg_ntoh64(words[1])};
}

static void
deliver(const RqJob *job, void *fcinfo)
{
	RqResultRow row = {0};

	rq_add_bigint(&row, job->form->id);
	rq_add_pointer(&row, receipt_text(job));
	rq_add_int(&row, job->form->attempts);
	rq_add_pointer(&row, rq_job_payload(job));
	rq_add_pointer(&row, rq_job_headers(job));
	rq_add_pointer(&row, rq_job_text(job, RQ_KEY));
	for (RqJobText which = RQ_ORDERING_KEY; which <= RQ_RESOURCE; which++)
		rq_add_pointer(&row, rq_job_text(job, which));
	rq_add(&row, TimestampTzGetDatum(job->form->enqueued_at), true);
	rq_add(&row, TimestampTzGetDatum(job->form->claim_at), true);
	rq_result_set_add(fcinfo, &row);
}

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

RQ_SQL_FUNCTION(receive)
{
	RqQueue *queue;

	rq_access_begin_writing(fcinfo);
	queue = rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_CONSUME);
	rq_access_check_active(queue);
	if (queue->handler != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("queue \"%s\" has a handler, so workers run its jobs",
					   queue->name),
				errhint("Receive from a queue that has none."));

	rq_result_set_begin(fcinfo);
	rq_lease_receive(&(RqReceive){
		.queue_id = queue->id,
		.max_jobs = rq_arg_int(fcinfo, 1, 1, 1, PG_INT32_MAX),
		.lease = rq_arg_duration(fcinfo, 2, DEFAULT_LEASE, RQ_MILLISECOND),
		.wait = read_wait(fcinfo, 3),
		.deliver = deliver,
		.arg = fcinfo});
	PG_RETURN_VOID();
}

/*
 * Take the job that a receipt is for.  If the receipt is stale, return NULL
 * or, if strict, raise an error.  *queue is NULL or the last job's, and is
 * set to this one's.
 */
static RqJob *
redeem(RqScan *by_id, Datum text_form, bool strict, RqQueue **queue)
{
	RqReceipt receipt = parse_receipt(text_form);
	RqJob *job;

	while ((job = rq_job_find_with(by_id, receipt.job_id)) != NULL)
	{
		if (*queue == NULL || (*queue)->id != job->form->queue_id)
			*queue = rq_access_queue_of_job(job, RQ_MAY_CONSUME);
		if (*queue == NULL || !rq_lease_is_current(job, receipt))
			break;
		if (rq_steer_take(*queue, job))
			return job;
		rq_scan_refresh(by_id);
	}

	if (strict)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the receipt for job " INT64_FORMAT " is stale",
				   receipt.job_id),
			errdetail("Its lease has lapsed, or was ended already."),
			errhint(
				"Roll back, since the job may go to another consumer. Ask for a longer lease, or call extend_lease in time."));
	return NULL;
}

/* For a function whose first argument is a receipt. */
static RqJob *
redeem_argument(FunctionCallInfo fcinfo, RqQueue **queue)
{
	RqScan by_id;
	RqJob *job;

	rq_access_begin_writing(fcinfo);
	rq_arg_require(fcinfo, 0);
	*queue = NULL;
	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	job = redeem(&by_id, PG_GETARG_DATUM(0), true, queue);
	rq_scan_close(&by_id);
	return job;
}

static void
finish(const RqQueue *queue, RqJob **jobs, int njobs, Jsonb **results)
{
	if (njobs == 0)
		return;
	rq_lease_ended(queue, jobs, njobs);
	rq_settle_finish(queue, jobs, njobs, RQ_DONE, results);
}

RQ_SQL_FUNCTION(ack)
{
	Jsonb *result = rq_arg_payload(fcinfo, 1);
	RqQueue *queue;
	RqJob *job = redeem_argument(fcinfo, &queue);

	finish(queue, &job, 1, &result);
	PG_RETURN_VOID();
}

/* Ack up to ACKS_AT_ONCE jobs, and return how many were not stale. */
static int
ack_some(const Datum *receipts, int count, bool strict)
{
	RqJob *jobs[ACKS_AT_ONCE];
	RqQueue *queue = NULL;
	RqQueue *pending = NULL; /* the queue of "jobs" */
	int njobs = 0;
	int acked = 0;
	RqScan by_id;

	rq_scan_open(&by_id, RQ_JOB_BY_ID);
	for (int i = 0; i < count; i++)
	{
		RqJob *job = redeem(&by_id, receipts[i], strict, &queue);

		if (job == NULL)
			continue;
		if (queue != pending)
		{
			finish(pending, jobs, njobs, NULL);
			pending = queue;
			njobs = 0;
		}
		jobs[njobs++] = job;
		acked++;
	}
	rq_scan_close(&by_id);
	finish(pending, jobs, njobs, NULL);
	return acked;
}

RQ_SQL_FUNCTION(ack_batch)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue acks", ALLOCSET_DEFAULT_SIZES);
	RqArray receipts;
	int acked = 0;

	rq_access_begin_writing(fcinfo);
	receipts = rq_arg_full_array(fcinfo, 0);
	for (int i = 0; i < receipts.length; i += ACKS_AT_ONCE)
	{
		MemoryContext old = MemoryContextSwitchTo(scratch);

		acked += ack_some(receipts.values + i,
						  Min(receipts.length - i, ACKS_AT_ONCE),
						  rq_arg_bool(fcinfo, 1, true));
		MemoryContextSwitchTo(old);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	PG_RETURN_INT32(acked);
}

/* A SQLSTATE, given as one or as a condition name. */
static const char *
read_code(FunctionCallInfo fcinfo, int n)
{
	char *name = rq_tidy_keyword(rq_arg_string(fcinfo, n));
	const char *code = rq_errclass_sqlstate(name);

	if (code == NULL)
		code = asc_toupper(name, strlen(name));
	if (strlen(code) != 5 || !rq_errclass_is_code(code))
		rq_arg_refuse(fcinfo, n,
					  "Use five digits or letters, or a condition name.");
	return code;
}

RQ_SQL_FUNCTION(nack)
{
	char *error = rq_arg_string(fcinfo, 1);
	RqFailure failure =
		rq_failure(PG_ARGISNULL(2) ? RQ_SQLSTATE_NACK : read_code(fcinfo, 2),
				   error ? error : "the consumer reported a failure");
	RqQueue *queue;
	RqJob *job;

	failure.delay = rq_arg_duration(fcinfo, 3, RQ_NO_DELAY, 0);
	failure.unclassified = PG_ARGISNULL(2);
	failure.final = rq_arg_bool(fcinfo, 4, false);

	job = redeem_argument(fcinfo, &queue);
	rq_lease_ended(queue, &job, 1);
	rq_settle_failure(queue, job, &failure);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(release)
{
	int64 delay = rq_arg_duration(fcinfo, 1, 0, 0);
	RqQueue *queue;
	RqJob *job = redeem_argument(fcinfo, &queue);

	rq_settle_later(queue, job, delay);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(extend_lease)
{
	int64 lease = rq_arg_duration(fcinfo, 1, DEFAULT_LEASE, RQ_MILLISECOND);
	RqQueue *queue;
	RqJob *job = redeem_argument(fcinfo, &queue);

	rq_put(queue, job, RQ_LEASED, rq_now() + lease);
	PG_RETURN_TIMESTAMPTZ(job->form->claim_at);
}
