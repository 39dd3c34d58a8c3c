/*
 * sharing.h
 *		When, and how many of, a queue's jobs share a worker's transaction.
 */
#ifndef RQ_SHARING_H
#define RQ_SHARING_H

#include "handler/run.h"

/* What a worker's transaction has claimed so far. */
typedef struct RqClaimed
{
	TimestampTz since;
	int njobs;
	int ordering_keys;
} RqClaimed;

/* Decisions. */
extern RqExecMode rq_sharing_choose_mode(const RqQueue *queue,
										 const RqHandler *handler);
extern int rq_sharing_claim_size(const RqQueue *queue, RqExecMode mode,
								 const RqClaimed *claimed);
extern int rq_sharing_calls_per_run(const RqQueue *queue);
extern bool rq_sharing_may_take(const RqQueue *queue, RqExecMode mode,
								TimestampTz began, const RqJob *job);
extern bool rq_sharing_may_serve(const RqQueue *queue, RqExecMode mode,
								 float cost);
extern bool rq_sharing_failure_stands(const RqRun *run, bool in_company,
									  bool fatal);
extern bool rq_sharing_jobs_are_quick(const RqQueue *queue);

/* What they are learned from. */
extern void rq_sharing_note_run(const RqRun *run, TimestampTz began,
								int64 elapsed, int subxids, bool failed);
extern void rq_sharing_note_caught_up(const RqQueue *queue, RqExecMode mode,
									  int njobs, TimestampTz began);
extern void rq_sharing_note_follow_ups(const RqQueue *queue);
extern void rq_sharing_note_undone(const RqRun *run);
extern void rq_sharing_note_multixacts(const RqQueue *queue, RqExecMode mode,
									   TimestampTz began, bool made);
extern void rq_sharing_note_unknown_culprit(RqQueueEntry *entry, int njobs);

#endif /* RQ_SHARING_H */
