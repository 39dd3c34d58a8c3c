/*
 * transaction.h
 *		What we do to the current transaction that the server has no call for.
 */
#ifndef RQ_TRANSACTION_H
#define RQ_TRANSACTION_H

#include "datatype/timestamp.h"

extern void rq_transaction_set_clock(TimestampTz now);
extern void rq_transaction_begin_isolation(void);
extern void rq_transaction_fire_deferred_triggers(void);

extern int rq_transaction_free_subxids(void);
extern bool rq_transaction_used_multixacts(void);
extern bool rq_transaction_waits_for_lock(void);
extern bool rq_transaction_waited_for_lock_since(TimestampTz time);

#endif /* RQ_TRANSACTION_H */
