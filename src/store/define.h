/*
 * define.h
 *		Writing the configuration tables.
 */
#ifndef RQ_DEFINE_H
#define RQ_DEFINE_H

#include "datatype/timestamp.h"
#include "utils/jsonpath.h"

#include "store/acl.h"
#include "store/sql.h"

/* A new value for a queue's option; NULL for the option's default. */
typedef struct RqSetting
{
	const char *option;
	RqParameter value;
} RqSetting;

extern int32 rq_define_queue(const char *name, Oid owner);
extern void rq_define_lock_queue(int32 id);
extern void rq_define_options(int32 id, const RqSetting *settings, int count);
extern void rq_define_pause(int32 id, TimestampTz until, const char *reason,
							bool only_extend);
extern int rq_define_activate(void);
extern bool rq_define_is_on_dead(int32 id);
extern int64 rq_define_reserved_workers(void);
extern void rq_define_drop_queue(int32 id);

extern bool rq_define_topic(const char *name, Oid owner);
extern void rq_define_drop_topic(int32 id, const char *name);
extern void rq_define_subscription(int32 queue_id, const char *topic,
								   const char *resource, JsonPath *filter);
extern bool rq_define_drop_subscription(int32 queue_id, const char *topic,
										const char *resource);

extern void rq_define_grant(int32 object_id, Oid role, RqPrivilege privilege,
							bool granted);
extern void rq_define_reassign(Oid role, Oid heir);
extern void rq_define_tidy(void);

#endif /* RQ_DEFINE_H */
