/*
 * grants.c
 *		Sharing queues and topics, and the type that stores a role.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "api/access.h"
#include "store/define.h"

/* No role can have either of these names. */
#define NO_ROLE "none"
#define EVERY_ROLE "public"

/* A restore goes on without a role that is missing; its rights are gone. */
RQ_SQL_FUNCTION(role_ref_in)
{
	char *name = PG_GETARG_CSTRING(0);
	Oid role = InvalidOid;

	if (strcmp(name, EVERY_ROLE) == 0)
		PG_RETURN_OID(RQ_ROLE_PUBLIC);
	if (strcmp(name, NO_ROLE) == 0)
		PG_RETURN_OID(InvalidOid);

	if (strlen(name) < NAMEDATALEN)
		role = get_role_oid(name, true);
	if (!OidIsValid(role))
		ereport(
			WARNING, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("role \"%s\" does not exist", name),
			errhint(
				"Its queues have no owner until alter_queue gives them one."));
	PG_RETURN_OID(role);
}

RQ_SQL_FUNCTION(role_ref_out)
{
	Oid role = PG_GETARG_OID(0);
	char *name =
		role == RQ_ROLE_PUBLIC ? EVERY_ROLE : GetUserNameFromId(role, true);

	PG_RETURN_CSTRING(pstrdup(name ? name : NO_ROLE));
}

static Datum
set_grant(FunctionCallInfo fcinfo, bool on_topic, bool granted)
{
	static const char *const of_queues[] = {"enqueue", "consume", "manage",
											"read"};
	static const char *const of_topics[] = {"publish", "subscribe"};
	const char *const *names = on_topic ? of_topics : of_queues;
	int count = on_topic ? lengthof(of_topics) : lengthof(of_queues);
	int32 id;

	rq_access_begin_writing(fcinfo);
	rq_arg_require(fcinfo, 1);
	rq_arg_require(fcinfo, 2);
	id = on_topic ? rq_access_topic(rq_arg_name(fcinfo, 0), RQ_MAY_OWN)->id
				  : rq_access_queue(rq_arg_name(fcinfo, 0), RQ_MAY_OWN)->id;

	rq_define_grant(
		id, rq_access_role(rq_arg_string(fcinfo, 1), true),
		rq_privilege_named(names[rq_arg_keyword(fcinfo, 2, names, count, 0)]),
		granted);
	PG_RETURN_VOID();
}

RQ_SQL_FUNCTION(grant_queue)
{
	return set_grant(fcinfo, false, true);
}

RQ_SQL_FUNCTION(revoke_queue)
{
	return set_grant(fcinfo, false, false);
}

RQ_SQL_FUNCTION(grant_topic)
{
	return set_grant(fcinfo, true, true);
}

RQ_SQL_FUNCTION(revoke_topic)
{
	return set_grant(fcinfo, true, false);
}

/*
 * Find the queue or topic that has an id.  Returns the privileges that there are on
 * such an object, or 0 if there is none.
 */
static int
find_acl(int32 id, RqAcl *acl)
{
	RqQueue *queue;

	rq_catalog_enter();
	if ((queue = rq_queue_by_id(id)) == NULL)
		return rq_topic_acl_by_id(id, acl) ? RQ_TOPIC_PRIVILEGES | RQ_MAY_OWN
										   : 0;
	*acl = queue->acl;
	return RQ_QUEUE_PRIVILEGES | RQ_MAY_OWN;
}

RQ_SQL_FUNCTION(has_privilege)
{
	char *name = rq_arg_string(fcinfo, 1);
	bool any = strcmp(name, "any") == 0;
	int privileges = any ? ~0 : rq_privilege_named(name);
	RqAcl acl;

	PG_RETURN_BOOL(
		find_acl(PG_GETARG_INT32(0), &acl) != 0 &&
		(rq_access_has(&acl, privileges) || (any && rq_access_monitors())));
}

RQ_SQL_FUNCTION(privileges_on)
{
	ArrayBuildState *held =
		initArrayResult(TEXTOID, CurrentMemoryContext, false);
	RqAcl acl;
	int possible = find_acl(PG_GETARG_INT32(0), &acl);

	for (int privilege = 1; privilege <= possible; privilege <<= 1)
		if ((possible & privilege) && rq_access_has(&acl, privilege))
			accumArrayResult(held,
							 CStringGetTextDatum(rq_privilege_name(privilege)),
							 false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(held, CurrentMemoryContext);
}
