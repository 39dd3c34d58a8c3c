/*
 * lane.h
 *		Walking the due jobs of one lane.
 */
#ifndef RQ_LANE_H
#define RQ_LANE_H

#include "store/job.h"
#include "store/queues.h"
#include "store/tenants.h"

typedef struct RqLaneScan
{
	RqScan scan;
	RqQueueEntry *entry; /* NULL if marks are left alone */
	int lane;
	TimestampTz horizon;
	int lookahead;
	bool ended;
	bool finished;		/* "reached" and "left" are final */
	bool has_own_rows;	/* may have: written by this subtransaction */
	RqPosition end;		/* of its stretch, or RQ_LANE_END */
	RqPosition reached; /* the first job not yet returned */
	RqPosition left;	/* the first that was returned and left in place */
	RqPosition current;
} RqLaneScan;

extern void rq_lane_fronts(const RqQueue *queue, RqPosition *fronts);
extern void rq_lane_open(RqLaneScan *scan, const RqQueue *queue, int lane,
						 TimestampTz horizon, const RqPosition *cursor);
extern bool rq_lane_reserve(RqLaneScan *scan, const RqQueue *queue, int lane,
							TimestampTz horizon, int length);
extern void rq_lane_open_tenants(RqLaneScan *scan, TimestampTz horizon);
extern void rq_lane_seek_tenant(RqLaneScan *scan, const RqQueue *queue,
								const RqTenantFront *from);
extern RqJob *rq_lane_next(RqLaneScan *scan);
extern void rq_lane_leave(RqLaneScan *scan);
extern void rq_lane_finish(RqLaneScan *scan);
extern RqPosition rq_lane_close(RqLaneScan *scan);

#endif /* RQ_LANE_H */
