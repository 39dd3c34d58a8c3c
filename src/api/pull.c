/*
 * pull.c
 *		Receipts, and the calls with which pull consumers end or extend leases.
 *
 * A receipt is the job's id and 64 random bits, as 32 hexadecimal digits.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"

#include "api/access.h"
#include "api/pull.h"
#include "api/rows.h"
#include "policy/errclass.h"
#include "queue/lease.h"

#define RECEIPT_LENGTH (2 * sizeof(RqReceipt))

text *
rq_receipt_text(const RqJob *job)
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

	/* A batch may pass a great many. */
	pfree(given);
	pfree(digits);
	return (RqReceipt){(int64) pg_ntoh64(words[0]),
					   (int64) pg_ntoh64(words[1])};
}

/* An array that is NULL, or has an element for each of the first argument's. */
RqArray
rq_arg_parallel_array(FunctionCallInfo fcinfo, int n, int length)
{
	RqArray array = rq_arg_array(fcinfo, n);

	if (!PG_ARGISNULL(n) && array.length != length)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s has %d elements, but %s has %d",
					   rq_arg_label(fcinfo, n), array.length,
					   rq_arg_label(fcinfo, 0), length),
				errhint("Pass arrays of one length."));
	return array;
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

static void
settle_strictly(RqSettlement settlement)
{
	rq_lease_settle(&settlement, 1, queue_of_job, true);
}

RQ_SQL_FUNCTION(ack)
{
	Jsonb *result = rq_arg_payload(fcinfo, 1);

	settle_strictly((RqSettlement){begin_with_receipt(fcinfo), RQ_LEASE_ACK,
								   .result = result});
	PG_RETURN_VOID();
}

/* An ack with no result for each of the receipts. */
static RqSettlement *
make_acks(RqArray receipts)
{
	RqSettlement *acks = palloc(receipts.length * sizeof(RqSettlement));

	for (int i = 0; i < receipts.length; i++)
		acks[i] = (RqSettlement){parse_receipt(receipts.values[i]),
								 RQ_LEASE_ACK, .result = NULL};
	return acks;
}

RQ_SQL_FUNCTION(ack_batch)
{
	RqArray receipts;
	RqSettlement *acks;
	int acked = 0;

	rq_access_begin_writing(fcinfo);
	receipts = rq_arg_full_array(fcinfo, 0);
	acks = make_acks(receipts);
	rq_lease_settle(acks, receipts.length, queue_of_job,
					rq_arg_bool(fcinfo, 1, true));

	for (int i = 0; i < receipts.length; i++)
		acked += acks[i].reply == RQ_LEASE_SETTLED;
	PG_RETURN_INT32(acked);
}

/* Any of the strings may be NULL. */
static RqFailure *
make_failure(const char *error, const char *code, const char *trace,
			 int64 delay)
{
	RqFailure *failure = palloc(sizeof(RqFailure));

	*failure =
		rq_failure(code ? rq_parse_sqlstate("code", code) : RQ_SQLSTATE_NACK,
				   error ? error : "the consumer reported a failure");

	/* As in a handler, retry_on has no say in a retry that was asked for. */
	failure->unclassified =
		code == NULL || strcmp(failure->sqlstate, RQ_SQLSTATE_RETRY_IN) == 0;
	failure->context = trace;
	failure->delay = delay;
	return failure;
}

