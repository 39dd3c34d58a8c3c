/*
 * job_waiters.c
 *		Sessions that sleep until one job ends.
 *
 * They stand in lists by the job's id, each guarded by a spinlock.  A session joins
 * before it looks at its job, and whoever ends a job deletes its row before asking
 * here.  So either the session is found, or it sees that the row is deleted.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/spin.h"

#include "compat.h"
#include "shared/job_waiters.h"

#define LISTS 1024

typedef struct Waiter
{
	dlist_node link;
	Oid database;
	int64 job_id;
	Latch *latch;
	bool woken;
} Waiter;

typedef struct WaiterList
{
	slock_t mutex;
	dlist_head waiters;
} WaiterList;

typedef struct JobWaiters
{
	pg_atomic_uint32 count;
	WaiterList lists[LISTS];
	Waiter waiters[FLEXIBLE_ARRAY_MEMBER]; /* one for each backend */
} JobWaiters;

static JobWaiters *shared;
static WaiterList *joined;

static Size
job_waiters_size(void)
{
	return add_size(offsetof(JobWaiters, waiters),
					mul_size(MaxBackends, sizeof(Waiter)));
}

static void
job_waiters_init(void *memory)
{
	shared = memory;
	pg_atomic_init_u32(&shared->count, 0);
	for (int i = 0; i < LISTS; i++)
	{
		SpinLockInit(&shared->lists[i].mutex);
		dlist_init(&shared->lists[i].waiters);
	}
}

const RqShmemPart rq_job_waiters_shmem = {"retry_queue job waiters",
										  job_waiters_size, job_waiters_init};

static WaiterList *
list_of(int64 job_id)
{
	return &shared->lists[(uint64) job_id % LISTS];
}

/* Have our latch set whenever the job may have ended, until we leave. */
void
rq_job_waiters_join(int64 job_id)
{
	Waiter *me = &shared->waiters[RQ_MY_PROC_NUMBER];

	Assert(joined == NULL);

	*me =
		(Waiter){.database = MyDatabaseId, .job_id = job_id, .latch = MyLatch};
	joined = list_of(job_id);
	SpinLockAcquire(&joined->mutex);
	dlist_push_tail(&joined->waiters, &me->link);
	SpinLockRelease(&joined->mutex);
	pg_atomic_fetch_add_u32(&shared->count, 1);
}

/* A session is woken only once after each call of this.  Call it before a look. */
void
rq_job_waiters_expect(void)
{
	SpinLockAcquire(&joined->mutex);
	shared->waiters[RQ_MY_PROC_NUMBER].woken = false;
	SpinLockRelease(&joined->mutex);
}

void
rq_job_waiters_leave(void)
{
	SpinLockAcquire(&joined->mutex);
	dlist_delete(&shared->waiters[RQ_MY_PROC_NUMBER].link);
	SpinLockRelease(&joined->mutex);
	pg_atomic_fetch_sub_u32(&shared->count, 1);
	joined = NULL;
}

/* Does any session of the cluster wait for any job? */
bool
rq_job_waiters_exist(void)
{
	pg_memory_barrier();
	return pg_atomic_read_u32(&shared->count) > 0;
}

/*
 * The latch of a session that waits for the job, or NULL.  If "waking", of one that
 * has not been returned that way before.
 */
static Latch *
find_waiter(WaiterList *list, int64 job_id, bool waking)
{
	Latch *latch = NULL;
	dlist_iter iterator;

	SpinLockAcquire(&list->mutex);
	dlist_foreach (iterator, &list->waiters)
	{
		Waiter *waiter = dlist_container(Waiter, link, iterator.cur);

		if ((waiter->job_id == job_id || job_id == RQ_ANY_JOB) &&
			waiter->database == MyDatabaseId && !(waking && waiter->woken))
		{
			waiter->woken |= waking;
			latch = waiter->latch;
			break;
		}
	}
	SpinLockRelease(&list->mutex);
	return latch;
}

bool
rq_job_waiters_include(int64 job_id)
{
	return find_waiter(list_of(job_id), job_id, false) != NULL;
}

/* Call this once the job's end has committed. */
void
rq_job_waiters_wake(int64 job_id)
{
	Latch *latch;
	WaiterList *list = job_id == RQ_ANY_JOB ? shared->lists : list_of(job_id);
	WaiterList *end = list + (job_id == RQ_ANY_JOB ? LISTS : 1);

	for (; list < end; list++)
		while ((latch = find_waiter(list, job_id, true)) != NULL)
			SetLatch(latch);
}
