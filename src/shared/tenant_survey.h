/*
 * tenant_survey.h
 *		Finding the tenants that have jobs and are not in shared memory.
 */
#ifndef RQ_TENANT_SURVEY_H
#define RQ_TENANT_SURVEY_H

#include "policy/tenant_id.h"
#include "shared/queue_entry.h"

/* The first job of one tenant and priority. */
typedef struct RqTenantFront
{
	RqTenantId tenant;
	int priority;
	RqPosition position;
} RqTenantFront;

typedef struct RqSurveyStep
{
	RqQueueEntry *entry;
	uint32 number;
	RqTenantFront last; /* the last lane that has been listed */
} RqSurveyStep;

extern void rq_survey_ask(RqQueueEntry *entry, TimestampTz at);
extern bool rq_survey_begin_step(RqSurveyStep *step, bool may_start,
								 TimestampTz horizon);
extern bool rq_survey_list(RqSurveyStep *step, const RqTenantFront *front);
extern void rq_survey_end_step(const RqSurveyStep *step, bool finished,
							   bool stalled);
extern void rq_survey_check(RqQueueEntry *entry, const RqTenantFront *front);

#endif /* RQ_TENANT_SURVEY_H */
