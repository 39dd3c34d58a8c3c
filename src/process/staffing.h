/*
 * staffing.h
 *		Sharing the pool out among crews.
 */
#ifndef RQ_STAFFING_H
#define RQ_STAFFING_H

#include "postmaster/bgworker.h"

#include "shared/pool.h"

extern BackgroundWorker rq_staffing_describe(const char *kind);

/* Each pass of the launcher calls these in order. */
extern void rq_staffing_begin(TimestampTz now);
extern TimestampTz rq_staffing_need(RqCrew id, int reserved_workers,
									TimestampTz at, TimestampTz now);
extern void rq_staffing_end(int reserved_workers, TimestampTz now);

extern bool rq_staffing_is_failing(RqCrew id);
extern void rq_staffing_forget_failures(void);

#endif /* RQ_STAFFING_H */
