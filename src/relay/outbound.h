/*
 * outbound.h
 *		What a sink sees of a route that starts at a queue.
 */
#ifndef OUTBOUND_H
#define OUTBOUND_H

#include "job.h"
#include "route.h"

/*
 * A sink takes jobs, sends them and finishes each, until the route is no
 * longer running.  Jobs that it leaves unfinished are released.
 */
typedef void (*Sink)(const Route *route, Outbound *outbound);

extern void rq_kafka_produce(const Route *route, Outbound *outbound);
extern void rq_webhook_post(const Route *route, Outbound *outbound);
extern void rq_forward_jobs(const Route *route, Outbound *outbound);

extern Outbound *rq_outbound_new(const Route *route);
extern void rq_outbound_run(Outbound *outbound, Sink sink);
extern bool rq_outbound_running(Outbound *outbound);
extern Job *rq_outbound_take(Outbound *outbound);
extern void rq_outbound_finish(Outbound *outbound, Job *job, Outcome outcome);
extern void rq_outbound_postpone(Outbound *outbound, Job *job);
extern void rq_outbound_flush(Outbound *outbound);
extern const int *rq_outbound_wake_pipe(const Outbound *outbound);
extern void rq_outbound_wait(Outbound *outbound, int timeout_ms);

#endif /* OUTBOUND_H */
