/*
 * fair.c
 *		Claiming from a queue whose jobs have tenants, or that has a breaker.
 *
 * Such a claim is a series of slices.  For each, shared/slice_choice.c chooses a
 * lane (under dispatch, dispatch_rotation.c does), shared/slice.c admits some jobs of its
 * tenant, and walk.c takes them just as it does in any queue.  The rows of a tenant
 * that is not admitted are never read.
 *
 * What would end a claim that has one lane, such as a key that is busy, ends only
 * its tenant's part in this one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "queue/fair.h"
#include "queue/dispatch_rotation.h"
#include "queue/sharing.h"
#include "queue/tenant.h"
#include "queue/transition.h"
#include "shared/sharing_state.h"
#include "shared/tenant_state.h"
#include "shared/tenant_xact.h"
#include "shared/xact_state.h"

/* A claim lists so many lanes at most, while a discovery is under way. */
#define DISCOVERY_STEP 1024

typedef struct Fair
{
	RqWalk *walk;
	RqClaim *claim;
	RqSlicer slicer;
	RqLaneScan tenant_lane; /* opened for the first tenant, and used for all */
	bool is_open;
} Fair;

/* False if the claim can ignore tenants, which is all that most queues pay. */
bool
rq_fair_is_needed(RqClaim *claim)
{
	const RqQueue *queue = claim->queue;

	if (claim->rotation != NULL)
		return queue->breaker_failures > 0 ||
			   !rq_dispatch_rotation_is_empty(claim->rotation);

	rq_tenant_xact_show(queue->entry, NULL, NULL);
	return queue->breaker_failures > 0 || rq_entry_has_tenants(queue->entry);
}

static void
begin(Fair *fair, RqWalk *walk, RqPosition *plain_fronts)
{
	RqClaim *claim = walk->claim;
	const RqQueue *queue = claim->queue;

	fair->walk = walk;
	fair->claim = claim;
	fair->is_open = false;
	fair->slicer = (RqSlicer){.entry = queue->entry,
							  .generation = queue->generation,
							  .limits = queue->tenant_limits,
							  .has_breaker = queue->breaker_failures > 0,
							  .priority_aging = queue->priority_aging,
							  .mode = claim->mode,
							  .horizon = claim->horizon,
							  .as_of = rq_clock.as_of,
							  .plain_fronts = plain_fronts};
	if (walk->exec->in_worker)
		fair->slicer.usual_cost = rq_sharing_state_read(queue->entry).run_time;

	/* Tenants may be held under limits that this transaction has lifted. */
	if (!walk->exec->in_caller && rq_xact_changed_config(queue->entry))
		rq_tenants_rouse(queue->entry);
}

/* Ask for admission, and find out whatever that needs. */
static RqSliceAnswer
admit(Fair *fair, RqSlice *slice, int wanted)
{
	const RqQueue *queue = fair->claim->queue;

	for (;;)
	{
		RqSliceAnswer answer = rq_slice_begin(&fair->slicer, slice, wanted);

		if (answer == RQ_SLICE_NEEDS_RULES)
		{
			slice->rules_version =
				rq_tenant_rules(queue, slice->tenant, &slice->rules);
			slice->has_rules = true;
		}
		else if (answer == RQ_SLICE_NEEDS_LEASES)
			rq_tenant_count(queue->entry, slice->tenant, RQ_TENANT_LEASED,
							rq_tenant_count_jobs);
		else
			return answer;
		CHECK_FOR_INTERRUPTS();
	}
}

/* The jobs of the claim from "first" on are the slice's, which ends here. */
static void
end_slice(Fair *fair, RqSlice *slice, int first, RqPosition left)
{
	RqClaim *claim = fair->claim;
	RqSlice *kept;

	slice->njobs = claim->njobs - first;
	rq_slice_end(&fair->slicer, slice, left,
				 slice->njobs > 0 ? claim->jobs[first]->form->id : 0);
	if (slice->njobs == 0 || slice->is_unlisted)
		return;

	kept = memcpy(palloc(sizeof(RqSlice)), slice, sizeof(RqSlice));
	claim->slices = lappend(claim->slices, kept);
	claim->admission.limits_tenants |= slice->limits_concurrency;
	for (int i = first; i < claim->njobs; i++)
		claim->jobs[i]->slice = kept;
}

