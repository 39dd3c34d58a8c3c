/*
 * pool.h
 *		The connections that all routes on one database share.
 */
#ifndef POOL_H
#define POOL_H

#include <libpq-fe.h>

#include "relay.h"

extern Pool *rq_pool_join(const char *conninfo, const char *route_name);
extern bool rq_pool_is_shared(const Pool *pool);
extern PGconn *rq_pool_borrow(Pool *pool);
extern void rq_pool_return(Pool *pool, PGconn *connection);
extern void rq_pool_discard(Pool *pool, PGconn *connection);
extern void rq_pools_close(void);

#endif /* POOL_H */
