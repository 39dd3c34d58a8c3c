/*
 * load.c
 *		Whether one more worker would take from the application.
 *
 * While clients are active, workers get the CPUs that those leave, and write
 * WAL in bulk one at a time.  Handlers that only wait use neither, so any
 * number of them may run.  However busy the clients are, the workers keep the
 * CPU of one busy process and a tenth of the machine.
 *
 * A commit must flush all the WAL before it, so even one bulk writer slows every
 * client's.  While clients wait for WAL, each turn of bulk writing is therefore
 * followed by a rest for all workers.
 */
#include "c.h"

#include <math.h>

#include "policy/load.h"

/* Clients below this are as good as idle; a monitor's polling is. */
#define CLIENTS_ACTIVE 0.05

/* A worker below this would give nothing up by yielding. */
#define HEAVY 0.25

/* Measured loads are never whole numbers. */
#define TOLERANCE 0.25

#define LEAST_SHARE 0.1

/* In turns.  A drain keeps about a quarter of its pace. */
#define LONGEST_REST 1.5

bool
rq_load_is_heavy(const RqLoad *worker)
{
	return worker->runnable >= HEAVY || worker->wal >= HEAVY;
}

static bool
is_excess(double worker, double other_workers, double clients, int capacity)
{
	return clients >= CLIENTS_ACTIVE && worker >= HEAVY &&
		   worker + other_workers >
			   Max(capacity - ceil(clients), 1) + TOLERANCE;
}

/* Should this worker yield, given that the others go on? */
bool
rq_load_competes(const RqLoad *worker, const RqLoad *other_workers,
				 const RqLoad *clients, int ncpus)
{
	return other_workers->running >= ncpus * LEAST_SHARE &&
		   (is_excess(worker->runnable, other_workers->runnable,
					  clients->runnable, ncpus) ||
			is_excess(worker->wal, other_workers->wal, clients->wal, 1));
}

/*
 * For how many times its own length a turn is to be followed by a rest, if it
 * wrote WAL at this multiple of the bulk rate.  No rest takes it below that rate.
 */
double
rq_load_rest(double bulk, const RqLoad *clients)
{
	if (bulk <= 1 || clients->wal < CLIENTS_ACTIVE)
		return 0;
	return Min(bulk - 1, LONGEST_REST) * Min(clients->wal, 1);
}
