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
#include "handler/carry.h"
#include "handler/resolve.h"
#include "policy/errclass.h"
#include "queue/dead.h"
#include "shared/locks.h"
#include "shared/settings.h"
#include "store/define.h"
#include "store/endpoints.h"

#define MAX_ERROR_CLASSES 1000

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

static RqParameter
text_array(RqArray texts)
{
	return (RqParameter){TEXTARRAYOID, PointerGetDatum(construct_array(
										   texts.values, texts.length, TEXTOID,
										   -1, false, TYPALIGN_INT))};
}

/*
 * The functions from here to the table of options each check argument n, which is
 * not NULL, and return the value to store.
 */

static RqParameter
read_any_value(FunctionCallInfo fcinfo, int n, int64 least)
{
	return (RqParameter){rq_arg_type(fcinfo, n), PG_GETARG_DATUM(n)};
}

static RqParameter
read_count(FunctionCallInfo fcinfo, int n, int64 least)
{
	return RQ_INT(rq_arg_int(fcinfo, n, 0, (int) least, PG_INT32_MAX));
}

static RqParameter
read_big_count(FunctionCallInfo fcinfo, int n, int64 least)
{
	if (PG_GETARG_INT64(n) < least)
		rq_arg_refuse(
			fcinfo, n,
			psprintf("Use a number of at least " INT64_FORMAT ".", least));
	return read_any_value(fcinfo, n, least);
}

static RqParameter
read_duration(FunctionCallInfo fcinfo, int n, int64 least)
{
	rq_arg_duration(fcinfo, n, 0, least);
	return read_any_value(fcinfo, n, least);
}

static RqParameter
read_handler_name(FunctionCallInfo fcinfo, int n, int64 least)
{
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), RQ_MAX_KEY);
	return RQ_TEXT(rq_resolve_new(rq_arg_string(fcinfo, n)));
}

static RqParameter
read_queue_name(FunctionCallInfo fcinfo, int n, int64 least)
{
	return RQ_INT(rq_access_queue(rq_arg_name(fcinfo, n), RQ_MAY_ENQUEUE)->id);
}

static RqParameter
read_durability(FunctionCallInfo fcinfo, int n, int64 least)
{
	static const char *const names[] = {"full", "relaxed"};

	return RQ_TEXT(
		names[rq_arg_keyword(fcinfo, n, names, lengthof(names), 0)]);
}

static RqParameter
read_error_classes(FunctionCallInfo fcinfo, int n, int64 least)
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
	return text_array(patterns);
}

static RqParameter
read_search_path(FunctionCallInfo fcinfo, int n, int64 least)
{
	ErrorContextCallback frame;

	rq_hint_begin(&frame, "Use schema names with commas between them.");
	set_config_option("search_path", rq_arg_string(fcinfo, n), PGC_USERSET,
					  PGC_S_TEST, GUC_ACTION_SET, false, ERROR, false);
	rq_hint_end(&frame);
	return read_any_value(fcinfo, n, least);
}

static RqParameter
read_setting_names(FunctionCallInfo fcinfo, int n, int64 least)
{
	RqArray names = rq_arg_full_array(fcinfo, n);
	List *seen = NIL;

	if (names.length > RQ_MAX_CARRIED_SETTINGS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s can have at most %d elements",
					   rq_arg_label(fcinfo, n), RQ_MAX_CARRIED_SETTINGS),
				errhint("Keep other data in the payload or in headers."));

	for (int i = 0; i < names.length; i++)
	{
		char *given = TextDatumGetCString(names.values[i]);
		char *name = rq_tidy_keyword(given);
		const char *refusal = rq_carry_refusal(name);

		if (refusal != NULL)
			rq_refuse(rq_arg_label(fcinfo, n), given, refusal);
		seen = list_append_unique(seen, makeString(name));
	}
	names.length = list_length(seen);
	for (int i = 0; i < names.length; i++)
		names.values[i] = CStringGetTextDatum(strVal(list_nth(seen, i)));
	return text_array(names);
}

#define NUMBER(table, name, ...) OPTION_##name,
#define DESCRIBE(table, name, type, declaration, reader, least)               \
	{#name, read_##reader, least},

enum
{
	RQ_QUEUE_COLUMNS(RQ_SKIP, NUMBER) OPTIONS
};

static const struct
{
	const char *name;
	RqParameter (*read)(FunctionCallInfo fcinfo, int n, int64 least);
	int64 least;
} options[OPTIONS] = {RQ_QUEUE_COLUMNS(RQ_SKIP, DESCRIBE)};

/* The options follow the queue's name, with two other arguments among them. */
static int
argument_of(int option)
{
	return option + 1 < RQ_QUEUE_OWNER_ARGUMENT ? option + 1 : option + 3;
}

StaticAssertDecl(OPTION_search_path + 1 == RQ_QUEUE_OWNER_ARGUMENT,
				 "a new option must go at the end of the list");

static bool
is_given(FunctionCallInfo fcinfo, int option)
{
	return !PG_ARGISNULL(argument_of(option));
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

static void
read_reset(FunctionCallInfo fcinfo, bool *reset)
{
	const char *names[OPTIONS];
	RqArray given = {0};

	for (int i = 0; i < OPTIONS; i++)
		names[i] = options[i].name;
	if (!PG_ARGISNULL(RQ_QUEUE_MODE_ARGUMENT))
		given = rq_arg_full_array(fcinfo, RQ_QUEUE_MODE_ARGUMENT);

	for (int i = 0; i < given.length; i++)
	{
		int option = rq_keyword("reset", TextDatumGetCString(given.values[i]),
								names, OPTIONS);

		if (is_given(fcinfo, option))
			rq_refuse("reset", names[option],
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

	/* The links had no cycle before, so a new one must pass through this queue. */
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
	if (after->to_endpoints && after->handler != NULL)
		rq_refuse(
			"handler", after->handler,
			"A queue with to_endpoints is for the relay. Pass to_endpoints => false, or no handler.");
}

/* Change a queue, which the caller owns and has locked, to match the call. */
void
rq_queue_options_apply(FunctionCallInfo fcinfo, const RqQueue *queue,
					   bool omitted_are_reset)
{
	bool handler_given = is_given(fcinfo, OPTION_handler);
	RqSetting settings[OPTIONS + 1];
	bool reset[OPTIONS] = {0};
	const RqQueue *after;
	int count = 0;

	if (!omitted_are_reset)
		read_reset(fcinfo, reset);

	for (int i = 0; i < OPTIONS; i++)
	{
		RqParameter value = {.isnull = true};

		if (is_given(fcinfo, i))
			value = options[i].read(fcinfo, argument_of(i), options[i].least);
		else if (i == OPTION_search_path && handler_given && !reset[i])
			value = RQ_TEXT(search_path_to_keep());
		else if (!reset[i] && (!omitted_are_reset || i == OPTION_to_endpoints))
			continue; /* set_endpoint sets that one, so a deployment may not know */
		settings[count++] = (RqSetting){options[i].name, value};
	}
	if (omitted_are_reset || !PG_ARGISNULL(RQ_QUEUE_OWNER_ARGUMENT))
		settings[count++] =
			(RqSetting){"owner", RQ_OID(rq_queue_options_owner(fcinfo))};
	rq_define_options(queue->id, settings, count);

	if (rq_queue_by_id(queue->id)->to_endpoints)
		rq_endpoints_turn_on(queue->id);

	after = rq_queue_by_id(queue->id);
	check_result(queue, after, handler_given);
	if (after->dead_blocks_key != queue->dead_blocks_key)
		rq_dead_reconsider(rq_queue_use(queue->id));
}
