/*
 * loads.c
 *		The load that workers and clients put on the server.
 *
 * Each busy worker adds its own load to a total.  The clients' is a moving
 * average of samples, which heavy workers take between transactions, so
 * clients themselves do nothing for it and an idle server takes none.
 *
 * Invariant: the workers' total is the sum of what each has in "added".  The
 * spinlock guards everything, and no other lock is taken under it.
 */
#include "postgres.h"

#include "storage/spin.h"
#include "utils/timestamp.h"

#include "internals/backends.h"
#include "policy/states.h"
#include "shared/loads.h"
#include "shared/shmem.h"

#define SAMPLE_INTERVAL (2 * RQ_MILLISECOND)
#define SAMPLES_AVERAGED 64
#define LONGEST_REST RQ_SECOND

/*
 * A dashboard's burst of queries would linger in that average for several times its
 * own length.  So clients count only if enough of a longer run of samples saw any.
 */
#define PRESENCE_SAMPLES 1024
#define LEAST_PRESENCE 0.1

typedef struct Loads
{
	slock_t mutex;
	int nworkers;
	RqLoad workers;
	RqLoad clients;
	double presence; /* the share of samples in which any client was active */
	TimestampTz sampled_at;
	TimestampTz rest_until;
} Loads;

static Loads *loads;

/* This process's part of the total. */
static RqLoad added;
static bool has_added;

static Size
loads_size(void)
{
	return sizeof(Loads);
}

static void
loads_init(void *memory)
{
	loads = memset(memory, 0, sizeof(Loads));
	SpinLockInit(&loads->mutex);
}

const RqShmemPart rq_loads_shmem = {"retry_queue loads", loads_size,
									loads_init};

/* Take a sample, unless another worker has just done so. */
void
rq_loads_sample_clients(void)
{
	TimestampTz now = GetCurrentTimestamp();
	int runnable;
	int waiting_for_wal;
	bool due;

	SpinLockAcquire(&loads->mutex);
	due =
		now < loads->sampled_at || now >= loads->sampled_at + SAMPLE_INTERVAL;
	if (due)
		loads->sampled_at = now;
	SpinLockRelease(&loads->mutex);
	if (!due)
		return;

	rq_backends_count_active(&runnable, &waiting_for_wal);

	SpinLockAcquire(&loads->mutex);
	loads->clients.runnable +=
		(runnable - loads->clients.runnable) / SAMPLES_AVERAGED;
	loads->clients.wal +=
		(waiting_for_wal - loads->clients.wal) / SAMPLES_AVERAGED;
	loads->presence += ((runnable + waiting_for_wal > 0) - loads->presence) /
					   PRESENCE_SAMPLES;
	SpinLockRelease(&loads->mutex);
}

static const RqLoad *
clients_load(void)
{
	static const RqLoad none;

	return loads->presence >= LEAST_PRESENCE ? &loads->clients : &none;
}

/* The clock may have been set back. */
static bool
is_resting(TimestampTz now)
{
	return now < loads->rest_until && loads->rest_until <= now + LONGEST_REST;
}

/* A turn of this length has written WAL at this multiple of the bulk rate. */
void
rq_loads_rest_after(int64 turn, double bulk)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 rest;

	SpinLockAcquire(&loads->mutex);
	rest = (int64) ((double) turn * rq_load_rest(bulk, clients_load()));
	if (is_resting(now))
		rest += loads->rest_until - now;
	loads->rest_until = now + Min(rest, LONGEST_REST);
	SpinLockRelease(&loads->mutex);
}

/* Add what is in "added" to the total, or with -1 take it out. */
static void
apply(int sign)
{
	Assert(has_added == (sign < 0));

	has_added = sign > 0;
	loads->nworkers += sign;
	loads->workers.runnable += sign * added.runnable;
	loads->workers.running += sign * added.running;
	loads->workers.wal += sign * added.wal;

	/* Rounding errors must not add up. */
	if (loads->nworkers == 0)
		loads->workers = (RqLoad){0};
}

/*
 * Count this load for the calling worker, in place of its last.  Returns false
 * if none is counted because it would compete with the clients.  Deciding and
 * counting are one step, or two workers could each yield for the other.
 */
bool
rq_loads_add_worker(const RqLoad *worker, bool unless_it_competes, int ncpus)
{
	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&loads->mutex);
	if (has_added)
		apply(-1);
	added = *worker;
	if (!unless_it_competes ||
		!((worker->wal >= 1 && is_resting(now)) ||
		  rq_load_competes(worker, &loads->workers, clients_load(), ncpus)))
		apply(1);
	SpinLockRelease(&loads->mutex);
	return has_added;
}

void
rq_loads_remove_worker(void)
{
	if (!has_added)
		return;
	SpinLockAcquire(&loads->mutex);
	apply(-1);
	SpinLockRelease(&loads->mutex);
}
