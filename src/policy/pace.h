/*
 * pace.h
 *		How many of a queue's jobs to run together.
 */
#ifndef RQ_PACE_H
#define RQ_PACE_H

#include "policy/states.h"

/* The most jobs claimed at once to share, and the same where there are tenants. */
#define RQ_PACE_MAX_CLAIM 100
#define RQ_PACE_MAX_TENANTS_CLAIM 512

#define RQ_PACE_MIN_BATCH 16   /* at first, and after a failure */
#define RQ_PACE_MAX_BATCH 1000 /* jobs in one call of a jsonb[] handler */

/* Jobs may share a transaction while they average less than this. */
#define RQ_PACE_QUICK INT64CONST(300)

/* A job that shares a transaction is evicted after about this long. */
#define RQ_PACE_SLOW (4 * RQ_MILLISECOND)

/* A shared transaction claims no more jobs after this long. */
#define RQ_PACE_TRANSACTION (4 * RQ_MILLISECOND)

/* While jobs stream in, workers let them gather for this long. */
#define RQ_PACE_GATHERING (2 * RQ_MILLISECOND)

/* Jobs stream in if they come, on average, at least this close together. */
#define RQ_PACE_STREAM_GAP INT64CONST(250)

/* All zeroes is a queue of which nothing is known. */
typedef struct RqPace
{
	int credit;			  /* earned by quick jobs; sharing needs some */
	int wariness;		  /* set by a failure, worn off by successes */
	int alone_jobs;		  /* so many are to run alone, whatever else holds */
	int makes_multixacts; /* positive if seen to, recently, while alone */
	int unsafe_batches; /* positive if a recent batch could not be tentative */
	float run_time;		/* of one job, a moving average */
	float subxids;		/* that one job used lately */

	int64 stream;		/* how far jobs have lately outrun the gap */
	int64 caught_up_at; /* when a claim last left no job due */
	int64 gather_until; /* no worker need come before */
} RqPace;

extern void rq_pace_ran(RqPace *pace, int njobs, int64 elapsed, bool failed);
extern void rq_pace_batch_ran(RqPace *pace, bool unsafe);
extern void rq_pace_cut_short(RqPace *pace);
extern void rq_pace_disturbed(RqPace *pace);
extern void rq_pace_run_alone(RqPace *pace, int njobs);
extern void rq_pace_caught_up(RqPace *pace, int njobs, int64 now);
extern void rq_pace_multixacts(RqPace *pace, bool shared, bool made);

extern bool rq_pace_may_share(const RqPace *pace);
extern int rq_pace_claim_size(const RqPace *pace, int most);
extern int rq_pace_jobs_in_subxids(const RqPace *pace, int subxids);
extern int rq_pace_calls_per_run(const RqPace *pace);
extern int rq_pace_batch_size(const RqPace *pace, int64 timeout);

#endif /* RQ_PACE_H */
