/*
 * pool_private.h
 *		The pool's shared memory.  Only src/shared may include this.
 */
#ifndef RQ_POOL_PRIVATE_H
#define RQ_POOL_PRIVATE_H

#include "port/atomics.h"
#include "storage/spin.h"

#include "shared/pool.h"

typedef struct RqPool
{
	/*
	 * These are written under the mutex, and are atomics so that they can be
	 * read without it.
	 */
	pg_atomic_uint64 launcher_wake_at;
	pg_atomic_uint32 nslots; /* that have ever been used */

	/* The mutex guards the rest.  No other lock is taken while it is held. */
	slock_t mutex;
	Latch *launcher;
	uint32 launcher_flags; /* RQ_LAUNCHER_* */
	TimestampTz no_slot_since;
	int vacancies_wanted;
	RqSlot slots[FLEXIBLE_ARRAY_MEMBER];
} RqPool;

extern RqPool *rq_pool;

extern void rq_pool_wake_launcher(void);

#endif /* RQ_POOL_PRIVATE_H */
