/*
 * tenant_private.h
 *		What shared memory knows of tenants.  Only src/shared may include this.
 *
 * One lock, the tenants' lock, guards all that is declared here, for every
 * queue, so that one queue can evict another's tenants.  It comes after the lock
 * of a queue's entry.
 */
#ifndef RQ_TENANT_PRIVATE_H
#define RQ_TENANT_PRIVATE_H

#include "lib/ilist.h"
#include "lib/pairingheap.h"
#include "storage/lwlock.h"

#include "policy/breaker.h"
#include "shared/queue_entry.h"
#include "shared/tenant_rules.h"

/* Service is counted in this fraction of a microsecond, divided by the weight. */
#define RQ_SERVICE_UNIT 1024

typedef struct RqRotation RqRotation;
typedef struct RqTenant RqTenant;

/* One tenant's claimable jobs of one priority. */
typedef struct RqTenantLane
{
	pairingheap_node node;
	pairingheap *heap; /* that it is in, or NULL */
	RqTenant *tenant;
	struct RqTenantLane *next; /* of the tenant's, or of the free ones */
	int64 service;			   /* see rotation.c */
	int64 credit;			   /* refunds that its service does not show */
	int64 order; /* when it wakes, or among the ready its first job's id */
	int16 priority;
	bool is_new; /* it has had no slice since it became ready */

	/* As in marks.c, but scanners register in two alternating groups. */
	uint8 group;
	RqPosition mark;
	int scanners[2];
	RqPosition least[2];
} RqTenantLane;

/* A tenant's starts under a rate limit. */
typedef struct RqTenantStarts
{
	RqRateWindow window;
	RqTenant *tenant;
	dlist_node link; /* in its queue's, by "last", or in the free ones */
	TimestampTz last;
	TimestampTz until; /* none counts from then on */
	bool is_wanted;	   /* by another tenant, so this one may start no more */
} RqTenantStarts;

struct RqTenant
{
	RqRotation *rotation; /* of its queue; NULL if it is free */
	RqTenantId id;
	uint64 serial;	/* tells it from others that have had this memory */
	RqTenant *next; /* in its hash bucket, or of the free ones */
	dlist_node link;
	RqTenantLane *lanes;

	/* A claimer has found that it can start no job before this. */
	TimestampTz held_until;
	dlist_node held_link; /* in use unless that is RQ_ALWAYS */

	/* Each of these is known if its epoch is the rotation's. */
	RqTenantRules rules;
	uint32 rules_epoch;
	uint32 count_epochs[RQ_TENANT_COUNTS];
	int64 counts[RQ_TENANT_COUNTS];
	int64 late_counts[RQ_TENANT_COUNTS];

	int places;	 /* that open transactions have reserved */
	bool served; /* it has had a slice */
	float cost;	 /* microseconds that a job takes; 0 if unknown */
	int32 debt;	 /* run time that it has not been charged; see slice.c */
	RqTenantStarts *starts; /* or NULL */
	RqBreaker breaker;
};

/* The lanes of one queue and priority. */
typedef struct RqLevel
{
	pairingheap ready;	  /* least served first */
	pairingheap sleeping; /* first to wake first */
	int nready;
	int64 clock;		/* the service that a lane has when it becomes ready */
	int64 most_service; /* that any has had */
	int64 plain_service; /* of the jobs that have no tenant */
} RqLevel;

/* One queue's tenants. */
struct RqRotation
{
	RqLevel levels[RQ_PRIORITIES];
	RqTenant plain; /* stands for the jobs that have no tenant; has no lanes */
	dlist_head tenants;
	dlist_head held;
	int ntenants;
	int open_breakers; /* of those tenants */
	bool roused;	   /* one is no longer held, and nobody has been woken */

	/* tenant_starts.c */
	dlist_head windows;
	int nwindows;
	dlist_node windows_link;

	uint32 counts_epoch;
	uint32 rules_epoch;
	uint32 rules_version; /* advances with any change of any tenant's rules */
	bool has_no_rules;	  /* the queue is known to have none stored */

	/* Lanes that have jobs and are not in the table; see tenant_discovery.c. */
	bool incomplete;		 /* there may be some */
	TimestampTz unlisted_at; /* when one needs a new discovery */
	bool discovering;
	bool
		discovery_missed; /* one has been left out since this discovery began */
	uint32 discovery_step;
	TimestampTz discovery_resumes_at;
	RqTenantId discovery_tenant; /* the last lane that it has listed */
	int discovery_priority;
};

