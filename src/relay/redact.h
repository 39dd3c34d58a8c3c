/*
 * redact.h
 *		Keeping a request's credentials out of the error that is stored.
 */
#ifndef REDACT_H
#define REDACT_H

#include "job.h"
#include "route.h"

extern void rq_redact(Buffer *result, const char *text, size_t length,
					  bool is_cut, const Route *route,
					  const Endpoint *endpoint);

#endif /* REDACT_H */
