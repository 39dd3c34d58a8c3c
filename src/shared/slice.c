/*
 * slice.c
 *		Giving one tenant a part of a claim.
 *
 * slice_limits.c says whether the tenant may start any jobs.  If not, it is held.
 *
 * A slice is charged in advance, at what the tenant's jobs have cost lately, so
 * that other claimers turn to other tenants while its jobs run.  The charge is
 * corrected once they have.  Only workers measure that; any other claimer pays a
 * nominal cost for each job.
 *
 * Between its beginning and its end, a slice is a registered scan of its lane;
 * see marks.c.  The lane records lowerings for two groups of scanners.  New ones
 * change group whenever the other is empty, so overlapping scans cannot keep an
 * old position, and with it the mark, in place for ever.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/limits.h"
#include "shared/queue_entry_private.h"
#include "shared/slice_limits.h"
#include "shared/tenant_xact.h"

/*
 * A slice costs a descent of the index, which is as much as a quick job.  So a
 * worker takes a few jobs more than is the tenant's due, and a batch handler many.
 */
#define EXTRA_TIME 400
#define EXTRA_JOBS (RQ_SLICE_JOBS - 1)
#define EXTRA_BATCH_TIME 2000

/*
 * No job is charged less than this many microseconds.  Smaller differences are
 * mostly noise, which would have tenants drift apart, and jobs that were enqueued
 * together are the quickest to claim and to store when they also run together.
 */
#define LEAST_COST 25

/*
 * A worker that loses its CPU for a moment makes one slice look a hundred times as
 * dear as it was.  So a tenant with very quick jobs may run up this much time beyond
 * their least cost, and pays it off with the slices that take less.
 */
#define MAX_DEBT (20 * RQ_MILLISECOND)

/* The lane that this process is scanning, or NULL. */
static RqTenantLane *scanning;
static int scanning_group;

static uint64 claims; /* that this process has made */

static void
register_scan(RqTenantLane *lane)
{
	int other = 1 - lane->group;

	Assert(scanning == NULL);
	if (lane->scanners[other] == 0)
	{
		lane->group = (uint8) other;
		lane->least[other] = RQ_LANE_END;
	}
	lane->scanners[lane->group]++;
	scanning = lane;
	scanning_group = lane->group;
}

/* The scan left nothing claimable before this position. */
static void
end_scan(RqPosition reached, TimestampTz now)
{
	RqTenantLane *lane = scanning;

	scanning = NULL;
	lane->scanners[scanning_group]--;
	rq_position_lower(&reached, lane->least[scanning_group]);
	if (rq_position_precedes(lane->mark, reached))
	{
		lane->mark = reached;
		rq_rotation_place(lane, now);
	}
}

/* End a scan that an error has cut short, leaving its mark where it is. */
void
rq_slice_abandon(void)
{
	if (scanning == NULL)
		return;
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	end_scan(RQ_LANE_START, RQ_ALWAYS);
	LWLockRelease(rq_tenants_lock);
}

/* How many jobs bring the lane level with its next rival, and a few more. */
static int
quantum(const RqSlicer *slicer, const RqSlice *slice, double cost, int wanted)
{
	const RqExecProperties *exec = rq_exec(slicer->mode);
	double extra = 0;

	if (slice->rivals == 0)
		return wanted;

	if (exec->leased)
		extra = wanted / (8.0 * (slice->rivals + 1));
	else if (exec->together)
		extra = exec->in_worker ? EXTRA_BATCH_TIME / cost : wanted;
	else if (exec->in_worker)
		extra = Min(EXTRA_TIME / cost, EXTRA_JOBS);
	return (int) Min(
		Max((double) (slice->lead - 1) / (double) slice->charge, 0) + 1 +
			extra,
		wanted);
}

static double
cost_of(const RqSlicer *slicer, const RqTenant *tenant)
{
	if (!rq_exec(slicer->mode)->in_worker)
		return RQ_NOMINAL_COST;
	if (tenant->cost > 0)
		return Max(tenant->cost, LEAST_COST);
	return slicer->usual_cost > 0 ? Max(slicer->usual_cost, LEAST_COST)
								  : RQ_NOMINAL_COST;
}

