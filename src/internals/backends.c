/*
 * backends.c
 *		What the server's other processes are doing at this instant.
 *
 * pg_stat_activity has the same answer, at the cost of copying every query.  We
 * read each backend's wait event as it does, without a lock, and rely on the
 * clients' PGPROCs being the first of the array.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/proc.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "internals/backends.h"

static bool
is_wal_wait(uint32 event)
{
	/* The events' symbols vary between versions, but their names begin alike. */
	uint32 class = event & 0xFF000000;

	return (class == PG_WAIT_LWLOCK || class == PG_WAIT_IO) &&
		   pg_strncasecmp(pgstat_get_wait_event(event), "WAL", 3) == 0;
}

/* A backend that waits for nothing is on a CPU, or wants one. */
void
rq_backends_count_active(int *runnable, int *waiting_for_wal)
{
	RQ_READ_AGAINST(18, "proc.c");

	*runnable = *waiting_for_wal = 0;
	for (int i = 0; i < MaxConnections; i++)
	{
		volatile PGPROC *backend = &ProcGlobal->allProcs[i];
		uint32 event = backend->wait_event_info;

		/* A backend that exits leaves its pid behind, but gives up its latch. */
		if (backend->procLatch.owner_pid == 0)
			continue;
		*runnable += event == 0;
		*waiting_for_wal += is_wal_wait(event);
	}
}

/* The background workers that are neither in our pool nor a parallel query's. */
int
rq_backends_count_resident_workers(void)
{
	int count = 0;

	for (int i = MaxConnections; i < MaxBackends; i++)
	{
		int pid = ProcGlobal->allProcs[i].procLatch.owner_pid;
		const char *type = pid != 0 ? GetBackgroundWorkerTypeByPid(pid) : NULL;

		count += type != NULL && strcmp(type, "parallel worker") != 0 &&
				 strcmp(type, "retry_queue worker") != 0 &&
				 strcmp(type, "retry_queue keeper") != 0;
	}
	return count;
}
