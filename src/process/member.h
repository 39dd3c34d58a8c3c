/*
 * member.h
 *		The life that workers and keepers have in common.
 */
#ifndef RQ_MEMBER_H
#define RQ_MEMBER_H

#include "shared/pool.h"

/* What the launcher passes in bgw_extra. */
typedef struct RqSummons
{
	int slot;
	uint32 generation;
} RqSummons;

extern RqSlot *rq_member_slot;

extern PGDLLEXPORT void rq_worker_main(Datum arg);
extern PGDLLEXPORT void rq_keeper_main(Datum arg);

extern void rq_member_join(void);
extern void rq_member_report(RqReport report);
extern bool rq_member_stays(void);
extern List *rq_member_entries(void);
extern bool rq_member_rest(TimestampTz (*due_at)(RqEntry *entry),
						   int64 patience);

extern ErrorData *rq_member_transact(void (*work)(void *arg), void *arg);
extern void rq_member_log(ErrorData *error);

#endif /* RQ_MEMBER_H */
