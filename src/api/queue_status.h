/*
 * queue_status.h
 *		Reporting on queues without waiting for anyone who changes them.
 */
#ifndef RQ_QUEUE_STATUS_H
#define RQ_QUEUE_STATUS_H

#include "api/rows.h"
#include "policy/meter.h"
#include "store/queues.h"

/* The queue has no entry if shared memory knows nothing of it. */
typedef void (*RqDescribe)(FunctionCallInfo fcinfo, const RqQueue *queue,
						   void *arg);

extern void rq_describe_queue(FunctionCallInfo fcinfo, const RqQueue *queue,
							  RqDescribe describe, void *arg);
extern Datum rq_describe_queues(FunctionCallInfo fcinfo, RqDescribe describe);
extern void rq_visit_queues(FunctionCallInfo fcinfo, RqDescribe describe,
							void *arg);

extern void rq_add_totals(RqResultRow *row, const int64 *totals);
extern void rq_add_percentiles(RqResultRow *row, const RqHistogram *histogram);

#endif /* RQ_QUEUE_STATUS_H */
