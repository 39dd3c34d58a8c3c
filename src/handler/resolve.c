/*
 * resolve.c
 *		From a handler's name to a function fit to be one.
 *
 * A handler is stored as "schema.name", which survives a dump and a migration
 * that changes its arguments, or with its argument types if the user gave them
 * to choose among overloads.  Each transaction resolves it afresh.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "handler/resolve.h"

/* The name without its argument list, if it has one. */
static char *
bare_name(const char *name)
{
	bool quoted = false;
	const char *end = name;

	for (; *end != '\0' && (quoted || *end != '('); end++)
		quoted ^= *end == '"';
	return pnstrdup(name, end - name);
}

static RqResolution
problem(int sqlerrcode, const char *message, const char *hint)
{
	return (RqResolution){
		.sqlerrcode = sqlerrcode, .problem = message, .hint = hint};
}

static RqResolution
missing(const char *name)
{
	return problem(ERRCODE_UNDEFINED_FUNCTION,
				   psprintf("handler function %s does not exist", name),
				   "Create the function, or give its name with its schema.");
}

static RqResolution
ambiguous(const char *name)
{
	return problem(
		ERRCODE_AMBIGUOUS_FUNCTION,
		psprintf("more than one function is named %s", name),
		"Give the handler with its argument types, as in 'f(jsonb)'.");
}

static RqResolution
unfit(const char *name, const char *why)
{
	return problem(
		ERRCODE_INVALID_FUNCTION_DEFINITION,
		psprintf("function %s cannot be a handler: %s", name, why),
		"A handler takes one jsonb, one jsonb[], or named arguments of ordinary types, and returns one value or void.");
}

void
rq_resolve_check(const RqResolution *resolution)
{
	if (resolution->problem != NULL)
		ereport(ERROR, errcode(resolution->sqlerrcode),
				errmsg("%s", resolution->problem),
				errhint("%s", resolution->hint));
}

static bool
takes_one(Form_pg_proc proc, Oid type)
{
	return proc->pronargs == 1 && proc->proargtypes.values[0] == type;
}

static bool
takes_payloads(Form_pg_proc proc)
{
	return takes_one(proc, JSONBOID) || takes_one(proc, JSONBARRAYOID);
}

/* Of its input arguments; NULL if none has a name. */
char **
rq_resolve_argument_names(HeapTuple function)
{
	bool no_names;
	bool no_modes;
	Datum all_names = SysCacheGetAttr(PROCOID, function,
									  Anum_pg_proc_proargnames, &no_names);
	Datum modes = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proargmodes,
								  &no_modes);
	char **names;

	get_func_input_arg_names(no_names ? 0 : all_names, no_modes ? 0 : modes,
							 &names);
	return names;
}

/* NULL if there is no reason why not. */
static const char *
why_unfit(HeapTuple tuple)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	char **names;

	if (proc->proretset)
		return "it returns a set";
	if (get_typtype(proc->prorettype) == TYPTYPE_PSEUDO &&
		proc->prorettype != VOIDOID && proc->prorettype != RECORDOID)
		return psprintf("it returns type %s",
						format_type_be(proc->prorettype));
	if (isAnyTempNamespace(proc->pronamespace))
		return "it is temporary";
	if (takes_payloads(proc))
		return NULL;

	names = rq_resolve_argument_names(tuple);
	for (int i = 0; i < proc->pronargs; i++)
	{
		Oid type = proc->proargtypes.values[i];

		if (get_typtype(type) == TYPTYPE_PSEUDO)
			return psprintf("it takes type %s", format_type_be(type));
		if (names == NULL || names[i] == NULL)
			return psprintf("argument %d has no name", i + 1);
	}
	return NULL;
}

static RqResolution
examine(HeapTuple tuple, const char *name, Oid role)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	const char *why;

	if (proc->prokind != PROKIND_FUNCTION)
		return problem(ERRCODE_WRONG_OBJECT_TYPE,
					   psprintf("%s is not an ordinary function", name),
					   "Use a function, which may CALL a procedure.");
	if ((why = why_unfit(tuple)) != NULL)
		return unfit(name, why);
	if (!rq_may_use_schema(proc->pronamespace, role) ||
		!rq_may_execute(proc->oid, role))
		return problem(
			ERRCODE_INSUFFICIENT_PRIVILEGE,
			psprintf("the queue's owner may not execute handler function %s",
					 name),
			"Grant the owner EXECUTE on the function and USAGE on its schema.");

	return (RqResolution){.function = proc->oid,
						  .takes_payloads = takes_payloads(proc),
						  .takes_batches = takes_one(proc, JSONBARRAYOID)};
}

