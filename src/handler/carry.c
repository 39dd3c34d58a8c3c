/*
 * carry.c
 *		Settings that a job takes from its producer to its handler.
 *
 * The queue's owner lists the names, and a producer supplies only values.  Those
 * are untrusted, so only settings that no code of the server or of an extension
 * reads may be listed: the placeholders that SET makes for an unknown name with a
 * dot in it.  A library that is loaded later can still claim a name, so that is
 * checked again at each use.
 *
 * Every listed name is set for each call, to the empty string if the job has no
 * value, and run.c restores it afterwards.  So a handler sees nothing of the job
 * before it, of a caller of dispatch, or of its role's defaults.  A pull consumer
 * is handed the same with the job, to set in the transaction that does the work.
 * It is handed the job's tenant that way too, for the jobs that it enqueues there.
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/guc.h"

#include "handler/carry.h"
#include "shared/settings.h"
#include "store/text.h"

#define MAX_NAME_BYTES 128
#define MAX_VALUE_BYTES 2048 /* of all of a job's together */

/* Does the server, or a library that this process has loaded, define it? */
static bool
is_defined(const char *name)
{
	return GetConfigOption(name, true, false) != NULL
			   ? !(GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER)
			   : false;
}

/* Is a library or extension of this name installed, loaded or not? */
static bool
names_a_module(const char *prefix)
{
	char share[MAXPGPATH];

	get_share_path(my_exec_path, share);
	return access(psprintf("%s/%s%s", pkglib_path, prefix, DLSUFFIX), F_OK) ==
			   0 ||
		   access(psprintf("%s/extension/%s.control", share, prefix), F_OK) ==
			   0;
}

static bool
is_custom_name(const char *name)
{
	bool at_start = true;

	for (const char *c = name; *c != '\0'; c++)
	{
		bool is_letter = *c == '_' || (*c >= 'a' && *c <= 'z');

		if (!is_letter && (at_start || strchr(".$0123456789", *c) == NULL))
			return false;
		at_start = *c == '.';
	}
	return !at_start && strchr(name, '.') != NULL &&
		   strlen(name) <= MAX_NAME_BYTES;
}

/* A hint that says why this name, in lower case, cannot be carried; or NULL. */
const char *
rq_carry_refusal(const char *name)
{
	if (!is_custom_name(name))
		return "Use the name of a custom setting, such as app.tenant_id, of at most 128 ASCII characters. Built-in settings cannot be carried.";
	if (is_defined(name) || names_a_module(pnstrdup(name, strcspn(name, "."))))
		return "Settings of an extension cannot be carried. Use a prefix of your own, as in app.tenant_id.";
	return NULL;
}

static void
check_undefined(const RqQueue *queue, const char *name)
{
	if (is_defined(name))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("queue \"%s\" carries \"%s\", which an extension defines",
				   queue->name, name),
			errhint("Take it out of carry_settings with alter_queue."));
}

static void
push_setting(JsonbParseState **state, const char *name, const char *value)
{
	rq_jsonb_push_string(state, WJB_KEY, name);
	rq_jsonb_push_string(state, WJB_VALUE, value);
}

/* The present values of the settings that a queue carries; NULL if none has one. */
Jsonb *
rq_carry_capture(const RqQueue *queue)
{
	JsonbParseState *state = NULL;
	Size size = 0;
	ListCell *cell;

	foreach (cell, queue->carry_settings)
	{
		const char *value = GetConfigOption(lfirst(cell), true, false);

		/* A placeholder reads as empty once it has been reset. */
		if (value == NULL || *value == '\0')
			continue;
		check_undefined(queue, lfirst(cell));

		size += strlen(value);
		if (size > MAX_VALUE_BYTES)
			ereport(
				ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg(
					"the settings that queue \"%s\" carries are over the limit of %d bytes",
					queue->name, MAX_VALUE_BYTES),
				errhint("Keep the data in the payload or in a table."));

		if (state == NULL)
			pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
		push_setting(&state, lfirst(cell), value);
	}
	return state ? JsonbValueToJsonb(
					   pushJsonbValue(&state, WJB_END_OBJECT, NULL))
				 : NULL;
}

/* The empty string if the job has none. */
static const char *
value_of(Jsonb *settings, const char *name)
{
	JsonbValue *value =
		settings ? getKeyJsonValueFromContainer(&settings->root, name,
												(int) strlen(name), NULL)
				 : NULL;

	return value && value->type == jbvString
			   ? pnstrdup(value->val.string.val, value->val.string.len)
			   : "";
}

