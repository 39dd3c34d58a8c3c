/*
 * access.c
 *		Finding what a call is about, and checking the caller's rights to it.
 *
 * The functions of the interface run as their caller, so current_user is the
 * role that counts, inside a SECURITY DEFINER function too.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/access.h"
#include "queue/transition.h"

/* Every function that may write calls this first; others, rq_catalog_enter. */
void
rq_access_begin_writing(FunctionCallInfo fcinfo)
{
	if (XactReadOnly || RecoveryInProgress() || IsInParallelMode())
		ereport(
			ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg("cannot call retry_queue.%s() in a read-only transaction",
				   get_func_name(fcinfo->flinfo->fn_oid)),
			errhint(
				"Call it on the primary, in a transaction that may write."));
	rq_catalog_enter();
}

bool
rq_access_has(const RqAcl *acl, int any_of)
{
	return rq_acl_allows(acl, GetUserId(), any_of);
}

bool
rq_access_monitors(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

/* May the caller see a queue's jobs, and the text that users have put in it? */
bool
rq_access_reads(const RqQueue *queue)
{
	return rq_access_has(&queue->acl, RQ_MAY_READ);
}

/* May the caller see a queue's figures? */
bool
rq_access_watches(const RqQueue *queue)
{
	return rq_access_reads(queue) || rq_access_monitors();
}

static void
deny(const char *kind, const char *name, const char *object, int any_of)
{
	const char *me = GetUserNameFromId(GetUserId(), true);

	ereport(
		ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		errmsg("permission denied for %s", object),
		any_of == RQ_MAY_OWN
			? errhint("Only the %s's owner can do this.", kind)
			: errhint(
				  "The %s's owner can allow it with SELECT retry_queue.grant_%s(%s, %s, '%s');",
				  kind, kind, name ? quote_literal_cstr(name) : "...",
				  me ? quote_literal_cstr(me) : "...",
				  rq_privilege_name(any_of)));
}

/* as_of would get round another role's pauses, delays and leases. */
static void
check_clock(const RqQueue *queue, int any_of)
{
	if (rq_clock.as_of != RQ_NEVER &&
		!(any_of & (RQ_MAY_ENQUEUE | RQ_MAY_READ)) &&
		!rq_access_has(&queue->acl, RQ_MAY_OWN))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"cannot steer or receive from another role's queue under as_of"),
			errhint("Call dispatch without as_of."));
}

void
rq_access_check_queue(const RqQueue *queue, int any_of)
{
	if (!rq_access_has(&queue->acl, any_of))
		deny("queue", queue->name, psprintf("queue \"%s\"", queue->name),
			 any_of);
	check_clock(queue, any_of);
}

/* The caller's queue whose name differs only in case and space, or NULL. */
static const char *
similar_queue(const char *name)
{
	char *tidy = rq_tidy_keyword(name);
	ListCell *cell;

	foreach (cell, rq_queue_ids())
	{
		RqQueue *queue = rq_queue_by_id(lfirst_int(cell));

		if (queue != NULL && strcmp(rq_tidy_keyword(queue->name), tidy) == 0 &&
			rq_access_has(&queue->acl, RQ_QUEUE_PRIVILEGES))
			return queue->name;
	}
	return NULL;
}

RQ_NORETURN static void no_such_queue(const char *name);

static void
no_such_queue(const char *name)
{
	const char *similar = similar_queue(name);
	const RqTopic *topic = rq_topic_by_name(name);

	if (topic != NULL && rq_access_has(&topic->acl, RQ_TOPIC_PRIVILEGES))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("queue \"%s\" does not exist", name),
			errhint(
				"That is a topic. Use publish(topic, payload), or subscribe(queue, topic)."));

	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
		errmsg("queue \"%s\" does not exist", name),
		similar
			? errhint("Names are exact. Did you mean \"%s\"?", similar)
			: errhint(
				  "Make it with retry_queue.create_queue, or see the view retry_queue.queues."));
}

/* No rights are checked, and the queue is not kept from being dropped. */
RqQueue *
rq_access_find_queue(const char *name)
{
	RqQueue *queue = rq_queue_by_name(name);

	if (queue == NULL)
		no_such_queue(name);
	return queue;
}

/* A queue to use, on which the caller has one of these privileges. */
RqQueue *
rq_access_queue(const char *name, int any_of)
{
	for (;;)
	{
		RqQueue *found = rq_access_find_queue(name);
		RqQueue *queue;

		/* First, so that strangers cannot hold its lock. */
		rq_access_check_queue(found, any_of);
		queue = rq_queue_use(found->id);
		if (queue != NULL && queue != found)
			rq_access_check_queue(queue, any_of);
		if (queue != NULL)
			return queue;
	}
}

/* The same for a job's queue, whose name a stranger does not learn; or NULL. */
RqQueue *
rq_access_queue_of_job(const RqJob *job, int any_of)
{
	RqQueue *queue = rq_queue_by_id(job->form->queue_id);

	if (queue == NULL)
		return NULL;
	if (!rq_access_has(&queue->acl, any_of))
		deny("queue", NULL, psprintf("job " INT64_FORMAT, job->form->id),
			 any_of);
	check_clock(queue, any_of);
	return RecoveryInProgress() ? queue : rq_queue_use(queue->id);
}

/* With no privileges given, none is needed. */
RqTopic *
rq_access_topic(const char *name, int any_of)
{
	RqTopic *topic = rq_topic_by_name(name);

	if (topic == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("topic \"%s\" does not exist", name),
			errhint(
				"Names are exact. Make it with retry_queue.create_topic, or see the view retry_queue.topics."));
	if (any_of != 0 && !rq_access_has(&topic->acl, any_of))
		deny("topic", name, psprintf("topic \"%s\"", name), any_of);
	return topic;
}

/* A role by its exact name or, failing that, as SQL would read the name. */
Oid
rq_access_role(const char *name, bool public_ok)
{
	char *tidy = rq_tidy_keyword(name);
	Oid role =
		strlen(name) < NAMEDATALEN ? get_role_oid(name, true) : InvalidOid;

	if (!OidIsValid(role) && strlen(tidy) < NAMEDATALEN)
		role = get_role_oid(tidy, true);
	if (!OidIsValid(role) && public_ok && strcmp(tidy, "public") == 0)
		role = RQ_ROLE_PUBLIC;
	if (!OidIsValid(role))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("role \"%s\" does not exist", name),
			errhint("Give the name as pg_roles shows it, without quotes."));
	return role;
}

void
rq_access_check_active(const RqQueue *queue)
{
	if (!queue->active)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg(
				"queue \"%s\" came by a dump or replication and is inactive",
				queue->name),
			errhint(
				"A superuser starts it with SELECT retry_queue.activate();"));
}
