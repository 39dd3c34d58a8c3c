/*
 * queue_options.h
 *		The options of create_queue and alter_queue.
 */
#ifndef RQ_QUEUE_OPTIONS_H
#define RQ_QUEUE_OPTIONS_H

#include "api/access.h"

/* The arguments that are not in the list of options of store/columns.h. */
#define RQ_QUEUE_OWNER_ARGUMENT 19
#define RQ_QUEUE_MODE_ARGUMENT 20 /* or_replace, or reset */

extern Oid rq_queue_options_owner(FunctionCallInfo fcinfo);
extern void rq_queue_options_apply(FunctionCallInfo fcinfo,
								   const RqQueue *queue,
								   bool omitted_are_reset);

#endif /* RQ_QUEUE_OPTIONS_H */
