/*
 * pool_control.h
 *		What only the launcher does with the pool.
 */
#ifndef RQ_POOL_CONTROL_H
#define RQ_POOL_CONTROL_H

#include "shared/pool.h"

extern void rq_pool_set_launcher(Latch *latch, TimestampTz wake_at);
extern uint32 rq_pool_take_launcher_flags(void);
extern void rq_pool_set_shortage(bool short_of_slots, TimestampTz now);
extern void rq_pool_rewind_clock(TimestampTz now);

extern int rq_pool_assign_slot(RqGroupKey group, TimestampTz now,
							   uint32 *generation);
extern bool rq_pool_try_free_slot(int number, RqSlot *last);

extern void rq_pool_dismiss_slot(int number);
extern void rq_pool_offer_slot(int number);
extern void rq_pool_set_vacancies_wanted(int count);

#endif /* RQ_POOL_CONTROL_H */
