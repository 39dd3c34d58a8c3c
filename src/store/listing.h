/*
 * listing.h
 *		Jobs as users see them: unfinished and finished ones, with a status.
 */
#ifndef RQ_LISTING_H
#define RQ_LISTING_H

#include "store/history.h"
#include "store/queues.h"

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
} RqListed;

/* When the job came to be as it is. */
static inline TimestampTz
rq_listed_time(const RqListed *listed)
{
	return listed->finished_at != RQ_NEVER ? listed->finished_at
										   : listed->job->form->updated_at;
}

typedef struct RqListing RqListing;

extern RqListing *rq_listing_begin(Snapshot snapshot, uint32 statuses);
extern void rq_listing_by_id(RqListing *listing, int64 id);
extern void rq_listing_by_queue(RqListing *listing, const RqQueue *queue,
								const text *key);
extern RqListed *rq_listing_next(RqListing *listing);
extern void rq_listing_end(RqListing *listing);

#endif /* RQ_LISTING_H */
