/*
 * subxact.c
 *		Doing something whose failure must not fail the caller.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "handler/subxact.h"

static ErrorData *
call(void (*function)(void *arg), void *arg, bool keep)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		function(arg);
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/*
 * Call a function in a subtransaction, but in the current memory context.
 * Returns the error that undid it, or NULL.
 */
ErrorData *
rq_subxact_try_all(void (*function)(void *arg), void *arg)
{
	return call(function, arg, true);
}

/* The same, but a cancel or a lack of memory is the caller's to see. */
ErrorData *
rq_subxact_try(void (*function)(void *arg), void *arg)
{
	ErrorData *error = rq_subxact_try_all(function, arg);

	if (error != NULL && (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
						  error->sqlerrcode == ERRCODE_OUT_OF_MEMORY))
		ReThrowError(error);
	return error;
}

/* Call a function that only reads, and give back the locks that it took. */
void
rq_subxact_look(void (*function)(void *arg), void *arg)
{
	ErrorData *error = call(function, arg, false);

	if (error != NULL)
		ReThrowError(error);
}
