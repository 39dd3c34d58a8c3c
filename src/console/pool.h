/*
 * pool.h
 *		Sharing out a bounded number of database connections.
 */
#ifndef POOL_H
#define POOL_H

#include "database.h"

typedef struct Slot
{
	Session *session; /* a reference, or NULL if the slot is empty */
	bool busy;
	PGconn *connection; /* may be NULL while the slot is busy */
	int64_t connected_at;
} Slot;

extern Slot *rq_pool_acquire(Request *request);
extern bool rq_pool_connect(Slot *slot, Request *request);
extern void rq_pool_disconnect(Slot *slot);
extern void rq_pool_release(Slot *slot);
extern void rq_pool_expire(void);

#endif /* POOL_H */