/* Move the level's clock up to the lane that is being served, and charge that. */
static void
charge_in_advance(const RqSlicer *slicer, const RqSlice *slice,
				  RqTenant *tenant, RqTenantLane *lane)
{
	RqLevel *level = &tenant->rotation->levels[slice->priority];
	int64 service = lane ? lane->service : level->plain_service;
	int64 charge = slice->granted * slice->charge;
	bool in_caller = rq_exec(slicer->mode)->in_caller;

	if (lane == NULL && tenant->id != RQ_NO_TENANT)
		return;

	/* A lane that has been idle, or alone, is owed nothing by the others. */
	if (lane != NULL &&
		(in_caller ? service < level->clock : slice->rivals == 0))
		lane->credit = 0;

	/* Nothing else notices that these have been without jobs. */
	if (lane == NULL || in_caller)
		charge += Max(level->clock - service, 0);
	level->clock = Max(level->clock, service);

	/* A stream of newcomers, all at the clock, would otherwise stop it. */
	if (lane != NULL && lane->is_new && slice->rivals > 0)
		level->clock += slice->charge / (slice->rivals + 1);
	if (lane != NULL)
		lane->is_new = false;
	rq_rotation_charge(tenant, slice->priority, charge);
}

static void
grant(const RqSlicer *slicer, RqSlice *slice, RqTenant *tenant,
	  const RqLimits *limits, int places, int wanted)
{
	RqTenantLane *lane = rq_tenant_lane(tenant, slice->priority);
	double cost = cost_of(slicer, tenant);

	slice->charge =
		Max((int64) (cost * RQ_SERVICE_UNIT) / slice->rules.weight, 1);
	wanted = quantum(slicer, slice, cost, wanted);
	if (rq_exec(slicer->mode)->together)
		wanted = Min(wanted, places);

	if (slicer->has_breaker)
	{
		slice->is_probe = tenant->breaker.state == RQ_BREAKER_OPEN;
		slice->last_probe = tenant->breaker.last_probe;
		slice->probed = tenant->breaker.jobs;
		wanted = rq_breaker_take(&tenant->breaker, wanted,
								 slicer->as_of != RQ_NEVER ? slicer->as_of
														   : slice->at);
	}
	slice->granted = wanted;

	slice->limits_concurrency = limits->max_concurrency > 0;
	slice->limits_rate = limits->rate_limit > 0;
	if (slice->limits_rate)
	{
		slice->granted =
			rq_rate_take(rq_starts_use(tenant, limits->rate_period, slice->at),
						 limits->rate_limit, limits->rate_period, slice->at,
						 wanted, &slice->ticket);
		if (slicer->has_breaker)
			rq_breaker_refund(&tenant->breaker, wanted - slice->granted);
	}
	else if (tenant->starts != NULL)
		rq_rate_skip(&tenant->starts->window);
	Assert(slice->granted > 0);

	slice->places_before = rq_tenant_xact_reserved(slicer->entry, tenant);
	rq_slice_reserve(slicer, slice, tenant, slice->granted);
	if (slicer->mode == RQ_EXEC_TRY_NOW)
		slice->charge = 0; /* it takes nobody's turn */
	else
		charge_in_advance(slicer, slice, tenant, lane);
	tenant->served = true;

	if (lane != NULL && !rq_exec(slicer->mode)->in_caller)
	{
		slice->mark = lane->mark;
		register_scan(lane);
	}
}

/* Put the rules that apply into the slice.  False if they have to be read. */
static bool
find_rules(const RqSlicer *slicer, RqSlice *slice, const RqTenant *tenant)
{
	const RqRotation *rotation = tenant->rotation;
	const RqTenantRules *known = rq_tenant_known_rules(rotation, tenant);

	if (slice->has_rules && slice->rules_version == rotation->rules_version)
		return true;
	if (known == NULL ||
		rq_tenant_xact_changed_rules(slicer->entry, tenant->id))
		return false;
	slice->rules = *known;
	return true;
}

