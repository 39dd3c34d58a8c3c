/*
 * per_job.h
 *		Finding the rows that another table has about some jobs.
 */
#ifndef RQ_PER_JOB_H
#define RQ_PER_JOB_H

#include "store/job.h"

/* "number" is the place, in the caller's array, of the job that the row is about. */
typedef void (*RqRowVisitor)(const RqScan *scan, int number, void *arg);

extern void rq_visit_rows_of_jobs(RqIndex index, RqJob **jobs, int njobs,
								  RqRowVisitor visit, void *arg);
extern bool rq_scan_try_delete(const RqScan *scan);
extern bool rq_scan_delete_all(RqScan *scan);

#endif /* RQ_PER_JOB_H */
