/*
 * subxact.c
 *		Doing something whose failure must not fail the caller.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "handler/subxact.h"

/*
 * Call a function in a subtransaction, but in the current memory context.
 * Returns the error that undid it, or NULL.
 */
ErrorData *
rq_subxact_try_all(void (*function)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		function(arg);
		ReleaseCurrentSubTransaction();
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
