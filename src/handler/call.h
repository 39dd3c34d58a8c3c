/*
 * call.h
 *		Turning payloads into a handler's arguments, and calling it.
 */
#ifndef RQ_CALL_H
#define RQ_CALL_H

#include "handler/resolve.h"
#include "store/job.h"
#include "store/queues.h"

typedef struct RqHandler
{
	RqResolution resolution;
	uint64 resolved_at;		   /* a count of invalidation messages */
	MemoryContext context;	   /* for the binding */
	struct RqBinding *binding; /* made by the first call */

	/* The argument whose value is being taken from the payload, if any. */
	const char *converting;
} RqHandler;

extern RqHandler *rq_handler_for(const RqQueue *queue);
extern bool rq_handler_has_changed(const RqHandler *handler,
								   const RqQueue *queue);
extern bool rq_handler_is_dropped(const RqHandler *handler);
extern void rq_handler_unbind(RqHandler *handler);
extern int rq_handler_set_arguments(RqHandler *handler, RqJob **jobs,
									int njobs);
extern void rq_handler_call(RqHandler *handler, Jsonb **results, int njobs);

extern void rq_check_payload_size(const char *what, Size size);

#endif /* RQ_CALL_H */