/* Walk one lane.  A NULL cursor is for the mark of the jobs that have no tenant. */
static RqWalked
walk_lane(Fair *fair, RqTenantId tenant, int priority,
		  const RqPosition *cursor, int until)
{
	RqClaim *claim = fair->claim;
	RqLaneScan plain;

	if (tenant == RQ_NO_TENANT)
	{
		RqWalked walked;

		rq_lane_open(&plain, claim->queue, priority, claim->horizon, cursor);
		walked = rq_walk_lane(fair->walk, &plain, until);
		rq_lane_close(&plain);
		return walked;
	}

	if (!fair->is_open)
		rq_lane_open_tenants(&fair->tenant_lane, claim->horizon);
	fair->is_open = true;
	rq_lane_seek_tenant(&fair->tenant_lane, claim->queue,
						&(RqTenantFront){tenant, priority, *cursor});
	return rq_walk_lane(fair->walk, &fair->tenant_lane, until);
}

/* Take one job of the slice's tenant, of any priority, but none of these. */
static bool
probe_any_lane(Fair *fair, const RqSlice *slice, const RqJobSet *avoided)
{
	int until = fair->claim->njobs + 1;

	fair->walk->avoided = avoided;
	for (int priority = RQ_PRIORITIES - 1; priority >= 0; priority--)
		if (walk_lane(fair, slice->tenant, priority, &RQ_LANE_START, until)
				.stopped ||
			fair->claim->njobs == until)
			return true;
	return false;
}

/*
 * Each due job of a probe's lane has been a probe already.  Look for one that has
 * not, then for any but the last, and take that one only if there is no other.
 */
static void
probe_elsewhere(Fair *fair, const RqSlice *slice)
{
	RqJobSet last = {0};

	rq_job_set_add(&last, slice->last_probe);
	if (!probe_any_lane(fair, slice, &slice->probed) &&
		!probe_any_lane(fair, slice, &last))
		probe_any_lane(fair, slice, NULL);
	fair->walk->avoided = NULL;
}

/* Take the jobs that a slice has been granted. */
static RqWalked
take_slice(Fair *fair, RqSlice *slice)
{
	RqWalk *walk = fair->walk;
	RqClaim *claim = fair->claim;
	int first = claim->njobs;
	bool by_mark = slice->tenant == RQ_NO_TENANT && !walk->exec->in_caller;
	RqWalked walked;

	walk->avoided = slice->is_probe ? &slice->probed : NULL;
	walk->has_avoided = false;
	walked = walk_lane(fair, slice->tenant, slice->priority,
					   by_mark ? NULL : &slice->mark,
					   first + Min(slice->granted, slice->most));
	if (walk->has_avoided && claim->njobs == first && !walked.stopped)
		probe_elsewhere(fair, slice);
	walk->avoided = NULL;

	end_slice(fair, slice, first, walked.left);
	if (walk->exec->leased)
		rq_tenant_note_left(
			claim->queue->entry,
			&(RqTenantFront){slice->tenant, slice->priority, walked.left});
	return walked;
}

