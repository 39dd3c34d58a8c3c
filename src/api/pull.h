/*
 * pull.h
 *		Receipts, and the calls with which pull consumers end or extend leases.
 */
#ifndef RQ_PULL_H
#define RQ_PULL_H

#include "fmgr.h"

#include "api/args.h"
#include "store/job.h"
#include "store/queues.h"

#define RQ_DEFAULT_LEASE (30 * RQ_SECOND)

extern text *rq_receipt_text(const RqJob *job);
extern RqArray rq_arg_parallel_array(FunctionCallInfo fcinfo, int n,
									 int length);
extern int64 rq_duration_element(const char *label, RqArray array, int i,
								 int64 otherwise, int64 least);
extern RqJob *rq_arg_leased_job(FunctionCallInfo fcinfo, int n,
								RqQueue **queue);

#endif /* RQ_PULL_H */
