/*
 * neighbours.h
 *		Finding many jobs whose ids lie close together.
 */
#ifndef RQ_NEIGHBOURS_H
#define RQ_NEIGHBOURS_H

#include "store/job.h"

extern void rq_jobs_find_neighbours(RqScan *scan, const int64 *ids, int count,
									RqJob **jobs);

#endif /* RQ_NEIGHBOURS_H */
