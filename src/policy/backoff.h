/*
 * backoff.h
 *		How long a job waits after each failure.
 */
#ifndef RQ_BACKOFF_H
#define RQ_BACKOFF_H

#include "policy/states.h"

#define RQ_BACKOFF_MAX_STEPS 100

typedef enum RqBackoffKind
{
	RQ_BACKOFF_FIXED,
	RQ_BACKOFF_LINEAR,
	RQ_BACKOFF_EXPONENTIAL,
	RQ_BACKOFF_STEPPED
} RqBackoffKind;

/* This is also the stored form of the SQL type. */
typedef struct RqBackoff
{
	int32 vl_len_;
	int16 kind;
	int16 ndelays;	   /* 1 unless stepped */
	double multiplier; /* at least 1 */
	double jitter;	   /* from 0 to 1 */
	int64 max_delay;   /* RQ_MAX_DURATION for none */
	int64 delays[FLEXIBLE_ARRAY_MEMBER];
} RqBackoff;

#define RQ_BACKOFF_SIZE(ndelays)                                              \
	(offsetof(RqBackoff, delays) + (ndelays) * sizeof(int64))

extern int64 rq_backoff_delay(const RqBackoff *backoff, int failures,
							  double random);

extern int64 rq_backoff_double(int64 last, int64 least, int64 most);

#endif /* RQ_BACKOFF_H */