static RqSliceAnswer
admit(const RqSlicer *slicer, RqSlice *slice, RqTenant *tenant, int wanted)
{
	RqQueueEntry *entry = slicer->entry;
	RqGateRules rules;
	int64 leases = 0;
	RqGate gate;

	if (!find_rules(slicer, slice, tenant))
		return RQ_SLICE_NEEDS_RULES;
	rules = rq_tenant_gate_rules(
		&slice->rules, rq_tenant_default_limits(tenant->id, slicer->limits));

	if (rules.limits.max_concurrency > 0)
	{
		if (tenant->count_epochs[RQ_TENANT_LEASED] ==
			tenant->rotation->counts_epoch)
			leases = tenant->counts[RQ_TENANT_LEASED];
		else if (rq_entry_may_have_leases(entry))
			return RQ_SLICE_NEEDS_LEASES;
		leases += rq_slice_running_here(slicer, tenant);
	}

	slice->at = GetCurrentTimestamp();
	gate = rq_slice_gate(entry, tenant, &rules, slicer->has_breaker, leases,
						 slice->at, slicer->as_of);
	if (gate.reasons == 0)
	{
		if (tenant->held_until <= slice->at && tenant->held_until != RQ_ALWAYS)
			rq_rotation_hold(tenant, RQ_ALWAYS, slicer->horizon);
		grant(slicer, slice, tenant, &rules.limits, gate.places, wanted);
		return RQ_SLICE_GRANTED;
	}

	if (gate.reasons == 1U << RQ_BLOCK_NO_ROOM && tenant->starts == NULL)
		rq_starts_ask_for_room(tenant->rotation);

	/* Under outdated options or another clock, the answer is ours alone. */
	if (rq_exec(slicer->mode)->in_caller || slicer->as_of != RQ_NEVER ||
		rq_entry_generation(entry) != slicer->generation ||
		gate.until <= slicer->horizon)
		return RQ_SLICE_REFUSED;
	rq_rotation_hold(tenant, gate.until, slicer->horizon);
	return RQ_SLICE_HELD;
}

/*
 * A transaction keeps each tenant that it has served in the table, and dispatch may
 * serve more than fit.  Those that have no limits can do without.
 */
static RqSliceAnswer
admit_unlisted(const RqSlicer *slicer, RqSlice *slice, int wanted)
{
	RqGateRules rules = rq_tenant_gate_rules(&slice->rules, slicer->limits);

	if (!slice->has_rules)
		return RQ_SLICE_NEEDS_RULES;
	if (rules.limits.max_concurrency > 0 || rules.limits.rate_limit > 0 ||
		rq_gate_decide(&rules, NULL, NULL, slicer->horizon).reasons != 0)
		return RQ_SLICE_REFUSED;
	slice->granted = wanted;
	slice->is_unlisted = true;
	return RQ_SLICE_GRANTED;
}

/*
 * Admit up to so many jobs of the slice's tenant.  If that is granted, the caller
 * looks for them and then calls rq_slice_end.
 */
RqSliceAnswer
rq_slice_begin(RqSlicer *slicer, RqSlice *slice, int wanted)
{
	RqRotation *rotation = &slicer->entry->rotation;
	bool in_caller = rq_exec(slicer->mode)->in_caller;
	RqSliceAnswer answer = RQ_SLICE_REFUSED;
	RqTenant *tenant;

	Assert(wanted > 0);
	if (slicer->number == 0)
		slicer->number = ++claims;
	if (slice->tenant != RQ_NO_TENANT)
		rq_tenant_xact_places(slicer->entry, slice->tenant);

	/* A lane that has been chosen may have been evicted since. */
	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	tenant = in_caller ? rq_tenant_obtain(rotation, slice->tenant, RQ_INSIST)
					   : rq_tenant_find(rotation, slice->tenant);
	if (tenant != NULL && (in_caller || tenant->id == RQ_NO_TENANT ||
						   rq_tenant_lane(tenant, slice->priority) != NULL))
		answer = admit(slicer, slice, tenant, wanted);
	else if (in_caller)
		answer = admit_unlisted(slicer, slice, wanted);
	LWLockRelease(rq_tenants_lock);
	return answer;
}

