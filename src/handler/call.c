/*
 * call.c
 *		Turning payloads into a handler's arguments, and calling it.
 *
 * The handler is called through the function manager, with no query around
 * it.  Named arguments go through the server's own jsonb_to_record, one at a
 * time so that an error can name its argument.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "storage/sinval.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "handler/call.h"
#include "handler/payload_keys.h"
#include "shared/settings.h"

/* A batch takes no more payloads once it is this large. */
#define MAX_BATCH_BYTES (16 * 1024 * 1024)

typedef struct Argument
{
	Oid type_with_fields; /* its type, if that has fields */
	Expr *default_value;  /* or NULL */
	ExprState *default_state;
	FmgrInfo to_record;
	ReturnSetInfo record_info; /* tells to_record the name and type */
} Argument;

typedef struct RqBinding
{
	FmgrInfo function;
	FunctionCallInfo call;
	Oid result_type;
	bool returns_one_each; /* a batch handler that returns an SQL array */
	FmgrInfo to_jsonb;
	RqNames names;
	Argument *arguments; /* NULL if it takes payloads whole */
	ExprContext *econtext;
} RqBinding;

void
rq_check_payload_size(const char *what, Size size)
{
	if (size > (Size) rq_max_payload_kb * 1024)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("%s of %zu bytes is over the limit of %d kB", what, size,
				   rq_max_payload_kb),
			errhint(
				"Keep the data in a table and pass its key, or raise retry_queue.max_payload_size."));
}

/* If the handler is missing or unfit, its resolution has a problem. */
RqHandler *
rq_handler_for(const RqQueue *queue)
{
	RqHandler *handler = palloc0(sizeof(RqHandler));

	handler->resolved_at = SharedInvalidMessageCounter;
	handler->resolution = rq_resolve(queue->handler, queue->acl.owner);
	handler->context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue handler", ALLOCSET_DEFAULT_SIZES);
	return handler;
}

/*
 * Has the handler been dropped, replaced by another function, or put out of the
 * owner's reach since it was resolved?  Then a failure is not the job's.
 */
bool
rq_handler_has_changed(const RqHandler *handler, const RqQueue *queue)
{
	AcceptInvalidationMessages();
	return handler->resolved_at != SharedInvalidMessageCounter &&
		   rq_resolve(queue->handler, queue->acl.owner).function !=
			   handler->resolution.function;
}

/*
 * A drop is visible a little before we are told of it, or long before if its
 * process loses the CPU.  So after a failure we look in the catalog itself.
 */
bool
rq_handler_is_dropped(const RqHandler *handler)
{
	Relation functions = table_open(ProcedureRelationId, AccessShareLock);
	bool dropped;

	InvalidateCatalogSnapshot();
	dropped = get_catalog_object_by_oid(functions, Anum_pg_proc_oid,
										handler->resolution.function) == NULL;
	table_close(functions, AccessShareLock);
	return dropped;
}

/* After an error, what the function had cached cannot be trusted. */
void
rq_handler_unbind(RqHandler *handler)
{
	handler->binding = NULL;
	handler->converting = NULL;
	MemoryContextReset(handler->context);
}

static Argument *
bind_arguments(HeapTuple tuple, char **names)
{
	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	Argument *arguments = palloc0((proc->pronargs + 1) * sizeof(Argument));
	int first_default = proc->pronargs - proc->pronargdefaults;
	List *defaults = NIL;
	bool isnull;

	if (proc->pronargdefaults > 0)
		defaults = stringToNode(TextDatumGetCString(SysCacheGetAttr(
			PROCOID, tuple, Anum_pg_proc_proargdefaults, &isnull)));

	for (int i = 0; i < proc->pronargs; i++)
	{
		Argument *argument = &arguments[i];
		TupleDesc desc = CreateTemplateTupleDesc(1);

		if (rq_type_has_fields(proc->proargtypes.values[i]))
			argument->type_with_fields = proc->proargtypes.values[i];
		if (i >= first_default)
			argument->default_value = list_nth(defaults, i - first_default);

		TupleDescInitEntry(desc, 1, names[i], proc->proargtypes.values[i], -1,
						   0);
		argument->record_info.type = T_ReturnSetInfo;
		argument->record_info.expectedDesc = BlessTupleDesc(desc);
		fmgr_info(F_JSONB_TO_RECORD, &argument->to_record);
	}
	return arguments;
}

