/*
 * queue_options.h
 *		The options of create_queue and alter_queue.
 */
#ifndef RQ_QUEUE_OPTIONS_H
#define RQ_QUEUE_OPTIONS_H

#include "api/access.h"

/* The options are the arguments from the second on, but for or_replace or reset. */
#define RQ_QUEUE_OPTIONS 21
#define RQ_QUEUE_OWNER_ARGUMENT 19
#define RQ_QUEUE_MODE_ARGUMENT 20

extern Oid rq_queue_options_owner(FunctionCallInfo fcinfo);
extern void rq_queue_options_apply(FunctionCallInfo fcinfo,
								   const RqQueue *queue,
								   bool omitted_are_reset);

#endif /* RQ_QUEUE_OPTIONS_H */
