/*
 * listed.h
 *		One job as users see it.
 */
#ifndef RQ_LISTED_H
#define RQ_LISTED_H

#include "store/history.h"

#define RQ_STATUS_BIT(status) (1U << (status))
#define RQ_ANY_STATUS (RQ_STATUS_BIT(RQ_STATUSES) - 1)
#define RQ_ANY_OUTCOME (RQ_STATUS_BIT(RQ_STATUS_SCHEDULED) - 1)

extern const char *const rq_status_names[RQ_STATUSES];
extern int rq_status_named(const char *name);

extern bool rq_job_is_running(const RqJob *job, List *worker_jobs);
extern RqStatus rq_job_status(const RqJob *job);

typedef struct RqListed
{
	RqJob *job;
	RqStatus status;
	TimestampTz finished_at; /* or died; RQ_NEVER if neither */
	Jsonb *result;
	RqAttempt attempt; /* the one under way, or else the last */
} RqListed;

/* When the job came to be as it is. */
static inline TimestampTz
rq_listed_time(const RqListed *listed)
{
	return listed->finished_at != RQ_NEVER ? listed->finished_at
										   : listed->job->form->updated_at;
}

extern RqListed rq_listed_unfinished(RqJob *job, List *worker_jobs,
									 TimestampTz now);
extern RqListed rq_listed_finished(const RqPack *pack, int number);

#endif /* RQ_LISTED_H */
