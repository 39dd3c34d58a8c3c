/*
 * query.h
 *		Running one statement for a request.
 */
#ifndef QUERY_H
#define QUERY_H

#include "request.h"
#include "statements.h"

extern void rq_query_json(Request *request, const Statement *statement,
						  const char *arguments);
extern void rq_query_metrics(Request *request);

#endif /* QUERY_H */
