/*
 * job.c
 *		The rows of unfinished jobs.
 *
 * A row is never updated, only deleted and inserted again.  That would copy a
 * toasted payload each time, and once more into history.  So a large payload
 * is "spilled" to a row of the table "body" that stays put until the job is
 * forgotten, and the job's own row always fits a page.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "internals/tuple.h"
#include "store/job.h"
#include "store/text.h"
#include "store/write.h"

#define MAX_INLINE_BODY 1900
#define MAX_LAST_ERROR 1000

#define TEXT_ATTNUM(table, name, type, declaration, id) [id] = Anum_job_##name,

static const int text_attnums[] = {
	RQ_JOB_COLUMNS(RQ_SKIP, RQ_SKIP, TEXT_ATTNUM)};

StaticAssertDecl(Anum_job_payload == Anum_job_flags + 1,
				 "a short row has the payload right after RqJobForm");

/* Make "job" refer to a tuple, without copying it. */
void
rq_job_peek(RqJob *job, HeapTuple tuple)
{
	job->tuple = *tuple;
	job->form = (RqJobForm *) GETSTRUCT(tuple);
}

/* Apart from the role that enqueued it. */
static bool
has_payload_only(const RqJobSpec *spec)
{
	for (int which = 0; which < RQ_JOB_TEXTS; which++)
		if (spec->texts[which] != NULL)
			return false;
	return spec->headers == NULL && spec->backoff == NULL &&
		   spec->settings == NULL && spec->expires_at == RQ_NEVER &&
		   spec->timeout == 0 && spec->checkpoint == NULL &&
		   spec->signal.payload == NULL;
}

static HeapTuple
form_full_row(const RqJobSpec *spec, bool spilled)
{
	RqRow row = {0};

	memset(&RQ_IS_NULL(row, Anum_job_payload), true,
		   Natts_job - Anum_job_flags);
	rq_row_set_pointer(&row, Anum_job_payload, spilled ? NULL : spec->payload);
	rq_row_set_pointer(&row, Anum_job_headers, spilled ? NULL : spec->headers);
	rq_row_set(&row, Anum_job_expires_at,
			   TimestampTzGetDatum(spec->expires_at),
			   spec->expires_at != RQ_NEVER);
	for (int which = 0; which < RQ_JOB_TEXTS; which++)
		rq_row_set_pointer(&row, text_attnums[which], spec->texts[which]);
	rq_row_set_pointer(&row, Anum_job_backoff, spec->backoff);
	rq_row_set_pointer(&row, Anum_job_settings, spec->settings);
	rq_row_set(&row, Anum_job_enqueued_by, ObjectIdGetDatum(spec->enqueued_by),
			   OidIsValid(spec->enqueued_by));
	rq_row_set(&row, Anum_job_timeout, Int64GetDatum(spec->timeout),
			   spec->timeout != 0);
	rq_row_set_pointer(&row, Anum_job_checkpoint, spec->checkpoint);
	rq_row_set_pointer(&row, Anum_job_signal_name, spec->signal_name);
	rq_row_set_pointer(&row, Anum_job_signal, spec->signal.payload);
	rq_row_set(&row, Anum_job_signal_seq, Int64GetDatum(spec->signal.id),
			   spec->signal.id != 0);
	return rq_row_form(RQ_TABLE_JOB, &row);
}

static HeapTuple
form_row(const RqJobSpec *spec, bool spilled)
{
	if (spilled || !has_payload_only(spec))
		return form_full_row(spec, spilled);
	if (OidIsValid(spec->enqueued_by))
		return rq_tuple_form_with_oid(Anum_job_payload, RQ_JOB_FORM_SIZE,
									  spec->payload, Anum_job_enqueued_by,
									  spec->enqueued_by);
	return rq_tuple_form_short(Anum_job_payload, RQ_JOB_FORM_SIZE,
							   spec->payload);
}