static RqBinding *
make_binding(const RqResolution *resolution)
{
	RqBinding *binding = palloc0(sizeof(RqBinding));
	HeapTuple tuple =
		SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(resolution->function));
	Form_pg_proc proc;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("the handler function has just been dropped"));
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	InvokeFunctionExecuteHook(proc->oid);
	fmgr_info(proc->oid, &binding->function);
	binding->call = palloc0(SizeForFunctionCallInfo(proc->pronargs));
	InitFunctionCallInfoData(*binding->call, &binding->function,
							 proc->pronargs, DEFAULT_COLLATION_OID, NULL,
							 NULL);
	if (!resolution->takes_payloads)
	{
		binding->names =
			(RqNames){rq_resolve_argument_names(tuple), proc->pronargs};
		binding->arguments = bind_arguments(tuple, binding->names.names);
	}
	binding->returns_one_each =
		resolution->takes_batches &&
		OidIsValid(get_base_element_type(proc->prorettype));

	/* to_jsonb learns its argument's type from the call's expression. */
	binding->result_type = proc->prorettype;
	if (proc->prorettype != VOIDOID)
	{
		fmgr_info(F_TO_JSONB, &binding->to_jsonb);
		fmgr_info_set_expr(
			(Node *) makeFuncExpr(
				F_TO_JSONB, JSONBOID,
				list_make1(makeNullConst(proc->prorettype, -1, InvalidOid)),
				InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
			&binding->to_jsonb);
	}
	return binding;
}

static Datum
evaluate_default(RqHandler *handler, Argument *argument, bool *isnull)
{
	RqBinding *binding = handler->binding;

	if (argument->default_state == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(handler->context);

		if (binding->econtext == NULL)
			binding->econtext = CreateStandaloneExprContext();
		argument->default_state =
			ExecInitExpr(expression_planner(argument->default_value), NULL);
		MemoryContextSwitchTo(old);
	}
	return ExecEvalExpr(argument->default_state, binding->econtext, isnull);
}

static Datum
convert(Argument *argument, Jsonb *payload, bool *isnull)
{
	LOCAL_FCINFO(call, 1);
	HeapTupleData record;

	InitFunctionCallInfoData(*call, &argument->to_record, 1, InvalidOid, NULL,
							 (Node *) &argument->record_info);
	call->args[0] = (NullableDatum){JsonbPGetDatum(payload), false};
	record.t_data = DatumGetHeapTupleHeader(FunctionCallInvoke(call));
	record.t_len = HeapTupleHeaderGetDatumLength(record.t_data);
	return heap_getattr(&record, 1, argument->record_info.expectedDesc,
						isnull);
}

static void
set_named_arguments(RqHandler *handler, Jsonb *payload)
{
	const RqNames *names = &handler->binding->names;
	FunctionCallInfo call = handler->binding->call;

	for (int i = 0; i < call->nargs; i++)
	{
		Argument *argument = &handler->binding->arguments[i];
		NullableDatum *slot = &call->args[i];
		Jsonb *object;

		handler->converting = names->names[i];
		if (!JB_ROOT_IS_OBJECT(payload))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the payload is not a JSON object"));

		object = rq_payload_for_argument(payload, names, i,
										 argument->type_with_fields);
		if (object != NULL)
			slot->value = convert(argument, object, &slot->isnull);
		else if (argument->default_value == NULL)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"the payload has no such key, and the argument no default"),
				errdetail(
					"To get the whole payload, a handler takes one argument of type jsonb."));
		else
		{
			handler->converting = NULL; /* an error here is not the job's */
			slot->value = evaluate_default(handler, argument, &slot->isnull);
			handler->converting = names->names[i];
		}

		/* SQL would skip the call, and the job would pass for done. */
		if (slot->isnull && call->flinfo->fn_strict)
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("it is null, and the handler is STRICT"));
	}
	handler->converting = NULL;
}

