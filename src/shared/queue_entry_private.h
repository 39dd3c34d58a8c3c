/*
 * queue_entry_private.h
 *		The fields of a queue's entry.  Only src/shared includes this.
 */
#ifndef RQ_QUEUE_ENTRY_PRIVATE_H
#define RQ_QUEUE_ENTRY_PRIVATE_H

#include "shared/queue_entry.h"

#endif /* RQ_QUEUE_ENTRY_PRIVATE_H */
