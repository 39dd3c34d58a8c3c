/*
 * xact_end.c
 *		Bringing shared memory up to date when a transaction ends.
 *
 * Several modules have something to do then, and the order matters.  A scan
 * that an error cut short is ended before marks are lowered.  Pending changes
 * are applied before reserved places are given back, so that a leased job
 * counts against max_concurrency at every moment.
 */
#include "postgres.h"

#include "access/xact.h"

#include "shared/counts.h"
#include "shared/limits.h"
#include "shared/marks.h"
#include "shared/prepared.h"
#include "shared/slice.h"
#include "shared/tenant_xact.h"
#include "shared/waiters.h"
#include "shared/latches.h"
#include "shared/xact_end.h"
#include "shared/xact_state.h"

static void
end_level(int level, bool committed)
{
	rq_marks_abandon_scan();
	rq_slice_abandon();
	rq_xact_end_level(level, committed);
	rq_tenant_xact_end_level(level, committed);
	if (!committed)
		rq_waiters_abort(level);
}

/* Until COMMIT PREPARED, such leases would be neither reserved nor counted. */
static void
check_prepare(void)
{
	if (rq_limits_hold_leases())
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot PREPARE a transaction that has received from a queue or tenant with max_concurrency"),
			errhint("Commit receive in a transaction of its own."));
}

static void
transaction_callback(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			if (rq_xact_has_changes())
				rq_counts_begin_commit(GetTopTransactionIdIfAny());
			break;
		case XACT_EVENT_PRE_PREPARE:
			check_prepare();
			break;
		case XACT_EVENT_PREPARE:
			rq_prepared_save();
			rq_tenant_xact_release();
			rq_limits_release();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_ABORT:
			if (event == XACT_EVENT_COMMIT)
				rq_latches_hold_back();
			end_level(1, event == XACT_EVENT_COMMIT);
			rq_counts_end_commit();
			rq_tenant_xact_release();
			rq_limits_release();
			break;
		default:
			break;
	}
}

static void
subtransaction_callback(SubXactEvent event, SubTransactionId id,
						SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
	{
		rq_xact_merge_level(GetCurrentTransactionNestLevel());
		rq_tenant_xact_merge_level(GetCurrentTransactionNestLevel());
	}
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		end_level(GetCurrentTransactionNestLevel(), false);
}

void
rq_xact_install(void)
{
	rq_latches_install();
	RegisterXactCallback(transaction_callback, NULL);
	RegisterSubXactCallback(subtransaction_callback, NULL);
}