RQ_SQL_FUNCTION(nack)
{
	RqFailure *failure = make_failure(
		rq_arg_string(fcinfo, 1), rq_arg_string(fcinfo, 2),
		rq_arg_string(fcinfo, 6), rq_arg_duration(fcinfo, 3, RQ_NO_DELAY, 0));

	failure->final = rq_arg_bool(fcinfo, 4, false);
	failure->pause_tenant = rq_arg_bool(fcinfo, 5, false);
	if (failure->pause_tenant && PG_ARGISNULL(3))
		rq_arg_refuse(fcinfo, 5,
					  "Pass retry_in too, which says for how long.");

	settle_strictly((RqSettlement){begin_with_receipt(fcinfo), RQ_LEASE_NACK,
								   .failure = failure});
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(release)
{
	int64 delay = rq_arg_duration(fcinfo, 1, 0, 0);

	settle_strictly((RqSettlement){begin_with_receipt(fcinfo),
								   RQ_LEASE_RELEASE, .delay = delay});
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(extend_lease)
{
	int64 lease = rq_arg_duration(fcinfo, 1, RQ_DEFAULT_LEASE, RQ_MILLISECOND);

	PG_RETURN_TIMESTAMPTZ(
		rq_lease_extend(begin_with_receipt(fcinfo), queue_of_job, lease));
}

/* The arguments of settle, all but the last of which are arrays of one length. */
enum
{
	RECEIPTS,
	ACTIONS,
	RESULTS,
	ERRORS,
	CODES,
	DELAYS,
	TRACES,
	SKIP_LOCKED
};

/* Beyond the actions of a lease, settle has these two kinds of nack. */
#define GIVE_UP (RQ_LEASE_CHECK + 1)
#define PAUSE_TENANT (RQ_LEASE_CHECK + 2)

static const char *const action_names[] = {
	[RQ_LEASE_ACK] = "ack",			[RQ_LEASE_NACK] = "nack",
	[RQ_LEASE_RELEASE] = "release", [RQ_LEASE_PUT_BACK] = "put_back",
	[RQ_LEASE_SNOOZE] = "snooze",	[RQ_LEASE_EXTEND] = "extend",
	[RQ_LEASE_CHECK] = "check",		[GIVE_UP] = "give_up",
	[PAUSE_TENANT] = "pause_tenant"};

static bool
has_element(RqArray array, int i)
{
	return array.values != NULL && !array.nulls[i];
}

static char *
string_element(RqArray array, int i)
{
	return has_element(array, i) ? TextDatumGetCString(array.values[i]) : NULL;
}

int64
rq_duration_element(const char *label, RqArray array, int i, int64 otherwise,
					int64 least)
{
	if (!has_element(array, i))
		return otherwise;
	if (!rq_duration_is_valid(DatumGetIntervalP(array.values[i]), least))
		rq_refuse(label,
				  DatumGetCString(
					  DirectFunctionCall1(interval_out, array.values[i])),
				  rq_duration_hint(least));
	return rq_interval_to_duration(DatumGetIntervalP(array.values[i]));
}

/* Fill in a settlement, which is a plain ack so far, from element i of each array. */
static void
read_settlement(RqSettlement *settlement, const RqArray *given, int i)
{
	char *name = string_element(given[ACTIONS], i);
	int action = name ? rq_keyword("actions", name, action_names,
								   lengthof(action_names))
					  : RQ_LEASE_ACK;

	settlement->action = action >= GIVE_UP ? RQ_LEASE_NACK : action;
	if (settlement->action == RQ_LEASE_NACK)
	{
		RqFailure *failure = make_failure(
			string_element(given[ERRORS], i), string_element(given[CODES], i),
			string_element(given[TRACES], i),
			rq_duration_element("delays", given[DELAYS], i, RQ_NO_DELAY, 0));

		failure->final = action == GIVE_UP;
		failure->pause_tenant = action == PAUSE_TENANT;
		if (failure->pause_tenant && failure->delay == RQ_NO_DELAY)
			rq_refuse("actions", name,
					  "Pass a delay too, which says for how long.");
		settlement->failure = failure;
	}
	else if (action == RQ_LEASE_EXTEND)
		settlement->delay = rq_duration_element(
			"delays", given[DELAYS], i, RQ_DEFAULT_LEASE, RQ_MILLISECOND);
	else if (action != RQ_LEASE_ACK)
		settlement->delay =
			rq_duration_element("delays", given[DELAYS], i, 0, 0);
	else if (has_element(given[RESULTS], i))
	{
		Datum result = given[RESULTS].values[i];

		rq_check_payload_size("result", toast_raw_datum_size(result));
		settlement->result = DatumGetJsonbP(result);
	}
}

static const char *
reason_for(const RqSettlement *unsettled)
{
	if (unsettled->reply == RQ_LEASE_LOCKED)
		return "locked";
	return rq_lease_was_aborted(unsettled->receipt) ? "aborted" : "lost";
}

RQ_SQL_FUNCTION(settle)
{
	RqArray given[SKIP_LOCKED];
	RqSettlement *settlements;
	int count;

	rq_access_begin_writing(fcinfo);
	rq_result_set_begin(fcinfo);
	given[RECEIPTS] = rq_arg_full_array(fcinfo, RECEIPTS);
	count = given[RECEIPTS].length;
	for (int n = RECEIPTS + 1; n < SKIP_LOCKED; n++)
		given[n] = rq_arg_parallel_array(fcinfo, n, count);

	settlements = make_acks(given[RECEIPTS]);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		read_settlement(&settlements[i], given, i);
		settlements[i].skip_locked = rq_arg_bool(fcinfo, SKIP_LOCKED, false);
	}
	rq_lease_settle(settlements, count, queue_of_job, false);

	for (int i = 0; i < count; i++)
		if (settlements[i].reply != RQ_LEASE_SETTLED)
		{
			RqResultRow row = {0};

			rq_add(&row, given[RECEIPTS].values[i], true);
			rq_add_string(&row, reason_for(&settlements[i]));
			rq_result_set_add(fcinfo, &row);
		}
	PG_RETURN_VOID();
}
