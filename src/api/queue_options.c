/*
 * queue_options.c
 *		The options of create_queue and alter_queue.
 *
 * Each value is checked by itself, and written.  What depends on several, or
 * on other queues, is then checked on the result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/formatting.h"
#include "utils/guc.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "api/queue_options.h"
#include "handler/resolve.h"
#include "policy/errclass.h"
#include "queue/dead.h"
#include "shared/locks.h"
#include "shared/settings.h"
#include "store/define.h"

#define MAX_ERROR_CLASSES 1000

typedef enum Kind
{
	HANDLER,
	COUNT,
	BIG_COUNT,
	DURATION,
	BACKOFF,
	ERROR_CLASSES,
	QUEUE,
	BOOLEAN,
	DURABILITY,
	OWNER,
	MODE,
	SEARCH_PATH
} Kind;

/* In the order of the arguments. */
static const struct
{
	const char *name;
	Kind kind;
	int64 least;
} options[RQ_QUEUE_OPTIONS] = {
	{"handler", HANDLER},
	{"max_attempts", COUNT, 1},
	{"backoff", BACKOFF},
	{"retry_on", ERROR_CLASSES},
	{"give_up_on", ERROR_CLASSES},
	{"timeout", DURATION, RQ_MILLISECOND},
	{"on_dead", QUEUE},
	{"keep_history", DURATION, 0},
	{"max_concurrency", COUNT, 1},
	{"rate_limit", COUNT, 1},
	{"rate_period", DURATION, RQ_MILLISECOND},
	{"max_backlog", BIG_COUNT, 1},
	{"reserved_workers", COUNT, 0},
	{"priority_aging", DURATION, RQ_MILLISECOND},
	{"unique_for", DURATION, 0},
	{"dead_blocks_key", BOOLEAN},
	{"own_transaction", BOOLEAN},
	{"durability", DURABILITY},
	{"owner", OWNER},
	{NULL, MODE},
	{"search_path", SEARCH_PATH},
};

/* The role named as owner, or else the caller. */
Oid
rq_queue_options_owner(FunctionCallInfo fcinfo)
{
	char *name = rq_arg_string(fcinfo, RQ_QUEUE_OWNER_ARGUMENT);
	Oid owner = name ? rq_access_role(name, false) : GetUserId();

	if (!rq_may_set_role(GetUserId(), owner))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("must be able to SET ROLE \"%s\"", name),
			errhint("A queue's handler runs with the rights of its owner."));
	return owner;
}

static Datum
error_classes(FunctionCallInfo fcinfo, int n)
{
	RqArray patterns = rq_arg_full_array(fcinfo, n);

	if (patterns.length > MAX_ERROR_CLASSES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("%s can have at most %d elements", rq_arg_label(fcinfo, n),
				   MAX_ERROR_CLASSES),
			errhint("A class of two characters stands for all its codes."));

	for (int i = 0; i < patterns.length; i++)
	{
		char *given = TextDatumGetCString(patterns.values[i]);
		char *name = rq_tidy_keyword(given);
		char *code = asc_toupper(name, strlen(name));

		if (rq_errclass_sqlstate(name) == NULL && !rq_errclass_is_code(code))
			rq_refuse(
				rq_arg_label(fcinfo, n), given,
				"Use a SQLSTATE such as 40001, a class such as 23, or a condition name such as deadlock_detected.");
		patterns.values[i] =
			CStringGetTextDatum(rq_errclass_sqlstate(name) ? name : code);
	}
	return PointerGetDatum(construct_array(patterns.values, patterns.length,
										   TEXTOID, -1, false, TYPALIGN_INT));
}

static void
validate_search_path(FunctionCallInfo fcinfo, int n)
{
	ErrorContextCallback frame;

	rq_hint_begin(&frame, "Use schema names with commas between them.");
	set_config_option("search_path", rq_arg_string(fcinfo, n), PGC_USERSET,
					  PGC_S_TEST, GUC_ACTION_SET, false, ERROR, false);
	rq_hint_end(&frame);
}