/* How hard to try when the table is full. */
typedef enum RqUrgency
{
	RQ_IF_ROOM, /* evict nobody */
	RQ_EVICT,	/* evict a tenant that is not waiting for its first slice */
	RQ_INSIST	/* evict anyone whose limits stay exact without it */
} RqUrgency;

/* rotation.c */
extern void rq_rotation_init(RqRotation *rotation);
extern void rq_rotation_remove(RqTenantLane *lane);
extern void rq_rotation_place(RqTenantLane *lane, TimestampTz now);
extern void rq_rotation_lower(RqTenantLane *lane, RqPosition position,
							  TimestampTz now);
extern void rq_rotation_hold(RqTenant *tenant, TimestampTz until,
							 TimestampTz now);
extern void rq_rotation_rouse(RqTenant *tenant, TimestampTz now);
extern void rq_rotation_miss(RqRotation *rotation, TimestampTz due);
extern RqTenantLane *rq_rotation_first(RqLevel *level, TimestampTz horizon);
extern RqPosition rq_rotation_front(RqLevel *level);
extern void rq_rotation_charge(RqTenant *tenant, int priority, int64 service);

/* tenant_starts.c */
extern void rq_starts_free(RqTenant *tenant);
extern TimestampTz rq_starts_until(RqTenant *tenant, TimestampTz now);
extern TimestampTz rq_starts_room_at(RqRotation *rotation, RqTenant *tenant,
									 TimestampTz now);
extern void rq_starts_ask_for_room(RqRotation *rotation);
extern void rq_starts_restamp(RqTenant *tenant, uint64 ticket,
							  TimestampTz started_by);
extern RqRateWindow *rq_starts_use(RqTenant *tenant, int64 period,
								   TimestampTz now);

/* tenant_table.c */
extern LWLock *rq_tenants_lock;
extern RqTenant *rq_tenant_find(RqRotation *rotation, RqTenantId id);
extern RqTenant *rq_tenant_obtain(RqRotation *rotation, RqTenantId id,
								  RqUrgency urgency);
extern RqTenantLane *rq_tenant_obtain_lane(RqTenant *tenant, int priority,
										   RqPosition mark, RqUrgency urgency);
extern void rq_tenant_give_notice(const RqRotation *taker, int64 moment);
extern void rq_tenant_reset_breaker(RqTenant *tenant);
extern void rq_tenants_forget(RqQueueEntry *entry);
extern void rq_tenants_reconsider(RqQueueEntry *entry);
extern void rq_tenants_reset_breakers(RqQueueEntry *entry);
extern void rq_tenants_doubt_counts(RqQueueEntry *entry);
extern bool rq_tenants_summarize(RqQueueEntry *entry);

/* tenant_state.c */
extern void rq_tenants_lock_queue(RqQueueEntry *entry);
extern void rq_tenants_unlock_queue(RqQueueEntry *entry, bool wake);

/* tenant_xact.c: the places that this transaction has reserved. */
typedef struct RqTenantPlaces
{
	RqTenant *tenant;
	uint64 serial;
	int places;
	uint64 claim; /* the number of the last claim that had a slice of it */
	int claimed;  /* jobs that that claim has taken */
} RqTenantPlaces;

extern RqTenantPlaces *rq_tenant_xact_places(RqQueueEntry *entry,
											 RqTenantId id);
extern int rq_tenant_xact_reserved(RqQueueEntry *entry,
								   const RqTenant *tenant);

static inline RqTenantLane *
rq_tenant_lane(const RqTenant *tenant, int priority)
{
	RqTenantLane *lane = tenant->lanes;

	while (lane != NULL && lane->priority != priority)
		lane = lane->next;
	return lane;
}

/* The tenant's stored rules, or NULL if they have to be read. */
static inline const RqTenantRules *
rq_tenant_known_rules(const RqRotation *rotation, const RqTenant *tenant)
{
	if (rotation->has_no_rules || tenant == &rotation->plain)
		return &rotation->plain.rules;
	return tenant != NULL && tenant->rules_epoch == rotation->rules_epoch
			   ? &tenant->rules
			   : NULL;
}

/* A tenant that arrives during a discovery must not take the room that it needs. */
static inline RqUrgency
rq_newcomer_urgency(const RqRotation *rotation)
{
	return rotation->discovering ? RQ_IF_ROOM : RQ_EVICT;
}

#endif /* RQ_TENANT_PRIVATE_H */
