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

#include "api/access.h"
#include "api/pull.h"
#include "api/rows.h"
#include "policy/errclass.h"
#include "queue/lease.h"
#include "queue/receive.h"

#define DEFAULT_LEASE (30 * RQ_SECOND)
#define MAX_WAIT (30 * RQ_SECOND)
#define RECEIPT_LENGTH (2 * sizeof(RqReceipt))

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

	/* ack_batch may pass a great many. */
	pfree(given);
	pfree(digits);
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
	rq_add_pointer(&row, rq_job_text(job, RQ_TENANT));
	rq_add_pointer(&row, rq_job_checkpoint(job));
	rq_add_string(&row, rq_woken_by_name(rq_job_woken_by(job)));
	rq_add_pointer(&row, rq_job_signal(job));
	rq_result_set_add(fcinfo, &row);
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

static RqQueue *
open_queue(void *fcinfo)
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
	return queue;
}

RQ_SQL_FUNCTION(receive)
{
	rq_result_set_begin(fcinfo);
	rq_receive(&(RqReceive){
		.max_jobs = rq_arg_int(fcinfo, 1, 1, 1, PG_INT32_MAX),
		.lease = rq_arg_duration(fcinfo, 2, DEFAULT_LEASE, RQ_MILLISECOND),
		.wait = read_wait(fcinfo, 3),
		.open = open_queue,
		.deliver = deliver,
		.arg = fcinfo});
	PG_RETURN_VOID();
}

static RqQueue *
queue_of_job(const RqJob *job)
{
	return rq_access_queue_of_job(job, RQ_MAY_CONSUME);
}

/* The leased job whose receipt is this argument.  With "queue", it is taken. */
RqJob *
rq_arg_leased_job(FunctionCallInfo fcinfo, int n, RqQueue **queue)
{
	RqReceipt receipt = parse_receipt(PG_GETARG_DATUM(n));

	return queue ? rq_lease_take(receipt, queue_of_job, queue)
				 : rq_lease_find(receipt, queue_of_job);
}

/* Begin a function whose first argument is a receipt, and return that. */
static RqReceipt
begin_with_receipt(FunctionCallInfo fcinfo)
{
	rq_access_begin_writing(fcinfo);
	rq_arg_require(fcinfo, 0);
	return parse_receipt(PG_GETARG_DATUM(0));
}

RQ_SQL_FUNCTION(ack)
{
	Jsonb *result = rq_arg_payload(fcinfo, 1);

	rq_lease_ack(begin_with_receipt(fcinfo), queue_of_job, result);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(ack_batch)
{
	RqArray given;
	RqReceipt *receipts;

	rq_access_begin_writing(fcinfo);
	given = rq_arg_full_array(fcinfo, 0);
	receipts = palloc(given.length * sizeof(RqReceipt));
	for (int i = 0; i < given.length; i++)
		receipts[i] = parse_receipt(given.values[i]);

	PG_RETURN_INT32(rq_lease_ack_batch(receipts, given.length, queue_of_job,
									   rq_arg_bool(fcinfo, 1, true)));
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

	failure.delay = rq_arg_duration(fcinfo, 3, RQ_NO_DELAY, 0);
	failure.unclassified = PG_ARGISNULL(2);
	failure.final = rq_arg_bool(fcinfo, 4, false);
	failure.pause_tenant = rq_arg_bool(fcinfo, 5, false);
	if (failure.pause_tenant && PG_ARGISNULL(3))
		rq_arg_refuse(fcinfo, 5,
					  "Pass retry_in too, which says for how long.");

	rq_lease_nack(begin_with_receipt(fcinfo), queue_of_job, &failure);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(release)
{
	int64 delay = rq_arg_duration(fcinfo, 1, 0, 0);

	rq_lease_release(begin_with_receipt(fcinfo), queue_of_job, delay);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(extend_lease)
{
	int64 lease = rq_arg_duration(fcinfo, 1, DEFAULT_LEASE, RQ_MILLISECOND);

	PG_RETURN_TIMESTAMPTZ(
		rq_lease_extend(begin_with_receipt(fcinfo), queue_of_job, lease));
}
