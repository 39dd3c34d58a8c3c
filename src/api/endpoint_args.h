/*
 * endpoint_args.h
 *		Reading an endpoint's URL, secrets and headers from a call.
 */
#ifndef RQ_ENDPOINT_ARGS_H
#define RQ_ENDPOINT_ARGS_H

#include "api/args.h"
#include "store/endpoints.h"

/* None of these arguments may be NULL. */
extern char *rq_arg_url(FunctionCallInfo fcinfo, int n);
extern int rq_arg_secrets(FunctionCallInfo fcinfo, int n, RqSecret *secrets);
extern char *rq_arg_header_lines(FunctionCallInfo fcinfo, int n);

extern RqSecret rq_secret_new(void);

#endif /* RQ_ENDPOINT_ARGS_H */
