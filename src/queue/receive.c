/*
 * receive.c
 *		Finding jobs for a pull consumer, and waiting for them.
 *
 * A consumer that waits takes one look at its queues after another, and sleeps
 * in between (shared/waiters.c).  It holds no lock while it sleeps, or an idle
 * consumer would hold up VACUUM FULL, and every producer behind that.  So each
 * look is made in a subtransaction, which is rolled back if it has written
 * nothing.  A look that has written ends the wait, with or without jobs.
 *
 * A look shares the jobs that are wanted evenly between the queues, and what one
 * cannot give between the rest.  Where that does not come out even, those that
 * were asked least recently give more.  That time is kept with the queue, so it
 * holds from call to call, whichever session makes them.
 *
 * The server does not notice that a client has gone until it writes to it, which
 * is after the commit.  Each job leased by then would spend an attempt without
 * being delivered.  So the connection is tested, and if it has been closed the
 * session ends there and then, as it would have at that write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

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

/* Nothing wakes a waiter when a queue that it passed over becomes usable. */
#define REOPEN_INTERVAL RQ_SECOND

/* A queue's part in one look. */
typedef struct Share
{
	const RqQueue *queue;
	int64 lease;
	TimestampTz served_at;
	int room;	  /* how many more of its jobs the consumer would take */
	RqWait *wait; /* NULL until the queue has been asked */
	dlist_node link;
} Share;

typedef struct Consumer
{
	const RqReceive *receive;
	bool has_looked;
	int delivered;

	/* Of the last look.  Both arrays have room for every source. */
	Share *shares;
	int nshares;
	RqWait *waits;
	int nwaits;
	bool passed_over; /* a queue could not be opened */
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
lend(Consumer *consumer, const RqClaim *claim, int64 lease)
{
	const RqReceive *receive = consumer->receive;

	rq_lease_lend(claim->queue, claim->jobs, claim->njobs, lease,
				  receive->consumer);
	for (int i = 0; i < claim->njobs; i++)
	{
		rq_order_unlock(claim->jobs[i]);
		receive->deliver(claim->queue, claim->jobs[i], receive->arg);
	}
	rq_claim_started(claim, claim->njobs);
	consumer->delivered += claim->njobs;
}

/* Deliver up to so many due jobs.  If there is none, returns when to look again. */
static TimestampTz
deliver_due(Consumer *consumer, const Share *share, int count, bool will_wait)
{
	const RqQueue *queue = share->queue;
	int max_jobs = consumer->delivered + count;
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
			lend(consumer, &claim, share->lease);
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

/* Ask one queue for so many jobs.  Returns true if it is worth asking for more. */
static bool
ask(Consumer *consumer, Share *share, int wanted, bool will_wait)
{
	const RqQueue *queue = share->queue;
	int before = consumer->delivered;
	TimestampTz next_job;

	will_wait &= consumer->delivered == 0;
	if (share->wait == NULL)
	{
		share->wait = &consumer->waits[consumer->nwaits++];
		*share->wait =
			(RqWait){queue->entry, queue->key, rq_entry_wakeups(queue->entry)};
		share->wait->next = rq_maintain_before_receive(queue, will_wait);
	}

	wanted = Min(wanted, share->room);
	next_job = deliver_due(consumer, share, wanted, will_wait);
	share->wait->next = Min(share->wait->next, next_job);

	/* The wake-up for a change of options may have come before we counted them. */
	if (rq_entry_generation(queue->entry) != queue->generation)
		share->wait->next = RQ_ALWAYS;

	share->room -= consumer->delivered - before;
	return consumer->delivered - before == wanted && share->room > 0;
}

/* Ask the queues in rounds, until there are enough jobs or no more. */
static void
share_out(Consumer *consumer, bool will_wait)
{
	int max_jobs = consumer->receive->max_jobs;
	int in_line = consumer->nshares;
	dlist_head line;

	dlist_init(&line);
	for (int i = 0; i < in_line; i++)
		dlist_push_tail(&line, &consumer->shares[i].link);

	while (consumer->delivered < max_jobs && in_line > 0)
	{
		int wanted = max_jobs - consumer->delivered;
		int asked = Min(in_line, wanted);
		int extra = wanted % asked;

		/* Those that give one more are asked last, so that next time others do. */
		for (int i = 0; i < extra; i++)
			dlist_push_tail(&line, dlist_pop_head_node(&line));

		for (int i = 0; i < asked; i++)
		{
			Share *share =
				dlist_container(Share, link, dlist_pop_head_node(&line));

			CHECK_FOR_INTERRUPTS();
			if (ask(consumer, share, wanted / asked + (i >= asked - extra),
					will_wait))
				dlist_push_tail(&line, &share->link);
			else
				in_line--;
		}
	}
}

static int
least_recent_first(const void *left, const void *right)
{
	const Share *a = left;
	const Share *b = right;

	if (a->served_at != b->served_at)
		return timestamp_cmp_internal(a->served_at, b->served_at);
	return a->queue->id - b->queue->id;
}

/* Returns false if every queue has been dropped, or the like, while we slept. */
static bool
open_queues(Consumer *consumer)
{
	const RqReceive *receive = consumer->receive;
	int opened = receive->open(receive, !consumer->has_looked);

	consumer->has_looked = true;
	consumer->passed_over = opened < receive->nsources;
	consumer->nshares = consumer->nwaits = 0;
	for (int i = 0; i < receive->nsources; i++)
	{
		const RqSource *source = &receive->sources[i];

		if (source->queue != NULL && source->max_jobs > 0)
			consumer->shares[consumer->nshares++] = (Share){
				source->queue, source->lease,
				rq_entry_served_at(source->queue->entry), source->max_jobs};
	}
	qsort(consumer->shares, consumer->nshares, sizeof(Share),
		  least_recent_first);
	return opened > 0;
}

/* Look at the queues once.  Returns true if the consumer is to sleep next. */
static bool
look(Consumer *consumer, bool will_wait)
{
	MemoryContextReset(CurrentMemoryContext);
	if (!open_queues(consumer))
		return false;
	share_out(consumer, will_wait);

	if (will_wait && !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return true;
	for (int i = 0; i < consumer->nshares; i++)
		if (consumer->shares[i].wait != NULL)
			rq_maintain_after_receive(consumer->shares[i].queue);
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
	Consumer consumer = {.receive = receive,
						 .shares = palloc(receive->nsources * sizeof(Share)),
						 .waits = palloc(receive->nsources * sizeof(RqWait))};
	MemoryContext context = AllocSetContextCreate(
		CurrentMemoryContext, "retry_queue receive", ALLOCSET_DEFAULT_SIZES);
	MemoryContext old = MemoryContextSwitchTo(context);
	int64 deadline = rq_steady_clock() + receive->wait;

	for (;;)
	{
		if (rq_steady_clock() >= deadline)
		{
			look(&consumer, false);
			break;
		}
		if (!look_in_subtransaction(&consumer))
			break;
		rq_waiters_sleep(
			consumer.waits, consumer.nwaits,
			consumer.passed_over
				? Min(deadline, rq_steady_clock() + REOPEN_INTERVAL)
				: deadline);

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