/* The fixed columns are formed as zeroes, and then filled in at once. */
static RqJob *
form_job(const RqJobSpec *spec, bool spilled)
{
	RqJob *job = palloc0(sizeof(RqJob));

	rq_job_peek(job, form_row(spec, spilled));
	memcpy(job->form, &spec->form, RQ_JOB_FORM_SIZE);
	job->form->flags = (int16) ((spec->form.flags & ~RQ_JOB_SPILLED) |
								(spilled ? RQ_JOB_SPILLED : 0));
	return job;
}

/* Make a job to insert.  A large body is written right away. */
RqJob *
rq_job_build(const RqJobSpec *spec)
{
	Size size =
		VARSIZE(spec->payload) + (spec->headers ? VARSIZE(spec->headers) : 0);

	if (size > MAX_INLINE_BODY)
	{
		RqRow row;

		rq_row_set(&row, Anum_body_job_id, Int64GetDatum(spec->form.id), true);
		rq_row_set(&row, Anum_body_queue_id,
				   Int32GetDatum(spec->form.queue_id), true);
		rq_row_set_pointer(&row, Anum_body_payload, spec->payload);
		rq_row_set_pointer(&row, Anum_body_headers, spec->headers);
		rq_row_insert(RQ_TABLE_BODY, &row);
	}
	return form_job(spec, size > MAX_INLINE_BODY);
}

RqJobForm *
rq_job_form(const RqScan *scan)
{
	return (RqJobForm *) GETSTRUCT(scan->tuple);
}

/* The job that a scan is at. */
RqJob *
rq_job_copy(const RqScan *scan)
{
	HeapTupleData tuple = *scan->tuple;
	RqJob *job;

	/* Only long keys, or a large checkpoint or signal, get a row toasted. */
	if (unlikely(HeapTupleHasExternal(&tuple)))
		tuple = *toast_flatten_tuple(&tuple, rq_table_desc(RQ_TABLE_JOB));

	job = palloc(MAXALIGN(sizeof(RqJob)) + tuple.t_len);
	tuple.t_data = memcpy((char *) job + MAXALIGN(sizeof(RqJob)), tuple.t_data,
						  tuple.t_len);
	*job = (RqJob){.tuple_status = scan->tuple_status,
				   .holder = scan->holder,
				   .mine = scan->mine};
	rq_job_peek(job, &tuple);
	return job;
}

static inline Datum
column(const RqJob *job, int attnum, bool *isnull)
{
	HeapTuple tuple = unconstify(HeapTupleData *, &job->tuple);

	/* Most columns are NULL for most jobs, so test that before finding the descriptor. */
	*isnull = rq_tuple_is_null(tuple, attnum);
	return *isnull ? 0
				   : heap_getattr(tuple, attnum, rq_table_desc(RQ_TABLE_JOB),
								  isnull);
}

static Jsonb *
jsonb_column(const RqJob *job, int attnum)
{
	bool isnull;
	Datum value = column(job, attnum, &isnull);

	return isnull ? NULL : DatumGetJsonbP(value);
}

/*
 * Step a scan of RQ_BODY_BY_JOB to a job's body.  A job that is read through
 * an old snapshot may have lost its body since, which the snapshot still sees.
 */
static bool
seek_body(RqScan *scan, const RqJob *job)
{
	rq_scan_open_visible(scan, RQ_BODY_BY_JOB, job->snapshot);
	rq_scan_equal(scan, 1, Int64GetDatum(job->form->id));
	return rq_scan_next(scan);
}

static Jsonb *
body_part(const RqJob *job, int job_attnum, int body_attnum)
{
	bool isnull;
	Datum value;
	RqScan scan;
	Jsonb *part = NULL;

	if (!(job->form->flags & RQ_JOB_SPILLED))
		return jsonb_column(job, job_attnum);

	if (!seek_body(&scan, job))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the payload of job " INT64_FORMAT " is gone",
				   job->form->id),
			errhint(
				"The job was removed just now, or is not fully restored."));
	value = rq_scan_column(&scan, body_attnum, &isnull);
	if (!isnull)
		part = DatumGetJsonbPCopy(value);
	rq_scan_close(&scan);
	return part;
}

Jsonb *
rq_job_payload(const RqJob *job)
{
	return body_part(job, Anum_job_payload, Anum_body_payload);
}

