/*
 * acl.c
 *		Who may do what with a queue or topic.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "store/acl.h"
#include "store/layout.h"
#include "store/scan.h"

typedef struct Grant
{
	Oid grantee;
	int privileges;
} Grant;

static const char *const names[] = {"enqueue", "consume",	"manage", "read",
									"publish", "subscribe", "own"};

/* 0 if there is none of that name. */
int
rq_privilege_named(const char *name)
{
	for (size_t i = 0; i < lengthof(names); i++)
		if (strcmp(names[i], name) == 0)
			return 1 << i;
	return 0;
}

const char *
rq_privilege_name(RqPrivilege privilege)
{
	return names[pg_rightmost_one_pos32(privilege)];
}

/* The grants are allocated in the given context. */
void
rq_acl_load(RqAcl *acl, int32 object_id, Oid owner, MemoryContext context)
{
	RqScan scan;

	acl->owner = SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(owner))
					 ? owner
					 : InvalidOid;
	acl->grants = NIL;

	rq_scan_open_visible(&scan, RQ_PRIVILEGE_BY_OBJECT, NULL);
	rq_scan_equal(&scan, 1, Int32GetDatum(object_id));
	while (rq_scan_next(&scan))
	{
		MemoryContext old = MemoryContextSwitchTo(context);
		Grant *grant = palloc(sizeof(Grant));
		bool isnull;

		grant->grantee = DatumGetObjectId(
			rq_scan_column(&scan, Anum_privilege_grantee, &isnull));
		grant->privileges = rq_privilege_named(TextDatumGetCString(
			rq_scan_column(&scan, Anum_privilege_privilege, &isnull)));
		if (grant->privileges & RQ_MAY_MANAGE)
			grant->privileges |= RQ_MAY_READ;
		acl->grants = lappend(acl->grants, grant);
		MemoryContextSwitchTo(old);
	}
	rq_scan_close(&scan);
}

/* Does the role have one of these privileges?  An owner has them all. */
bool
rq_acl_allows(const RqAcl *acl, Oid role, int any_of)
{
	ListCell *cell;

	if (!OidIsValid(role))
		return false;
	if (has_privs_of_role(role, acl->owner))
		return true;

	foreach (cell, acl->grants)
	{
		Grant *grant = lfirst(cell);

		if ((grant->privileges & any_of) != 0 &&
			(grant->grantee == RQ_ROLE_PUBLIC ||
			 has_privs_of_role(role, grant->grantee)))
			return true;
	}
	return false;
}
