/*
 * edges.h
 *		Which job waits for which, and how the awaited ones ended.
 */
#ifndef RQ_EDGES_H
#define RQ_EDGES_H

#include "store/job.h"

typedef struct RqEdge
{
	int64 job_id; /* the waiter */
	int64 after_id;
	int32 queue_id;
	int32 after_queue_id;
	RqIfFailed if_failed;

	/*
	 * If valid, the waiter gets the key, result and error only of a job that this role
	 * enqueued.  Another role may replace the job that it had a right to.
	 */
	Oid only_from;
} RqEdge;

/* How a job ended, as its waiters learn it. */
typedef struct RqEnded
{
	RqEnd end;
	text *key;
	Jsonb *result;
	text *error;
} RqEnded;

extern RqEnded rq_ended(const RqJob *job, RqEnd end, Jsonb *result);
extern RqEnded rq_ended_for(const RqEdge *edge, const RqJob *job,
							RqEnded ended);

extern void rq_edges_add(const RqEdge *edges, int count);
extern RqEdge rq_edge_at(const RqScan *scan);
extern void rq_edges_scan_of(RqScan *scan, int64 job_id);
extern void rq_edges_scan_to(RqScan *scan, int32 queue_id, int64 after_id);
extern void rq_edges_scan_between(RqScan *scan, int64 job_id, int64 low,
								  int64 high);
extern bool rq_edges_try_delete(int64 job_id);
extern void rq_edges_delete(int64 job_id);

extern HeapTuple rq_outcome_form(const RqEdge *edge, const RqEnded *ended);
extern void rq_outcomes_insert(HeapTuple *outcomes, int count);
extern RqEdge rq_outcome_edge(const RqScan *scan);
extern RqEnded rq_outcome_at(const RqScan *scan);
extern bool rq_outcome_seek(RqScan *scan, int64 job_id, int64 after_id);
extern bool rq_outcomes_try_delete(int64 job_id);
extern bool rq_outcomes_try_delete_reply(int64 job_id);

/* "ended" is NULL if the edge is open.  Returns whether to go on. */
typedef bool (*RqEdgeVisitor)(int64 job_id, int64 after_id,
							  const RqEnded *ended, void *arg);

extern void rq_edges_list_predecessors(Snapshot snapshot, int64 job_id,
									   RqEdgeVisitor visit, void *arg);
extern void rq_edges_list_waiters(Snapshot snapshot, const RqJob *job,
								  RqEdgeVisitor visit, void *arg);

#endif /* RQ_EDGES_H */