/* So many of the granted jobs will not start. */
static void
refund(const RqSlice *slice, RqTenant *tenant, int unused, TimestampTz now)
{
	if (unused == 0)
		return;
	if (slice->limits_rate)
		rq_rate_refund(&tenant->starts->window, slice->ticket, unused);
	if (slice->is_probe == (tenant->breaker.state == RQ_BREAKER_OPEN))
		rq_breaker_refund(&tenant->breaker, unused);

	/* Someone may have been refused what we did not need. */
	rq_rotation_rouse(tenant, now);
}

/*
 * The slice has taken slice->njobs jobs, of which the first has this id, and has
 * left nothing claimable in its lane before "left".
 */
void
rq_slice_end(const RqSlicer *slicer, RqSlice *slice, RqPosition left,
			 int64 first_job)
{
	int unused = slice->granted - slice->njobs;
	RqTenant *tenant;

	if (slice->is_unlisted)
		return;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	tenant = rq_tenant_find(&slicer->entry->rotation, slice->tenant);
	Assert(tenant != NULL && unused >= 0);

	if (scanning != NULL)
		end_scan(left, slicer->horizon);
	if (unused > 0)
	{
		rq_rotation_charge(tenant, slice->priority, -unused * slice->charge);
		rq_slice_reserve(slicer, slice, tenant, slice->njobs);
		refund(slice, tenant, unused, slicer->horizon);
	}
	if (slice->is_probe && slice->njobs > 0)
		rq_breaker_note_probe(&tenant->breaker, first_job);
	LWLockRelease(rq_tenants_lock);
	rq_slice_note_claimed(slicer, slice);
}

/* The time to charge for a slice that has run. */
static int64
time_to_charge(const RqSlice *slice, RqTenant *tenant)
{
	int64 least = (int64) slice->started * LEAST_COST;
	int64 debt = Max(tenant->debt + slice->run_time - least, 0);

	if (slice->started < RQ_SLICE_JOBS / 2)
		return Max(slice->run_time, least);

	tenant->debt = (int32) Min(debt, MAX_DEBT);
	return least + debt - tenant->debt;
}

/* Correct the charge for a slice that has run, and expect the like of the next. */
static void
charge_run_time(const RqSlice *slice, RqTenant *tenant)
{
	int64 time = time_to_charge(slice, tenant);
	int64 service = time * RQ_SERVICE_UNIT / slice->rules.weight;

	rq_rotation_charge(tenant, slice->priority,
					   service - slice->njobs * slice->charge);
	if (slice->started > 0)
	{
		float each = (float) time / (float) slice->started;

		tenant->cost = tenant->cost > 0 ? (tenant->cost + each) / 2 : each;
	}
}

/* The jobs of these slices have been run, lent or put back. */
void
rq_slices_started(RqQueueEntry *entry, RqExecMode mode, List *slices)
{
	const RqExecProperties *exec = rq_exec(mode);
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	rq_tenants_lock_queue(entry);
	foreach (cell, slices)
	{
		const RqSlice *slice = lfirst(cell);
		RqTenant *tenant = rq_tenant_find(&entry->rotation, slice->tenant);

		Assert(tenant != NULL);
		if (exec->in_worker)
			charge_run_time(slice, tenant);
		if (exec->tentative && slice->started < slice->njobs)
		{
			refund(slice, tenant, slice->njobs - slice->started, now);
			if (slice->is_probe)
				tenant->breaker.last_probe = slice->last_probe;
		}
		if (slice->limits_rate)
			rq_starts_restamp(tenant, slice->ticket,
							  rq_limits_started_by(mode, slice->at, now));
		else if (tenant->starts != NULL)
			rq_rate_skip(&tenant->starts->window);
	}
	rq_tenants_unlock_queue(entry, false);
}