/* Did the client choose its search_path, by SET or a connection option? */
static bool
search_path_was_set(void)
{
	bool was_set;

	/* Not through rq_sql_run, which sets the path itself. */
	SPI_connect();
	was_set =
		SPI_execute(
			"SELECT FROM pg_catalog.pg_show_all_settings()"
			" WHERE name OPERATOR(pg_catalog.=) 'search_path'"
			" AND source OPERATOR(pg_catalog.=) ANY ('{session,client}')",
			false, 0) == SPI_OK_SELECT &&
		SPI_processed > 0;
	SPI_finish();
	return was_set;
}

/*
 * The path to keep with a handler that is being named, or NULL for the
 * owner's.  A client that chose a path wrote its handler for that path.  An
 * empty one is only a precaution, such as a dump's, and finds no table at all.
 */
static const char *
search_path_to_keep(void)
{
	List *schemas;
	ListCell *cell;

	if (!search_path_was_set() ||
		!SplitIdentifierString(pstrdup(namespace_search_path), ',', &schemas))
		return NULL;
	foreach (cell, schemas)
		if (*(char *) lfirst(cell) != '\0')
			return namespace_search_path;
	return NULL;
}

/* The value to store for an option that was given. */
static RqParameter
read_option(FunctionCallInfo fcinfo, int option)
{
	static const char *const durabilities[] = {"full", "relaxed"};
	int n = option + 1;
	int64 least = options[option].least;

	switch (options[option].kind)
	{
		case HANDLER:
			rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), RQ_MAX_KEY);
			return RQ_TEXT(rq_resolve_new(rq_arg_string(fcinfo, n)));
		case COUNT:
			return RQ_INT(rq_arg_int(fcinfo, n, 0, (int) least, PG_INT32_MAX));
		case BIG_COUNT:
			if (PG_GETARG_INT64(n) < least)
				rq_arg_refuse(fcinfo, n, "Use a number of at least 1.");
			break;
		case DURATION:
			rq_arg_duration(fcinfo, n, 0, least);
			break;
		case ERROR_CLASSES:
			return (RqParameter){TEXTARRAYOID, error_classes(fcinfo, n)};
		case QUEUE:
			return RQ_INT(
				rq_access_queue(rq_arg_name(fcinfo, n), RQ_MAY_ENQUEUE)->id);
		case DURABILITY:
			return RQ_TEXT(durabilities[rq_arg_keyword(
				fcinfo, n, durabilities, lengthof(durabilities), 0)]);
		case OWNER:
			return RQ_OID(rq_queue_options_owner(fcinfo));
		case SEARCH_PATH:
			validate_search_path(fcinfo, n);
			break;
		case MODE:
		case BACKOFF:
		case BOOLEAN:
			break;
	}
	return (RqParameter){rq_arg_type(fcinfo, n), PG_GETARG_DATUM(n)};
}

static void
read_reset(FunctionCallInfo fcinfo, bool *reset)
{
	const char *names[RQ_QUEUE_OPTIONS];
	int numbers[RQ_QUEUE_OPTIONS];
	int count = 0;
	RqArray given = {0};

	for (int i = 0; i < RQ_QUEUE_OPTIONS; i++)
		if (options[i].kind != OWNER && options[i].kind != MODE)
		{
			names[count] = options[i].name;
			numbers[count++] = i;
		}
	if (!PG_ARGISNULL(RQ_QUEUE_MODE_ARGUMENT))
		given = rq_arg_full_array(fcinfo, RQ_QUEUE_MODE_ARGUMENT);

	for (int i = 0; i < given.length; i++)
	{
		int option = numbers[rq_keyword(
			"reset", TextDatumGetCString(given.values[i]), names, count)];

		if (!PG_ARGISNULL(option + 1))
			rq_refuse("reset", options[option].name,
					  "Either give the option a value or reset it, not both.");
		reset[option] = true;
	}
}

static void
check_handler(const RqQueue *queue)
{
	RqResolution resolution = rq_resolve(queue->handler, queue->acl.owner);
	HeapTuple tuple =
		SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(queue->acl.owner));
	Form_pg_authid owner;

	rq_resolve_check(&resolution);
	if (RQ_BYPASS_LOGIN_CHECK != 0 || !HeapTupleIsValid(tuple))
		return;

	owner = (Form_pg_authid) GETSTRUCT(tuple);
	if (!owner->rolcanlogin)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("workers cannot run as role \"%s\", which may not log in",
				   NameStr(owner->rolname)),
			errdetail(
				"Before PostgreSQL 17 a background worker needs a role that may."),
			errhint("Run ALTER ROLE %s LOGIN; it needs no password.",
					quote_identifier(NameStr(owner->rolname))));
}

