/*
 * periods.h
 *		How finely a queue's past figures are kept.
 */
#ifndef RQ_PERIODS_H
#define RQ_PERIODS_H

#include "policy/states.h"

#define RQ_HOUR (60 * RQ_MINUTE)
#define RQ_SAMPLES_KEPT (30 * RQ_DAY)

/* Periods of one length start at its multiples, so hours are those of UTC. */
static inline int64
rq_period_start(int64 at, int64 length)
{
	int64 past = (at % length + length) % length;

	return at < RQ_ALWAYS + past ? RQ_ALWAYS : at - past;
}

extern int64 rq_period_kept(int64 at, int64 now);
extern int64 rq_period_for_chart(int64 since, int64 step, int64 now);

#endif /* RQ_PERIODS_H */
