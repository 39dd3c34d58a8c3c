/*
 * pull.h
 *		The calls of pull consumers.
 */
#ifndef RQ_PULL_H
#define RQ_PULL_H

#include "fmgr.h"

#include "store/job.h"
#include "store/queues.h"

extern RqJob *rq_arg_leased_job(FunctionCallInfo fcinfo, int n,
								RqQueue **queue);

#endif /* RQ_PULL_H */
