/*
 * job.h
 *		The rows of unfinished jobs.
 */
#ifndef RQ_JOB_H
#define RQ_JOB_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"

#include "compat.h"
#include "policy/backoff.h"
#include "policy/waits.h"
#include "store/ids.h"
#include "store/keyscan.h"

/* The fixed-width columns that a job's row begins with. */
typedef struct RqJobForm
{
	RQ_JOB_COLUMNS(RQ_FIELD, RQ_SKIP, RQ_SKIP)
} RqJobForm;

/* Unlike the struct, a row has no padding after them. */
#define RQ_JOB_FORM_SIZE (offsetof(RqJobForm, flags) + sizeof(int16))

#define RQ_JOB_SPILLED 0x01	 /* its payload and headers are in "body" */
#define RQ_JOB_ALONE 0x02	 /* its next run shares no transaction */
#define RQ_JOB_SUSPECT 0x04	 /* its last run ended with its worker's death */
#define RQ_JOB_FOLLOWER 0x08 /* replace or coalesce made it: see supersede.c */
#define RQ_JOB_REDRIVEN 0x10 /* a dead job of its key may have a later id */
#define RQ_JOB_BY_MANAGER 0x20 /* a follower whose producer has "manage" */
#define RQ_JOB_SUPERSEDED 0x40 /* dead, and replaced by a follower */
#define RQ_JOB_PARK_REASON                                                    \
	0x180 /* two bits, its RqParkReason if it is parked */
#define RQ_JOB_PARK_SHIFT 7
#define RQ_JOB_AWAITS_JOBS 0x200 /* see wake.c for these two */
#define RQ_JOB_SUSPENDED 0x400
#define RQ_JOB_HAS_EDGES 0x800 /* it may have edges or outcomes */
#define RQ_JOB_WOKEN_BY 0x3000 /* two bits, an RqWokenBy */
#define RQ_JOB_WOKEN_SHIFT 12
#define RQ_JOB_FOR_TICK 0x4000 /* its enqueued_at is a schedule's tick */

#define RQ_TEXT_ID(table, name, type, declaration, id) id,
#define RQ_PLUS_ONE(...) +1 /* NOLINT(bugprone-macro-parentheses) */

/* The text columns of a job. */
typedef enum RqJobText
{
	RQ_JOB_COLUMNS(RQ_SKIP, RQ_SKIP, RQ_TEXT_ID)
} RqJobText;

#define RQ_JOB_TEXTS (0 RQ_JOB_COLUMNS(RQ_SKIP, RQ_SKIP, RQ_PLUS_ONE))

/* When an attempt began and who made it.  Both are zero if that is not known. */
typedef struct RqAttempt
{
	TimestampTz started_at;
	const text *by;
} RqAttempt;

/* The signal that has woken a job.  Both are zero if none has. */
typedef struct RqSignal
{
	int64 id;
	Jsonb *payload;
} RqSignal;

/* A copy of a job's row, which may be changed and written again. */
typedef struct RqJob
{
	HeapTupleData tuple;
	RqJobForm *form;  /* in the tuple */
	bool taken;		  /* this transaction has locked its row, or deleted it */
	bool row_remains; /* only locked, so others still see it */

	/* How it was found. */
	RqTupleStatus tuple_status;
	TransactionId holder;
	bool mine;
	Snapshot snapshot; /* NULL if it was not through one */

	/* Set by a claim: whether it holds its ordering key's lock, and its keys' hashes. */
	bool is_head;
	uint64 ordering_hash;
	uint64 unique_hash;
	struct RqJob *next_of_key; /* if that was claimed with it; see order.c */

	/* Set by a claim among tenants. */
	struct RqSlice *slice;

	/* A call of its handler that is later than the attempt in its row; see attempt.c. */
	RqAttempt call;
} RqJob;

