/*
 * changes.h
 *		The log of who changed what.
 */
#ifndef RQ_CHANGES_H
#define RQ_CHANGES_H

#include "utils/jsonb.h"

/* Any pointer but the first may be NULL. */
typedef struct RqChange
{
	const char *event;
	int32 object_id;	   /* of a queue or topic */
	const Oid *last_owner; /* if this change drops that */

	/* With neither of the first two, object_id must be that of a queue. */
	const text *queue;
	const text *topic;
	const text *resource;
	const text *tenant;
	const text *schedule;

	/* Objects.  The first is NULL for what is made, the second for what is dropped. */
	const Jsonb *old_value;
	const Jsonb *new_value;
	const char *reason;
} RqChange;

extern void rq_changes_add(const RqChange *change);
extern void rq_changes_add_new_queue(int32 id);

#endif /* RQ_CHANGES_H */
