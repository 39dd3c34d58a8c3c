/*
 * tenant_starts.c
 *		The rate windows of tenants.
 *
 * A tenant has one from its first start under a rate limit until its last has
 * ceased to count.  It cannot be evicted meanwhile, and a rate_period may be long.
 * So that one queue cannot take the whole table of tenants that way, a queue may
 * have only a few times as many windows as are still free.  Its other tenants then
 * wait for one, and other queues find room.
 *
 * A busy tenant would keep its window for ever.  So while any tenant waits, the one
 * whose window ends first starts no more jobs until it has given that up.
 *
 * The caller holds the tenants' lock exclusively.
 */
#include "postgres.h"

#include "storage/shmem.h"

#include "shared/limits.h"
#include "shared/settings.h"
#include "shared/shmem.h"
#include "shared/tenant_private.h"

#define WINDOWS_PER_FREE_ONE 4

/* Those who waited for a window get this long to take it, before its last user. */
#define HEAD_START (50 * RQ_MILLISECOND)

typedef struct Windows
{
	int used; /* that have ever been */
	int in_use;
	dlist_head free;
	dlist_head queues; /* the rotations that have any */
	RqTenantStarts windows[FLEXIBLE_ARRAY_MEMBER];
} Windows;

static Windows *shared;

static Size
windows_size(void)
{
	return add_size(offsetof(Windows, windows),
					mul_size(rq_max_tenants, sizeof(RqTenantStarts)));
}

static void
windows_init(void *memory)
{
	shared = memset(memory, 0, offsetof(Windows, windows));
	dlist_init(&shared->free);
	dlist_init(&shared->queues);
}

const RqShmemPart rq_tenant_starts_shmem = {"retry_queue tenants' starts",
											windows_size, windows_init};

/* Take away a tenant's window, if it has one. */
void
rq_starts_free(RqTenant *tenant)
{
	if (tenant->starts == NULL)
		return;
	dlist_delete(&tenant->starts->link);
	dlist_push_head(&shared->free, &tenant->starts->link);
	tenant->starts = NULL;
	shared->in_use--;
	if (--tenant->rotation->nwindows == 0)
		dlist_delete(&tenant->rotation->windows_link);
}

/* Until when the tenant's starts may count; not after "now" if they do not. */
TimestampTz
rq_starts_until(RqTenant *tenant, TimestampTz now)
{
	RqTenantStarts *starts = tenant->starts;

	if (starts == NULL)
		return RQ_ALWAYS;
	if (unlikely(starts->last > now + RQ_MAX_START_DELAY))
	{
		/* The clock has been set back. */
		rq_rate_rewind(&starts->window, now);
		starts->until -= starts->last - now;
		starts->last = now;
	}
	return starts->until;
}

/* Free a queue's windows that are past, and return when the next one will be. */
static TimestampTz
free_past_windows(RqRotation *rotation, TimestampTz now)
{
	for (int left = rotation->nwindows; left > 0; left--)
	{
		RqTenant *tenant =
			dlist_head_element(RqTenantStarts, link, &rotation->windows)
				->tenant;
		TimestampTz until = rq_starts_until(tenant, now);

		if (until > now)
			return until;

		/* A slice of it may yet give starts back. */
		if (tenant->places > 0)
			dlist_move_tail(&rotation->windows, &tenant->starts->link);
		else
			rq_starts_free(tenant);
	}
	return now + RQ_MAX_START_DELAY;
}

static bool
has_room(const RqRotation *rotation)
{
	return rotation->nwindows <
		   WINDOWS_PER_FREE_ONE * (rq_max_tenants - shared->in_use - 1);
}

/*
 * When a tenant can record a start; RQ_ALWAYS for now.  "tenant" is NULL for one
 * that is not in the table.
 */
TimestampTz
rq_starts_room_at(RqRotation *rotation, RqTenant *tenant, TimestampTz now)
{
	TimestampTz until = tenant ? rq_starts_until(tenant, now) : RQ_ALWAYS;
	TimestampTz next;
	dlist_mutable_iter iter;

	if (until != RQ_ALWAYS)
		return tenant->starts->is_wanted ? until + HEAD_START : RQ_ALWAYS;

	next = free_past_windows(rotation, now);
	if (!has_room(rotation))
		dlist_foreach_modify(iter, &shared->queues)
		{
			TimestampTz other = free_past_windows(
				dlist_container(RqRotation, windows_link, iter.cur), now);

			next = Min(next, other);
		}
	return has_room(rotation) ? RQ_ALWAYS : next;
}

/* One of the queue's tenants has found no room. */
void
rq_starts_ask_for_room(RqRotation *rotation)
{
	if (rotation->nwindows > 0)
		dlist_head_element(RqTenantStarts, link, &rotation->windows)
			->is_wanted = true;
}

/* The window in which to record a start that is made now.  There must be room. */
RqRateWindow *
rq_starts_use(RqTenant *tenant, int64 period, TimestampTz now)
{
	RqRotation *rotation = tenant->rotation;
	RqTenantStarts *starts = tenant->starts;

	if (starts != NULL)
		dlist_delete(&starts->link);
	else
	{
		Assert(has_room(rotation));
		starts = dlist_is_empty(&shared->free)
					 ? &shared->windows[shared->used++]
					 : dlist_container(RqTenantStarts, link,
									   dlist_pop_head_node(&shared->free));
		*starts = (RqTenantStarts){.tenant = tenant};
		tenant->starts = starts;
		shared->in_use++;
		if (rotation->nwindows++ == 0)
			dlist_push_tail(&shared->queues, &rotation->windows_link);
	}
	dlist_push_tail(&rotation->windows, &starts->link);
	starts->is_wanted = false;
	starts->last = now;
	starts->until = now + RQ_MAX_START_DELAY + period + 1;
	return &starts->window;
}

/* Starts that were recorded with this ticket may have happened as late as this. */
void
rq_starts_restamp(RqTenant *tenant, uint64 ticket, TimestampTz started_by)
{
	RqTenantStarts *starts = tenant->starts;
	int64 overdue = started_by - (starts->last + RQ_MAX_START_DELAY);

	rq_rate_restamp(&starts->window, ticket, started_by);
	if (overdue > 0)
	{
		starts->last += overdue;
		starts->until += overdue;
		dlist_move_tail(&tenant->rotation->windows, &starts->link);
	}
}