/* Everything about a job, unpacked. */
typedef struct RqJobSpec
{
	RqJobForm form;
	Jsonb *payload;
	Jsonb *headers;
	TimestampTz expires_at; /* RQ_NEVER for none */
	text *texts[RQ_JOB_TEXTS];
	RqBackoff *backoff;
	int64 timeout;	 /* 0 for the queue's */
	Oid enqueued_by; /* or InvalidOid */
	Jsonb *checkpoint;
	text *signal_name;
	RqSignal signal;
	Jsonb *settings;

	/* These are not part of the row. */
	RqAfter after;
	bool captures_settings; /* take those of the session that enqueues it */
} RqJobSpec;

static inline RqPosition
rq_job_position(const RqJobForm *form)
{
	return (RqPosition){form->claim_at, form->id};
}

/* Does it wait for jobs, a signal or a timeout?  It may be paused as well. */
static inline bool
rq_job_is_waiting(const RqJob *job)
{
	return (job->form->flags & (RQ_JOB_AWAITS_JOBS | RQ_JOB_SUSPENDED)) != 0;
}

static inline RqWokenBy
rq_job_woken_by(const RqJob *job)
{
	return (job->form->flags & RQ_JOB_WOKEN_BY) >> RQ_JOB_WOKEN_SHIFT;
}

extern RqJob *rq_job_build(const RqJobSpec *spec);
extern void rq_job_unpack(const RqJob *job, RqJobSpec *spec);

extern void rq_job_peek(RqJob *job, HeapTuple tuple);
extern RqJob *rq_job_copy(const RqScan *scan);
extern RqJobForm *rq_job_form(const RqScan *scan);

/* in find.c */
extern RqJob *rq_job_find_with(RqScan *scan, int64 id);
extern RqJob *rq_job_find(int64 id);
RQ_NORETURN extern void rq_no_such_job(int64 id);

extern int rq_job_ids_sort(int64 *ids, int count);
extern bool rq_job_ids_include(const int64 *ids, int count, int64 id);
extern int rq_job_ids_with_key(int32 queue_id, const text *key, int64 **ids,
							   int *ncommitted);

extern int rq_jobs_search(RqJob **jobs, int njobs, int64 id);
extern void rq_jobs_span(RqJob **jobs, int njobs, int64 *least,
						 int64 *greatest);
extern void rq_scan_around_jobs(RqScan *scan, RqJob **jobs, int njobs);

/* in job.c */
extern Jsonb *rq_job_payload(const RqJob *job);
extern Jsonb *rq_job_headers(const RqJob *job);
extern Jsonb *rq_job_settings(const RqJob *job);
extern text *rq_job_text(const RqJob *job, RqJobText which);
extern RqBackoff *rq_job_backoff(const RqJob *job);
extern TimestampTz rq_job_expires_at(const RqJob *job);
extern int64 rq_job_receipt(const RqJob *job);
extern int64 rq_job_timeout(const RqJob *job, int64 otherwise);
extern Oid rq_job_enqueued_by(const RqJob *job);
extern Jsonb *rq_job_checkpoint(const RqJob *job);
extern text *rq_job_signal_name(const RqJob *job);
extern RqSignal rq_job_signal(const RqJob *job);

extern void rq_job_set_last_error(RqJob *job, const char *message);
extern void rq_job_clear_expiry(RqJob *job);
extern void rq_job_set_checkpoint(RqJob *job, const Jsonb *checkpoint);
extern void rq_job_set_suspended(RqJob *job, bool for_jobs,
								 const text *signal_name);
extern void rq_job_set_woken(RqJob *job, RqWokenBy cause,
							 const RqSignal *signal);

extern bool rq_job_try_take(RqJob *job, bool keep_row);
extern void rq_job_remove(RqJob *job);
extern void rq_jobs_insert(RqJob **jobs, int njobs);
extern void rq_job_delete_body(const RqJob *job);

/* in attempt.c */
extern RqAttempt rq_job_attempt(const RqJob *job);
extern void rq_job_set_attempt(RqJob *job, RqAttempt attempt);
extern void rq_job_set_lease(RqJob *job, int64 receipt, TimestampTz now,
							 const text *consumer);

/* Write a call of the job's handler into its row, which is about to be put. */
static inline void
rq_job_record_call(RqJob *job)
{
	if (job->call.by != NULL)
		rq_job_set_attempt(job, job->call);
}

#endif /* RQ_JOB_H */
