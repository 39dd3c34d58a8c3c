/*
 * wait_graph.h
 *		Following what jobs wait for.
 */
#ifndef RQ_WAIT_GRAPH_H
#define RQ_WAIT_GRAPH_H

#include "store/job.h"

extern void rq_wait_refuse_self(int64 job_id, const RqAfter *after);
extern void rq_wait_refuse_cycle(const RqJob *waiter);
extern bool rq_wait_leads_to(int64 id, const RqJob *waiter);
extern int64 rq_wait_root_cause(const RqJob *waiter);
extern bool rq_wait_has_waiters(const RqJob *job);
extern bool rq_wait_is_needed(const RqJob *job);

#endif /* RQ_WAIT_GRAPH_H */