Jsonb *
rq_job_headers(const RqJob *job)
{
	return body_part(job, Anum_job_headers, Anum_body_headers);
}

/* The caller holds the job, or is removing it from history. */
void
rq_job_delete_body(const RqJob *job)
{
	RqScan scan;

	if (!(job->form->flags & RQ_JOB_SPILLED))
		return;
	if (seek_body(&scan, job))
		rq_row_try_delete(RQ_TABLE_BODY, &scan.tuple->t_self);
	rq_scan_close(&scan);
}

text *
rq_job_text(const RqJob *job, RqJobText which)
{
	bool isnull;
	Datum value = column(job, text_attnums[which], &isnull);

	return isnull ? NULL : DatumGetTextPP(value);
}

Jsonb *
rq_job_settings(const RqJob *job)
{
	bool isnull;
	Datum value = column(job, Anum_job_settings, &isnull);

	return isnull ? NULL : DatumGetJsonbP(value);
}

RqBackoff *
rq_job_backoff(const RqJob *job)
{
	bool isnull;
	Datum value = column(job, Anum_job_backoff, &isnull);

	return isnull ? NULL : (RqBackoff *) PG_DETOAST_DATUM(value);
}

TimestampTz
rq_job_expires_at(const RqJob *job)
{
	bool isnull;
	Datum value = column(job, Anum_job_expires_at, &isnull);

	return isnull ? RQ_NEVER : DatumGetTimestampTz(value);
}

/* The random half of its latest receipt. */
int64
rq_job_receipt(const RqJob *job)
{
	bool isnull;
	Datum value = column(job, Anum_job_receipt, &isnull);

	return isnull ? 0 : DatumGetInt64(value);
}

int64
rq_job_timeout(const RqJob *job, int64 otherwise)
{
	bool isnull;
	Datum value = column(job, Anum_job_timeout, &isnull);

	return isnull ? otherwise : DatumGetInt64(value);
}

/* InvalidOid if the role that enqueued it could see all of the queue's jobs. */
Oid
rq_job_enqueued_by(const RqJob *job)
{
	bool isnull;

	return DatumGetObjectId(column(job, Anum_job_enqueued_by, &isnull));
}

Jsonb *
rq_job_checkpoint(const RqJob *job)
{
	return jsonb_column(job, Anum_job_checkpoint);
}

/* The signal that it is suspended for or was woken by, or NULL. */
text *
rq_job_signal_name(const RqJob *job)
{
	bool isnull;
	Datum value = column(job, Anum_job_signal_name, &isnull);

	return isnull ? NULL : DatumGetTextPP(value);
}

RqSignal
rq_job_signal(const RqJob *job)
{
	bool isnull;
	Datum id = column(job, Anum_job_signal_seq, &isnull);

	return (RqSignal){isnull ? 0 : DatumGetInt64(id),
					  jsonb_column(job, Anum_job_signal)};
}

void
rq_job_unpack(const RqJob *job, RqJobSpec *spec)
{
	memcpy(&spec->form, job->form, RQ_JOB_FORM_SIZE);
	spec->payload = rq_job_payload(job);
	spec->headers = rq_job_headers(job);
	spec->expires_at = rq_job_expires_at(job);
	spec->backoff = rq_job_backoff(job);
	spec->settings = rq_job_settings(job);
	spec->captures_settings = false;
	spec->timeout = rq_job_timeout(job, 0);
	spec->enqueued_by = rq_job_enqueued_by(job);
	spec->checkpoint = rq_job_checkpoint(job);
	spec->signal_name = rq_job_signal_name(job);
	spec->signal = rq_job_signal(job);
	spec->after = (RqAfter){0};
	for (int which = 0; which < RQ_JOB_TEXTS; which++)
		spec->texts[which] = rq_job_text(job, which);
}

static void
set_column(RqJob *job, int attnum, Datum value, bool isnull)
{
	rq_job_peek(job, heap_modify_tuple_by_cols(&job->tuple,
											   rq_table_desc(RQ_TABLE_JOB), 1,
											   &attnum, &value, &isnull));
}