/* The functions that have a name.  Those that are not fit count only if alone. */
typedef struct Choice
{
	HeapTuple function; /* the oldest that is fit, if any is */
	int fit;
	int own; /* of those, the ones whose owner could act as the role anyway */
} Choice;

static bool
is_own(HeapTuple function, Oid role)
{
	return has_privs_of_role(((Form_pg_proc) GETSTRUCT(function))->proowner,
							 role);
}

static void
offer(Choice *choice, HeapTuple function, Oid role)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(function);

	if (proc->prokind != PROKIND_FUNCTION || why_unfit(function) != NULL)
	{
		if (choice->function == NULL)
			choice->function = function;
		return;
	}
	if (choice->fit++ == 0 ||
		proc->oid < ((Form_pg_proc) GETSTRUCT(choice->function))->oid)
		choice->function = function;
	choice->own += OidIsValid(role) && is_own(function, role);
}

/* The same text in every session. */
static char *
signature_of(Oid function)
{
	bool quote_all = quote_all_identifiers;
	char *volatile signature = NULL;

	PG_TRY();
	{
		quote_all_identifiers = false;
		signature = format_procedure_qualified(function);
	}
	PG_FINALLY();
	{
		quote_all_identifiers = quote_all;
	}
	PG_END_TRY();
	return signature;
}

/*
 * Among overloads we do not guess.  But a stranger who adds one later must not
 * be able to stop a role's own handler.
 */
static RqResolution
choose(const Choice *choice, const char *name, Oid role)
{
	if (choice->function == NULL)
		return missing(name);
	if (choice->fit > 1 &&
		!(choice->own == 1 && is_own(choice->function, role)))
		return ambiguous(name);
	return examine(choice->function, name, role);
}

static char *
resolve_signature(const char *name)
{
	LOCAL_FCINFO(call, 1);
	Datum function;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){CStringGetTextDatum(name), false};
	function = to_regprocedure(call);
	if (call->isnull)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("handler function %s does not exist", name),
			errhint(
				"Leave out the parentheses, or list the function's argument types."));
	return signature_of(DatumGetObjectId(function));
}

/* Look a name up along the caller's search_path; return the form to store. */
char *
rq_resolve_new(const char *name)
{
	char *bare = bare_name(name);
	Choice choice = {0};
	RqResolution resolution;

	for (FuncCandidateList candidate = FuncnameGetCandidates(
			 rq_parse_name(bare), -1, NIL, false, false, false, true);
		 candidate != NULL; candidate = candidate->next)
	{
		HeapTuple function =
			SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(candidate->oid));

		if (function != NULL)
			offer(&choice, function, InvalidOid);
	}

	if (choice.function != NULL && strcmp(bare, name) != 0)
		return resolve_signature(name);

	/* The rights that count are the owner's, which are checked later. */
	resolution = choose(&choice, name, BOOTSTRAP_SUPERUSERID);
	rq_resolve_check(&resolution);
	return quote_qualified_identifier(
		get_namespace_name(get_func_namespace(resolution.function)),
		get_func_name(resolution.function));
}

/* Find a stored handler for a role to call.  This raises no error itself. */
RqResolution
rq_resolve(const char *stored_name, Oid role)
{
	char *bare = bare_name(stored_name);
	bool has_signature = strcmp(bare, stored_name) != 0;
	List *parts = rq_parse_name(bare);
	Oid schema = get_namespace_oid(strVal(linitial(parts)), true);
	CatCList *candidates = SearchSysCacheList1(
		PROCNAMEARGSNSP, CStringGetDatum(strVal(llast(parts))));
	Choice choice = {0};
	RqResolution resolution;

	for (int i = 0; i < candidates->n_members; i++)
	{
		HeapTuple function = &candidates->members[i]->tuple;
		Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(function);

		if (proc->pronamespace == schema &&
			(!has_signature ||
			 strcmp(signature_of(proc->oid), stored_name) == 0))
			offer(&choice, function, role);
	}
	resolution = choose(&choice, stored_name, role);
	ReleaseSysCacheList(candidates);
	return resolution;
}
