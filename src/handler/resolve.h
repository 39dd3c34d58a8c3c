/*
 * resolve.h
 *		From a handler's name to a function fit to be one.
 */
#ifndef RQ_RESOLVE_H
#define RQ_RESOLVE_H

#include "access/htup.h"

typedef struct RqResolution
{
	Oid function;		 /* InvalidOid if there is a problem */
	bool takes_payloads; /* whole, not as named arguments */
	bool takes_batches;	 /* of them */
	int sqlerrcode;
	const char *problem;
	const char *hint;
} RqResolution;

extern char *rq_resolve_new(const char *name);
extern RqResolution rq_resolve(const char *stored_name, Oid role);
extern void rq_resolve_check(const RqResolution *resolution);
extern char **rq_resolve_argument_names(HeapTuple function);

#endif /* RQ_RESOLVE_H */
