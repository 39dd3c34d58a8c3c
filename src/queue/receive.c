/*
 * receive.c
 *		Finding jobs for a pull consumer, and waiting for them.
 *
 * A consumer that waits takes one look at its queue after another, and sleeps
 * in between (shared/waiters.c).  It holds no lock while it sleeps, or an idle
 * consumer would hold up VACUUM FULL, and every producer behind that.  So each
 * look is made in a subtransaction, which is rolled back if it has written
 * nothing.  A look that has written ends the wait, with or without jobs.
 *
 * The server does not notice that a client has gone until it writes to it, which
 * is after the commit.  Each job leased by then would spend an attempt without
 * being delivered.  So the connection is tested, and if it has been closed the
 * session ends there and then, as it would have at that write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "queue/admission.h"
#include "queue/claim.h"
#include "queue/lease.h"
#include "queue/maintenance.h"
#include "queue/receive.h"
#include "queue/transition.h"
#include "shared/steady_clock.h"
#include "shared/waiters.h"

/*
 * From libpq/libpq.h, which would make the build need the headers of OpenSSL and
 * Kerberos.  The server's development packages do not bring the latter.
 */
extern bool pq_check_connection(void);

/* What is kept from one look to the next. */
typedef struct Consumer
{
	const RqReceive *receive;
	int32 queue_id; /* 0 before the first look */
	int delivered;
	RqWait wait;
} Consumer;

/*
 * End the session if its client has closed the connection.  The error is FATAL,
 * so no EXCEPTION clause around the call can keep the leases.
 */
static void
check_client(void)
{
	if (MyProcPort != NULL && WaitEventSetCanReportClosed() &&
		!pq_check_connection())
	{
		ClientConnectionLost = true;
		InterruptPending = true;
	}
	CHECK_FOR_INTERRUPTS();
}

static void
lend(Consumer *consumer, const RqClaim *claim)
{
	const RqReceive *receive = consumer->receive;

	rq_lease_lend(claim->queue, claim->jobs, claim->njobs, receive->lease);
	for (int i = 0; i < claim->njobs; i++)
	{
		rq_order_unlock(claim->jobs[i]);
		receive->deliver(claim->jobs[i], receive->arg);
	}
	rq_claim_started(claim, claim->njobs);
	consumer->delivered += claim->njobs;
}

/* Deliver what is due.  If that is nothing, returns when to look again. */
static TimestampTz
deliver_due(Consumer *consumer, const RqQueue *queue, bool will_wait)
{
	int max_jobs = consumer->receive->max_jobs;
	RqClaim claim = {.queue = queue,
					 .mode = will_wait ? RQ_EXEC_LEASE_OR_WAIT : RQ_EXEC_LEASE,
					 .horizon = rq_now()};
	RqGate gate = rq_admission_rules_gate(queue, claim.horizon);

	if (gate.reasons != 0)
		return gate.until;

	do
	{
		int wanted = Min(max_jobs - consumer->delivered, RQ_MAX_LENT_AT_ONCE);

		MemoryContextReset(CurrentMemoryContext);
		if (rq_claim(&claim, wanted) > 0)
		{
			lend(consumer, &claim);
			claim.mode = RQ_EXEC_LEASE;
		}

		/* With jobs in hand, leave a long run of parking to the next call. */
		if (claim.njobs == 0 && consumer->delivered > 0)
			break;
		claim.more |= claim.njobs == wanted;
	} while (consumer->delivered < max_jobs && claim.more);

	if (claim.admission.granted == 0)
		return claim.admission.refused_until;

	/* What stands in the way of a due job will end without a wake-up. */
	if (claim.blocked)
		return claim.horizon + RQ_LAPSE_INTERVAL;
	return claim.next_due;
}

/* Look at the queue once.  Returns true if the consumer is to sleep next. */
static bool
look(Consumer *consumer, bool will_wait)
{
	const RqReceive *receive = consumer->receive;
	RqWait *wait = &consumer->wait;
	RqQueue *queue = consumer->queue_id == 0
						 ? receive->open(receive->arg)
						 : rq_queue_use(consumer->queue_id);
	TimestampTz next_task;
	TimestampTz next_job;

	/* It may have been dropped, or given a handler, while we slept. */
	if (queue == NULL || queue->handler != NULL ||
		(consumer->queue_id != 0 && queue->key.install != wait->key.install))
		return false;
	consumer->queue_id = queue->id;

	*wait = (RqWait){queue->entry, queue->key, rq_entry_wakeups(queue->entry)};
	next_task = rq_maintain_before_receive(queue, will_wait);
	next_job = deliver_due(consumer, queue, will_wait);
	wait->next = Min(next_task, next_job);

	/* The wake-up for a change of options may have come before we counted them. */
	if (rq_entry_generation(queue->entry) != queue->generation)
		wait->next = RQ_ALWAYS;

	if (will_wait && !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return true;
	rq_maintain_after_receive(queue);
	return false;
}

/* The same, but if the consumer is to sleep, it is left with no locks. */
static bool
look_in_subtransaction(Consumer *consumer)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool keep = false;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		keep = !look(consumer, true);
		if (keep)
			ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		CurrentResourceOwner = owner;
		ReThrowError(error);
	}
	PG_END_TRY();

	if (!keep)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return !keep;
}

/* Lease due jobs, waiting for the first if asked to. */
void
rq_receive(const RqReceive *receive)
{
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue receive", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	int64 deadline = rq_steady_clock() + receive->wait;
	Consumer consumer = {receive};

	for (;;)
	{
		if (rq_steady_clock() >= deadline)
		{
			look(&consumer, false);
			break;
		}
		if (!look_in_subtransaction(&consumer))
			break;
		rq_waiters_sleep(&consumer.wait, deadline);

		/* Even a lease that is rolled back would count against a rate limit. */
		check_client();
	}
	rq_waiters_leave();

	/* The client may have gone before the call, or while a look waited for a lock. */
	if (consumer.delivered > 0)
		check_client();

	MemoryContextSwitchTo(old);
	MemoryContextDelete(context);
}
