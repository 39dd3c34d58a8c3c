/*
 * payload_keys.c
 *		Which key of a payload is meant for which argument of a handler.
 *
 * SQL folds the name dryRun to dryrun, and JSON does not.  So a name takes the
 * key that is spelled just like it or, failing that, the one that differs only
 * in case.  If several do, we refuse to guess.  The same goes for the fields of
 * a composite argument, at any depth.
 *
 * The server's jsonb_to_record knows only exact spellings, so where one
 * differs we build an object that has the spellings which it expects.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "handler/payload_keys.h"

static void push_respelled(JsonbParseState **state, JsonbIteratorToken token,
						   JsonbValue *value, Oid type);

static bool
is_spelled(const JsonbValue *key, const char *name)
{
	return strlen(name) == (size_t) key->val.string.len &&
		   memcmp(name, key->val.string.val, key->val.string.len) == 0;
}

/* Letters beyond ASCII have the cases that the database's locale gives them. */
static bool
is_spelled_in_any_case(const JsonbValue *key, const char *name)
{
	size_t length = strlen(name);

	if (length == (size_t) key->val.string.len &&
		pg_strncasecmp(name, key->val.string.val, length) == 0)
		return true;
	return !pg_is_ascii(name) &&
		   strcmp(str_tolower(name, length, DEFAULT_COLLATION_OID),
				  str_tolower(key->val.string.val, key->val.string.len,
							  DEFAULT_COLLATION_OID)) == 0;
}

static bool
belongs_to_any(const JsonbValue *key, const RqNames *names)
{
	for (int i = 0; i < names->count; i++)
		if (is_spelled(key, names->names[i]))
			return true;
	return false;
}

static bool
find_exact(JsonbContainer *object, const char *name, JsonbValue *value)
{
	return getKeyJsonValueFromContainer(object, name, (int) strlen(name),
										value) != NULL;
}

/* A key that is just like another of the names is that one's, and is passed. */
static bool
find_in_other_case(JsonbContainer *object, const RqNames *names, int number,
				   JsonbValue *value)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	const char *name = names->names[number];
	JsonbIteratorToken token;
	JsonbValue found = {.type = jbvNull};
	JsonbValue key;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		if (token != WJB_KEY || !is_spelled_in_any_case(&key, name) ||
			belongs_to_any(&key, names))
			continue;
		if (found.type != jbvNull)
			ereport(
				ERROR, errcode(ERRCODE_AMBIGUOUS_PARAMETER),
				errmsg(
					"keys \"%.*s\" and \"%.*s\" both differ from \"%s\" only in case",
					found.val.string.len, found.val.string.val,
					key.val.string.len, key.val.string.val, name),
				errhint(
					"Leave one out, or spell the one that is meant \"%s\".",
					name));
		found = key;
		JsonbIteratorNext(&iterator, value, true);
	}
	return found.type != jbvNull;
}

/* The type under any domains and arrays. */
static Oid
innermost_type(Oid type)
{
	Oid element;

	while (OidIsValid(element = get_element_type(getBaseType(type))))
		type = element;
	return getBaseType(type);
}

/* Is it a composite type, or made of one? */
bool
rq_type_has_fields(Oid type)
{
	return get_typtype(innermost_type(type)) == TYPTYPE_COMPOSITE;
}

static void
push_member(JsonbParseState **state, char *name, JsonbValue *value, Oid type)
{
	JsonbValue key = {.type = jbvString,
					  .val.string = {(int) strlen(name), name}};

	pushJsonbValue(state, WJB_KEY, &key);
	push_respelled(state, WJB_VALUE, value, type);
}

static void
push_fields(JsonbParseState **state, JsonbContainer *object, Oid type)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(innermost_type(type), -1);
	RqNames fields = {palloc(desc->natts * sizeof(char *)), desc->natts};
	JsonbValue value;

	for (int i = 0; i < desc->natts; i++)
		fields.names[i] = NameStr(TupleDescAttr(desc, i)->attname);

	pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped &&
			(find_exact(object, fields.names[i], &value) ||
			 find_in_other_case(object, &fields, i, &value)))
			push_member(state, fields.names[i], &value,
						TupleDescAttr(desc, i)->atttypid);
	pushJsonbValue(state, WJB_END_OBJECT, NULL);
}

static void
push_respelled(JsonbParseState **state, JsonbIteratorToken token,
			   JsonbValue *value, Oid type)
{
	JsonbContainer *container = value->val.binary.data;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	if (value->type != jbvBinary || !OidIsValid(type) ||
		!rq_type_has_fields(type))
		pushJsonbValue(state, token, value);
	else if (JsonContainerIsObject(container))
		push_fields(state, container, type);
	else
	{
		pushJsonbValue(state, WJB_BEGIN_ARRAY, NULL);
		for (uint32 i = 0; i < JsonContainerSize(container); i++)
			push_respelled(state, WJB_ELEM,
						   getIthJsonbValueFromContainer(container, i), type);
		pushJsonbValue(state, WJB_END_ARRAY, NULL);
	}
}

/*
 * An object in which jsonb_to_record will find the value of this argument, or
 * NULL if the payload has none.  As a rule it is the payload itself.
 * type_with_fields is the argument's type if rq_type_has_fields, else invalid.
 */
Jsonb *
rq_payload_for_argument(Jsonb *payload, const RqNames *arguments, int number,
						Oid type_with_fields)
{
	JsonbParseState *state = NULL;
	JsonbValue value;

	Assert(JB_ROOT_IS_OBJECT(payload));

	if (find_exact(&payload->root, arguments->names[number], &value))
	{
		if (!OidIsValid(type_with_fields))
			return payload;
	}
	else if (!find_in_other_case(&payload->root, arguments, number, &value))
		return NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	push_member(&state, arguments->names[number], &value, type_with_fields);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}