static void
check_on_dead(const RqQueue *queue)
{
	const RqQueue *target = rq_queue_by_id(queue->on_dead);

	if (!rq_acl_allows(&target->acl, queue->acl.owner, RQ_MAY_ENQUEUE))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"the owner of queue \"%s\" may not enqueue to on_dead queue \"%s\"",
				queue->name, target->name),
			errhint("Allow it with retry_queue.grant_queue."));

	/* No cycle can be there already, so any must come back here. */
	rq_lock(RQ_LOCK_LINKS, 0, ExclusiveLock, true);
	rq_catalog_enter();
	for (const RqQueue *next = rq_queue_by_id(queue->on_dead); next != NULL;
		 next = rq_queue_by_id(next->on_dead))
	{
		CHECK_FOR_INTERRUPTS();
		if (next->id == queue->id)
			rq_refuse(
				"on_dead", target->name,
				"Its dead jobs would lead back to this queue. Use one that ends the chain.");
	}
}

static void
check_reservation(const RqQueue *queue)
{
	int64 reserved;

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to reserve workers"),
				errhint("The pool is shared by the whole cluster."));

	rq_lock(RQ_LOCK_LINKS, 0, ExclusiveLock, true);
	reserved = rq_define_reserved_workers();
	reserved += rq_entries_reserved_workers(MyDatabaseId);

	if (reserved >= rq_max_workers)
		rq_refuse(
			"reserved_workers", psprintf("%d", queue->reserved_workers),
			psprintf(
				"That would reserve " INT64_FORMAT
				" of %d workers, and one must stay shared. Reserve fewer, or raise retry_queue.max_workers.",
				reserved, rq_max_workers));
}

static void
check_result(const RqQueue *before, const RqQueue *after, bool handler_given)
{
	bool new_owner = after->acl.owner != before->acl.owner;

	if (after->handler != NULL && (handler_given || new_owner))
		check_handler(after);
	if (after->on_dead != 0 &&
		(after->on_dead != before->on_dead || new_owner))
		check_on_dead(after);
	if (after->reserved_workers > before->reserved_workers)
		check_reservation(after);
	if (after->reserved_workers > 0 && after->handler == NULL)
		rq_refuse("reserved_workers", psprintf("%d", after->reserved_workers),
				  "Workers run only a queue that has a handler.");
}

/* Change a queue, which the caller owns and has locked, to match the call. */
void
rq_queue_options_apply(FunctionCallInfo fcinfo, const RqQueue *queue,
					   bool omitted_are_reset)
{
	RqSetting settings[RQ_QUEUE_OPTIONS];
	bool reset[RQ_QUEUE_OPTIONS] = {0};
	const RqQueue *after;
	int count = 0;

	if (!omitted_are_reset)
		read_reset(fcinfo, reset);

	for (int i = 0; i < RQ_QUEUE_OPTIONS; i++)
	{
		if (options[i].kind == MODE)
			continue;
		if (!PG_ARGISNULL(i + 1) ||
			(omitted_are_reset && options[i].kind == OWNER))
			settings[count++] =
				(RqSetting){options[i].name, read_option(fcinfo, i)};
		else if (options[i].kind == SEARCH_PATH && !PG_ARGISNULL(1) &&
				 !reset[i])
			settings[count++] =
				(RqSetting){options[i].name, RQ_TEXT(search_path_to_keep())};
		else if (omitted_are_reset || reset[i])
			settings[count++] = (RqSetting){options[i].name, {.isnull = true}};
	}
	rq_define_options(queue->id, settings, count);

	after = rq_queue_by_id(queue->id);
	check_result(queue, after, !PG_ARGISNULL(1));
	if (after->dead_blocks_key != queue->dead_blocks_key)
		rq_dead_reconsider(rq_queue_use(queue->id));
}