/* Serve one lane.  Returns false to end the claim. */
static bool
serve(Fair *fair, RqSlice *slice, int wanted)
{
	RqClaim *claim = fair->claim;
	RqSliceAnswer answer;
	RqWalked walked = {RQ_LANE_END, RQ_LANE_END};
	bool has_leftovers;

	if (!rq_sharing_may_serve(claim->queue, claim->mode, slice->cost))
	{
		claim->needs_own_transaction = true;
		return false;
	}

	answer = admit(fair, slice, wanted - claim->njobs);
	if (answer == RQ_SLICE_HELD)
		return true;
	if (answer == RQ_SLICE_GRANTED)
		walked = take_slice(fair, slice);

	if (slice->tenant == RQ_NO_TENANT)
		fair->slicer.plain_fronts[slice->priority] = walked.front;
	else if (claim->rotation != NULL)
		rq_dispatch_rotation_advance(claim->rotation, slice, walked.front);

	/* Another slice of this lane would begin with the rows that this one left. */
	has_leftovers =
		walked.stopped || rq_position_precedes(walked.left, walked.front);
	if (has_leftovers && walked.front.at <= claim->horizon)
		claim->more = true;
	if (rq_walk_is_over(fair->walk))
	{
		claim->more = true;
		return false;
	}
	if (claim->rotation != NULL)
		return !walked.stopped;

	if ((has_leftovers || answer == RQ_SLICE_REFUSED) &&
		!rq_slice_skip(&fair->slicer, slice))
	{
		claim->blocked |= claim->njobs + claim->diverted == 0;
		claim->more = true;
		return false;
	}
	return true;
}

/* Serve lanes until none is due, and return how many; -1 if the claim is over. */
static int
serve_all(Fair *fair, int wanted)
{
	RqClaim *claim = fair->claim;
	RqSlice slice;
	int served = 0;

	while (claim->rotation ? rq_dispatch_rotation_choose(claim->rotation,
														 &fair->slicer, &slice)
						   : rq_slice_choose(&fair->slicer, &slice))
	{
		CHECK_FOR_INTERRUPTS();
		if ((claim->njobs > 0 && slice.aged_priority < claim->min_priority) ||
			!serve(fair, &slice, wanted) || claim->njobs == wanted)
			return -1;
		served++;
	}
	return served;
}

/*
 * Take a step of the queue's discovery, and return how many lanes that lists; -1 if
 * there is no discovery.
 */
static int
discover(const RqClaim *claim, bool may_start)
{
	RqDiscoveryStep step = {claim->queue->entry};
	RqFrontScan scan;
	bool finished = false;
	bool stalled = false;
	int listed = 0;

	if (claim->rotation != NULL ||
		!rq_discovery_begin_step(&step, may_start, claim->horizon))
		return -1;

	rq_front_scan_open(&scan, claim->queue->id, &step.last);
	while (listed < DISCOVERY_STEP && !finished && !stalled)
	{
		finished = !rq_front_scan_next(&scan);
		stalled = !finished && !rq_discovery_list(&step, &scan.front);
		listed += !finished && !stalled;
	}
	rq_scan_close(&scan.scan);

	rq_discovery_end_step(&step, finished, stalled);
	return listed;
}

/* Claim up to so many jobs.  "plain_fronts" are of the jobs that have no tenant. */
void
rq_fair_walk(RqWalk *walk, RqPosition *plain_fronts, int wanted)
{
	RqClaim *claim = walk->claim;
	Fair fair;
	int listed;
	int served;

	begin(&fair, walk, plain_fronts);

	/* The lanes that have been listed may all be held, and the next ones not. */
	listed = discover(claim, true);
	do
		served = serve_all(&fair, wanted);
	while (served >= 0 && listed >= 0 && served + listed > 0 &&
		   (listed = discover(claim, false)) >= 0);

	if (fair.is_open)
		rq_scan_close(&fair.tenant_lane.scan);
	rq_slicer_finish(&fair.slicer);

	claim->more &= !claim->blocked && !claim->needs_own_transaction;
	claim->next_due =
		served < 0 || claim->more ? claim->horizon : fair.slicer.next_due;
}

/* Consider one job, due or not, if its tenant may start one. */
void
rq_fair_consider(RqWalk *walk, RqJob *job)
{
	RqSlice slice = {.tenant = rq_job_tenant(job),
					 .priority = job->form->priority};
	Fair fair;

	begin(&fair, walk, NULL);
	if (admit(&fair, &slice, 1) != RQ_SLICE_GRANTED)
		return;
	rq_walk_consider(walk, job);
	end_slice(&fair, &slice, 0, RQ_LANE_START);
	rq_slicer_finish(&fair.slicer);
}
