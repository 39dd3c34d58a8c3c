/*
 * cleanup.c
 *		Keeping what one job leaves in a worker's session from the next.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/async.h"
#include "commands/prepare.h"
#include "storage/lock.h"
#include "utils/portal.h"
#include "utils/snapmgr.h"

#include "handler/cleanup.h"
#include "internals/transaction.h"

/* Do for the handler that has just returned what a commit would. */
void
rq_cleanup_after_call(void)
{
	rq_transaction_fire_deferred_triggers();
	PortalHashTableDeleteAll();
}

/*
 * Drop what outlives a transaction, as DISCARD ALL would.  No handler can make
 * any of it by doing only what is known to be safe, so this is needed only
 * after one that did more.  Call it between transactions.
 */
void
rq_cleanup_session(void)
{
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	PortalHashTableDeleteAll();
	DropAllPreparedStatements();
	Async_UnlistenAll();
	LockReleaseSession(USER_LOCKMETHOD);
	ResetTempTableNamespace();
	PopActiveSnapshot();
	CommitTransactionCommand();
}