/* As SET LOCAL does. */
static void
set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
}

/* Set the job's settings, until the current nesting level of settings ends. */
void
rq_carry_apply(const RqQueue *queue, const RqJob *job)
{
	Jsonb *settings = queue->carry_settings ? rq_job_settings(job) : NULL;
	ListCell *cell;

	foreach (cell, queue->carry_settings)
	{
		check_undefined(queue, lfirst(cell));
		set_local(lfirst(cell), value_of(settings, lfirst(cell)));
	}
}

/* What that would set, and the tenant, for a pull consumer; NULL if nothing. */
Jsonb *
rq_carry_describe(const RqQueue *queue, const RqJob *job)
{
	text *tenant = rq_job_text(job, RQ_TENANT);
	JsonbParseState *state = NULL;
	Jsonb *settings;
	ListCell *cell;

	if (queue->carry_settings == NIL && tenant == NULL)
		return NULL;
	settings = rq_job_settings(job);
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	if (tenant != NULL)
		push_setting(&state, RQ_TENANT_SETTING, text_to_cstring(tenant));
	foreach (cell, queue->carry_settings)
		push_setting(&state, lfirst(cell), value_of(settings, lfirst(cell)));
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static void
exchange(const char *name, Jsonb *settings, JsonbParseState **former)
{
	const char *value = GetConfigOption(name, true, false);

	/* Setting it may free the old value. */
	push_setting(former, name, value ? pstrdup(value) : "");
	set_local(name, value_of(settings, name));
}

/*
 * Set what rq_carry_describe has given, and return the former values in the same
 * form.  Returns NULL, perhaps with some set, if it is not of that form.  The tenant
 * is set in any case, or a job that has none would get that of the job before it.
 */
Jsonb *
rq_carry_apply_described(Jsonb *settings)
{
	JsonbIterator *iterator =
		settings ? JsonbIteratorInit(&settings->root) : NULL;
	JsonbParseState *former = NULL;
	JsonbValue item;

	if (settings != NULL &&
		JsonbIteratorNext(&iterator, &item, true) != WJB_BEGIN_OBJECT)
		return NULL;
	pushJsonbValue(&former, WJB_BEGIN_OBJECT, NULL);
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		char *name = pnstrdup(item.val.string.val, item.val.string.len);

		JsonbIteratorNext(&iterator, &item, true);
		if (item.type != jbvString)
			return NULL;
		if (strcmp(name, RQ_TENANT_SETTING) == 0)
			continue;
		if (!is_custom_name(name) || is_defined(name))
			return NULL;
		exchange(name, settings, &former);
	}
	exchange(RQ_TENANT_SETTING, settings, &former);
	return JsonbValueToJsonb(pushJsonbValue(&former, WJB_END_OBJECT, NULL));
}

/* Those of the settings that a queue carries; NULL if it carries none of them. */
Jsonb *
rq_carry_subset(const RqQueue *queue, Jsonb *settings)
{
	JsonbParseState *state = NULL;
	Jsonb *subset;
	ListCell *cell;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach (cell, queue->carry_settings)
	{
		const char *value = value_of(settings, lfirst(cell));

		if (*value != '\0')
			push_setting(&state, lfirst(cell), value);
	}
	subset = JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
	return JB_ROOT_COUNT(subset) > 0 ? subset : NULL;
}

/* The names of the settings that its queue carries and it has no value for; or NULL. */
char *
rq_carry_missing(const RqQueue *queue, const RqJob *job)
{
	Jsonb *settings = rq_job_settings(job);
	char *names = NULL;
	ListCell *cell;

	foreach (cell, queue->carry_settings)
		if (*value_of(settings, lfirst(cell)) == '\0')
			names = names ? psprintf("%s, %s", names, (char *) lfirst(cell))
						  : lfirst(cell);
	return names;
}

static bool
same_bytes(const void *a, const void *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

/*
 * May two jobs be in one call of a jsonb[] handler?  A call has one set of
 * settings, and one tenant for the jobs that it enqueues to inherit.
 */
bool
rq_carry_is_same(const RqJob *a, const RqJob *b)
{
	return same_bytes(rq_job_text(a, RQ_TENANT), rq_job_text(b, RQ_TENANT)) &&
		   same_bytes(rq_job_settings(a), rq_job_settings(b));
}
