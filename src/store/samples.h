/*
 * samples.h
 *		The past figures of queues.
 */
#ifndef RQ_SAMPLES_H
#define RQ_SAMPLES_H

#include "datatype/timestamp.h"

#include "policy/meter.h"
#include "store/scan.h"

/* A queue's unfinished and dead jobs at some moment. */
typedef struct RqBacklog
{
	int64 jobs[RQ_STATUSES]; /* 0 for the outcomes */
	TimestampTz oldest_due;	 /* RQ_NEVER if none is due */
} RqBacklog;

typedef struct RqSample
{
	TimestampTz at;
	int64 length;
	RqActivity activity;
	RqBacklog backlog; /* at the end */
} RqSample;

/* A queue's samples before a time, from the latest back. */
extern void rq_samples_open(RqScan *scan, int32 queue_id, TimestampTz until);
extern bool rq_samples_next(RqScan *scan, RqSample *sample);

extern void rq_samples_add(int32 queue_id, const RqSample *sample);
extern void rq_samples_thin(int32 queue_id, TimestampTz now);
extern void rq_samples_read_histogram(Datum stored, RqHistogram *histogram);

#endif /* RQ_SAMPLES_H */
