/*
 * staffing.h
 *		Sharing the pool out among crews.
 */
#ifndef RQ_STAFFING_H
#define RQ_STAFFING_H

#include "shared/pool.h"

/* Each pass of the launcher takes a census, and then calls these. */
extern TimestampTz rq_staffing_need(RqCrew id, int reserved_workers,
									TimestampTz at, TimestampTz now);
extern void rq_staffing_end(int reserved_workers, TimestampTz now);

extern bool rq_staffing_is_failing(RqCrew id, int reserved_workers);

#endif /* RQ_STAFFING_H */
