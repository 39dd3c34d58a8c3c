/*
 * jobs_plan.h
 *		Planning a scan of the foreign table behind the view "jobs".
 */
#ifndef RQ_JOBS_PLAN_H
#define RQ_JOBS_PLAN_H

#include "foreign/fdwapi.h"

#include "store/job.h"

/* Some of the table's columns. */
enum
{
	RQ_JOBS_ID = 1,
	RQ_JOBS_QUEUE = 2,
	RQ_JOBS_STATE = 3,
	RQ_JOBS_KEY = 11,
	RQ_JOBS_PAYLOAD = 17,
	RQ_JOBS_HEADERS = 18,
	RQ_JOBS_LAST_ERROR = 20,

	/* This follows the texts from last_error on. */
	RQ_JOBS_CHECKPOINT = RQ_JOBS_LAST_ERROR + RQ_JOB_TEXTS - RQ_LAST_ERROR,
	RQ_JOBS_STARTED_AT,
	RQ_JOBS_ATTEMPTED_BY,
	RQ_JOBS_COLUMNS = RQ_JOBS_ATTEMPTED_BY
};

extern void rq_jobs_plan_size(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern void rq_jobs_plan_paths(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern ForeignScan *rq_jobs_plan_scan(PlannerInfo *root, RelOptInfo *rel,
									  Oid table, ForeignPath *path,
									  List *target_list, List *restrictions,
									  Plan *outer);

#endif /* RQ_JOBS_PLAN_H */