static int
set_batch(NullableDatum *slot, RqJob **jobs, int njobs)
{
	Datum *payloads = palloc(njobs * sizeof(Datum));
	Size size = 0;
	int n = 0;

	for (; n < njobs && size < MAX_BATCH_BYTES; n++)
	{
		Jsonb *payload = rq_job_payload(jobs[n]);

		size += VARSIZE(payload);
		payloads[n] = JsonbPGetDatum(payload);
	}
	slot->value = PointerGetDatum(
		construct_array(payloads, n, JSONBOID, -1, false, TYPALIGN_INT));
	return n;
}

/* Prepare a call for the first of these jobs or more, and say how many. */
int
rq_handler_set_arguments(RqHandler *handler, RqJob **jobs, int njobs)
{
	if (handler->binding == NULL)
	{
		MemoryContext old = MemoryContextSwitchTo(handler->context);

		Assert(handler->resolution.problem == NULL);
		handler->binding = make_binding(&handler->resolution);
		MemoryContextSwitchTo(old);
	}

	if (handler->resolution.takes_batches)
		return set_batch(handler->binding->call->args, jobs, njobs);
	if (handler->resolution.takes_payloads)
		handler->binding->call->args[0].value =
			JsonbPGetDatum(rq_job_payload(jobs[0]));
	else
		set_named_arguments(handler, rq_job_payload(jobs[0]));
	return 1;
}

/* Give each job the element of the array that is in its payload's place. */
static void
share_out(RqBinding *binding, ArrayType *array, Jsonb **results, int njobs)
{
	int length = ARR_NDIM(array) > 0 ? ARR_DIMS(array)[0] : 0;
	bits8 *nulls = ARR_NDIM(array) == 1 ? ARR_NULLBITMAP(array) : NULL;
	JsonbIterator *iterator;
	JsonbValue element;

	if (length != njobs)
		ereport(
			ERROR, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
			errmsg(
				"the handler returned an array of length %d for %d payloads",
				length, njobs),
			errhint(
				"Return one element for each payload, in their order, or return jsonb for a result of the whole call."));

	iterator = JsonbIteratorInit(
		&DatumGetJsonbP(
			 FunctionCall1(&binding->to_jsonb, PointerGetDatum(array)))
			 ->root);
	JsonbIteratorNext(&iterator, &element, true); /* the array's beginning */
	for (int i = 0; i < njobs; i++)
	{
		JsonbIteratorNext(&iterator, &element, true);
		if (nulls != NULL && att_isnull(i, nulls))
			continue;
		results[i] = JsonbValueToJsonb(&element);
		rq_check_payload_size("result", VARSIZE(results[i]));
	}
}

/*
 * Make the prepared call.  "results" has a place for each job in it, which gets
 * NULL if there is no result.  Where one result is the whole call's, every
 * place points to it, so that it is held and stored once.
 */
void
rq_handler_call(RqHandler *handler, Jsonb **results, int njobs)
{
	RqBinding *binding = handler->binding;
	PgStat_FunctionCallUsage usage;
	Datum value;

	binding->call->isnull = false;
	pgstat_init_function_usage(binding->call, &usage);
	value = FunctionCallInvoke(binding->call);
	pgstat_end_function_usage(&usage, true);

	memset(results, 0, njobs * sizeof(Jsonb *));
	if (binding->call->isnull || binding->result_type == VOIDOID)
		return;
	if (binding->returns_one_each)
	{
		share_out(binding, DatumGetArrayTypeP(value), results, njobs);
		return;
	}

	if (binding->result_type != JSONBOID)
		value = FunctionCall1(&binding->to_jsonb, value);
	results[0] = DatumGetJsonbP(value);
	rq_check_payload_size("result", VARSIZE(results[0]));
	for (int i = 1; i < njobs; i++)
		results[i] = results[0];
}
