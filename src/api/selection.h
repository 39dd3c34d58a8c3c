/*
 * selection.h
 *		Reading the arguments that select jobs.
 */
#ifndef RQ_API_SELECTION_H
#define RQ_API_SELECTION_H

#include "api/args.h"
#include "store/selection.h"

extern void rq_arg_period(FunctionCallInfo fcinfo, int n,
						  RqSelection *selection);
extern text *rq_arg_condition(FunctionCallInfo fcinfo, int n);
extern void rq_arg_errors(FunctionCallInfo fcinfo, int like, int pattern,
						  RqSelection *selection);
extern int64 rq_arg_max_jobs(FunctionCallInfo fcinfo, int n, int64 otherwise);

#endif /* RQ_API_SELECTION_H */
