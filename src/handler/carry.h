/*
 * carry.h
 *		Settings that a job takes from its producer to its handler.
 */
#ifndef RQ_CARRY_H
#define RQ_CARRY_H

#include "store/job.h"
#include "store/queues.h"

#define RQ_MAX_CARRIED_SETTINGS 16

extern const char *rq_carry_refusal(const char *name);
extern Jsonb *rq_carry_capture(const RqQueue *queue);
extern void rq_carry_apply(const RqQueue *queue, const RqJob *job);
extern Jsonb *rq_carry_describe(const RqQueue *queue, const RqJob *job);
extern Jsonb *rq_carry_apply_described(Jsonb *settings);
extern Jsonb *rq_carry_subset(const RqQueue *queue, Jsonb *settings);
extern char *rq_carry_missing(const RqQueue *queue, const RqJob *job);
extern bool rq_carry_is_same(const RqJob *a, const RqJob *b);

#endif /* RQ_CARRY_H */
