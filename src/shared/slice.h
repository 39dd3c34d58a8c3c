/*
 * slice.h
 *		Giving one tenant a part of a claim.
 */
#ifndef RQ_SLICE_H
#define RQ_SLICE_H

#include "nodes/pg_list.h"

#include "policy/breaker.h"
#include "policy/exec_mode.h"
#include "shared/queue_entry.h"
#include "shared/tenant_rules.h"

#define RQ_MAX_SKIPPED_LANES 64

/* How many very quick jobs a worker takes from one tenant at a time. */
#define RQ_SLICE_JOBS 16

/* What a job is charged where its time is not measured, in microseconds. */
#define RQ_NOMINAL_COST 1000

/* One claim's view of a queue's tenants. */
typedef struct RqSlicer
{
	/* The caller sets these, and zeroes the rest. */
	RqQueueEntry *entry;
	uint32 generation; /* of the configuration that the next three are from */
	RqLimits limits;   /* of a tenant that has none of its own */
	bool has_breaker;
	int64 priority_aging;
	RqExecMode mode;
	TimestampTz horizon;
	TimestampTz as_of;		  /* RQ_NEVER for the present */
	float usual_cost;		  /* of the queue's jobs, in microseconds */
	RqPosition *plain_fronts; /* of the jobs that have no tenant */

	/* Lanes that have due jobs, but none for this claim. */
	int nskipped;
	struct
	{
		RqTenantId tenant;
		int priority;
	} skipped[RQ_MAX_SKIPPED_LANES];

	uint64
		number; /* tells it from the other claims of its process; 0 at first */
	TimestampTz next_due; /* as of the last choice */
} RqSlicer;

typedef struct RqSlice
{
	/* The choice. */
	RqTenantId tenant;
	int priority;
	int64 aged_priority;
	int most;	/* jobs that aging lets it take before the next choice */
	int rivals; /* other lanes of that priority that are due */
	float cost; /* of its jobs, if that is known and it has rivals; or 0 */
	int64 lead; /* how much less service it has had than any of those */

	/* The caller sets these when it is asked for rules. */
	bool has_rules;
	RqTenantRules rules;
	uint32 rules_version;

	/* The admission. */
	RqPosition mark;
	int granted;
	TimestampTz at;
	bool
		is_unlisted; /* its tenant is not in the table, so nothing is recorded */
	bool limits_rate;
	bool limits_concurrency;
	bool is_probe;
	int64 last_probe; /* the job that a probe should be least of all */
	RqJobSet probed;  /* the others that it should not be */
	int64 charge;	  /* the service that each job has been charged */
	uint64 ticket;	  /* of the starts, in the rate window */
	int places_before;

	/* What became of it. */
	int njobs;
	int started;
	int64 run_time; /* of all its jobs */
} RqSlice;

typedef enum RqSliceAnswer
{
	RQ_SLICE_GRANTED,
	RQ_SLICE_HELD,	  /* the tenant has left the rotation */
	RQ_SLICE_REFUSED, /* it has not, but this claim gets nothing of it */

	/* With these two, the caller finds out and asks again. */
	RQ_SLICE_NEEDS_RULES,
	RQ_SLICE_NEEDS_LEASES
} RqSliceAnswer;

/* slice_choice.c */
extern bool rq_slice_choose(RqSlicer *slicer, RqSlice *slice);
extern bool rq_slice_skip(RqSlicer *slicer, const RqSlice *slice);
extern int64 rq_slice_service(RqQueueEntry *entry, RqTenantId id,
							  int priority);
extern void rq_slicer_finish(RqSlicer *slicer);

/* slice.c */
extern RqSliceAnswer rq_slice_begin(RqSlicer *slicer, RqSlice *slice,
									int wanted);
extern void rq_slice_end(const RqSlicer *slicer, RqSlice *slice,
						 RqPosition left, int64 first_job);
extern void rq_slice_abandon(void);
extern void rq_slices_started(RqQueueEntry *entry, RqExecMode mode,
							  List *slices);

/* slice_limits.c */
extern RqGate rq_slice_ask(RqQueueEntry *entry, RqTenantId id,
						   const RqGateRules *rules, bool has_breaker,
						   int64 leases);

#endif /* RQ_SLICE_H */