void
rq_job_set_last_error(RqJob *job, const char *message)
{
	set_column(job, Anum_job_last_error,
			   CStringGetTextDatum(rq_error_text(message, MAX_LAST_ERROR)),
			   false);
}

void
rq_job_clear_expiry(RqJob *job)
{
	set_column(job, Anum_job_expires_at, 0, true);
}

static void
set_pointer(RqJob *job, int attnum, const void *value)
{
	bool was_null;

	column(job, attnum, &was_null);
	if (value != NULL || !was_null)
		set_column(job, attnum, PointerGetDatum(value), value == NULL);
}

void
rq_job_set_checkpoint(RqJob *job, const Jsonb *checkpoint)
{
	set_pointer(job, Anum_job_checkpoint, checkpoint);
}

void
rq_job_set_suspended(RqJob *job, bool for_jobs, const text *signal_name)
{
	rq_job_set_woken(job, RQ_NOT_WOKEN, NULL);
	set_pointer(job, Anum_job_signal_name, signal_name);
	job->form->flags |= RQ_JOB_SUSPENDED | (for_jobs ? RQ_JOB_AWAITS_JOBS : 0);
}

/* The job waits no longer, and its next run is told of this cause and signal. */
void
rq_job_set_woken(RqJob *job, RqWokenBy cause, const RqSignal *signal)
{
	Assert((cause == RQ_WOKEN_BY_SIGNAL) == (signal != NULL));

	if (signal == NULL)
		set_pointer(job, Anum_job_signal_name, NULL);
	set_pointer(job, Anum_job_signal, signal ? signal->payload : NULL);
	if (signal != NULL || rq_job_woken_by(job) == RQ_WOKEN_BY_SIGNAL)
		set_column(job, Anum_job_signal_seq,
				   Int64GetDatum(signal ? signal->id : 0), signal == NULL);
	job->form->flags &=
		~(RQ_JOB_AWAITS_JOBS | RQ_JOB_SUSPENDED | RQ_JOB_WOKEN_BY);
	job->form->flags =
		(int16) (job->form->flags | cause << RQ_JOB_WOKEN_SHIFT);
}

/* Returns false if another transaction holds the row or has changed it. */
bool
rq_job_try_take(RqJob *job, bool keep_row)
{
	Assert(!job->taken);

	if (job->tuple_status != RQ_TUPLE_LIVE)
		return false;
	if (job->mine)
		CommandCounterIncrement();
	if (keep_row ? !rq_row_try_lock(RQ_TABLE_JOB, &job->tuple.t_self)
				 : !rq_row_try_delete(RQ_TABLE_JOB, &job->tuple.t_self))
		return false;
	job->taken = true;
	job->row_remains = keep_row;
	return true;
}

/* Delete a taken job's row, unless taking it did that. */
void
rq_job_remove(RqJob *job)
{
	Assert(job->taken);

	if (job->row_remains)
		rq_row_delete_locked(RQ_TABLE_JOB, &job->tuple.t_self);
	job->row_remains = false;
}

/* Write jobs as they now are, in place of the rows of any that are held. */
void
rq_jobs_insert(RqJob **jobs, int njobs)
{
	HeapTuple *tuples = palloc(njobs * sizeof(HeapTuple));
	TimestampTz now = GetCurrentTimestamp();

	for (int i = 0; i < njobs; i++)
	{
		RqJob *job = jobs[i];

		if (job->taken)
			rq_job_remove(job);
		job->taken = false;
		job->tuple_status = RQ_TUPLE_LIVE;
		job->mine = true;
		job->form->updated_at = now;
		tuples[i] = &job->tuple;
	}
	rq_rows_insert(RQ_TABLE_JOB, tuples, njobs);
	pfree(tuples);

	/* As write.c does for the indexes that have floors; see suspended.c. */
	for (int i = 0; i < njobs; i++)
		if (jobs[i]->form->state == RQ_SUSPENDED)
			rq_floors_lower(
				rq_floor_tag(RQ_JOB_BY_LANE, jobs[i]->form->queue_id, NULL),
				jobs[i]->form->claim_at);
}
