/*
 * acl.h
 *		Who may do what with a queue or topic.
 */
#ifndef RQ_ACL_H
#define RQ_ACL_H

#include "nodes/pg_list.h"

/* What a role_ref holds for PUBLIC.  No role has this OID. */
#define RQ_ROLE_PUBLIC ((Oid) 1)

typedef enum RqPrivilege
{
	RQ_MAY_ENQUEUE = 1 << 0,
	RQ_MAY_CONSUME = 1 << 1,
	RQ_MAY_MANAGE = 1 << 2,
	RQ_MAY_READ = 1 << 3, /* a grant of RQ_MAY_MANAGE includes it */
	RQ_MAY_PUBLISH = 1 << 4,
	RQ_MAY_SUBSCRIBE = 1 << 5,
	RQ_MAY_OWN = 1 << 6 /* cannot be granted */
} RqPrivilege;

#define RQ_QUEUE_PRIVILEGES                                                   \
	(RQ_MAY_ENQUEUE | RQ_MAY_CONSUME | RQ_MAY_MANAGE | RQ_MAY_READ)
#define RQ_TOPIC_PRIVILEGES (RQ_MAY_PUBLISH | RQ_MAY_SUBSCRIBE)

typedef struct RqAcl
{
	Oid owner; /* InvalidOid once dropped */
	List *grants;
} RqAcl;

extern void rq_acl_load(RqAcl *acl, int32 object_id, Oid owner,
						MemoryContext context);
extern bool rq_acl_allows(const RqAcl *acl, Oid role, int any_of);

extern int rq_privilege_named(const char *name);
extern const char *rq_privilege_name(RqPrivilege privilege);

#endif /* RQ_ACL_H */
