/*
 * tenant_survey.c
 *		Finding the tenants that have jobs and are not in shared memory.
 *
 * After a restart, or when the table of tenants is full, a queue has lanes that
 * are not listed there.  It then knows only the earliest time at which one of them
 * can start a job.  At that time claimers begin a survey: they go through the
 * index of tenants' jobs in order, a step in each claim, and list each lane.
 *
 * A survey never passes a due lane.  If there is no room it stalls, until a listed
 * tenant has had a slice and can be evicted.  So however many tenants there are,
 * each is served once in each survey.  Evicting one that still has jobs makes
 * another survey due.
 *
 * Several claimers may take the same step at once.  Listing a lane twice does no
 * harm, and only the first to finish moves the survey on.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shared/queue_entry_private.h"
#include "shared/tenant_state.h"
#include "shared/tenant_survey.h"

/* Nothing announces that there is room again, so idle claimers look this often. */
#define STALL_RECHECK (20 * RQ_MILLISECOND)

/* The tables have jobs of tenants, due from this time on, that may be unlisted. */
void
rq_survey_ask(RqQueueEntry *entry, TimestampTz at)
{
	rq_tenants_lock_queue(entry);
	rq_rotation_miss(&entry->rotation, at);
	rq_tenants_unlock_queue(entry, true);
}

/* Returns false if no survey is under way, or due and allowed to start. */
bool
rq_survey_begin_step(RqSurveyStep *step, bool may_start, TimestampTz horizon)
{
	RqRotation *rotation = &step->entry->rotation;
	bool surveying;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	if (may_start && !rotation->surveying && rotation->unlisted_at <= horizon)
	{
		rotation->surveying = true;
		rotation->survey_missed = false;
		rotation->survey_step++;
		rotation->survey_resumes_at = RQ_ALWAYS;
		rotation->survey_tenant = RQ_NO_TENANT;
		rotation->survey_priority = 0;
		rotation->unlisted_at = RQ_NEVER;
	}
	surveying = rotation->surveying;
	step->number = rotation->survey_step;
	step->last =
		(RqTenantFront){rotation->survey_tenant, rotation->survey_priority};
	LWLockRelease(rq_tenants_lock);
	return surveying;
}

static bool
list_lane(RqRotation *rotation, const RqTenantFront *front, RqUrgency urgency,
		  TimestampTz now)
{
	RqTenant *tenant = rq_tenant_obtain(rotation, front->tenant, urgency);
	RqTenantLane *lane = tenant
							 ? rq_tenant_obtain_lane(tenant, front->priority,
													 front->position, urgency)
							 : NULL;

	if (lane != NULL)
		rq_rotation_lower(lane, front->position, now);
	return lane != NULL;
}

/* The step has come to this lane.  Returns false if it must stall here. */
bool
rq_survey_list(RqSurveyStep *step, const RqTenantFront *front)
{
	RqRotation *rotation = &step->entry->rotation;
	TimestampTz now = GetCurrentTimestamp();
	bool due = front->position.at <= now;
	bool listed;

	LWLockAcquire(rq_tenants_lock, LW_EXCLUSIVE);
	listed = list_lane(rotation, front, due ? RQ_EVICT : RQ_IF_ROOM, now);
	if (!listed && !due)
		rq_rotation_miss(rotation, front->position.at);
	else if (!listed)
		rq_tenant_give_notice(rotation, 2 * STALL_RECHECK);
	LWLockRelease(rq_tenants_lock);

	if (listed || !due)
		step->last = *front;
	return listed || !due;
}

void
rq_survey_end_step(const RqSurveyStep *step, bool finished, bool stalled)
{
	RqRotation *rotation = &step->entry->rotation;

	rq_tenants_lock_queue(step->entry);
	if (rotation->surveying && rotation->survey_step == step->number)
	{
		rotation->survey_step++;
		rotation->survey_tenant = step->last.tenant;
		rotation->survey_priority = step->last.priority;
		rotation->survey_resumes_at =
			stalled ? GetCurrentTimestamp() + STALL_RECHECK : RQ_ALWAYS;
		rotation->surveying = !finished;
		if (finished)
			rotation->incomplete = rotation->survey_missed;
	}
	rq_tenants_unlock_queue(step->entry, false);
}

/* The keeper's sweep has found this lane.  See to it that claimers will too. */
void
rq_survey_check(RqQueueEntry *entry, const RqTenantFront *front)
{
	RqRotation *rotation = &entry->rotation;
	TimestampTz before;

	rq_tenants_lock_queue(entry);
	before = rq_rotation_front(&rotation->levels[front->priority]).at;
	if (!list_lane(rotation, front, RQ_IF_ROOM, GetCurrentTimestamp()))
		rq_rotation_miss(rotation, front->position.at);
	rq_tenants_unlock_queue(entry, front->position.at < before);
}
