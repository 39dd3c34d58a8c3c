/*
 * fair.h
 *		Claiming from a queue whose jobs have tenants, or that has a breaker.
 */
#ifndef RQ_FAIR_H
#define RQ_FAIR_H

#include "queue/walk.h"

extern bool rq_fair_is_needed(RqClaim *claim);
extern void rq_fair_walk(RqWalk *walk, RqPosition *plain_fronts, int wanted);
extern void rq_fair_consider(RqWalk *walk, RqJob *job);

#endif /* RQ_FAIR_H */
