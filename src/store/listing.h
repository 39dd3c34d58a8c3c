/*
 * listing.h
 *		Jobs as users see them: unfinished and finished ones, with a status.
 */
#ifndef RQ_LISTING_H
#define RQ_LISTING_H

#include "store/listed.h"
#include "store/queues.h"

typedef struct RqListing RqListing;

extern RqListing *rq_listing_begin(Snapshot snapshot, uint32 statuses);
extern void rq_listing_by_id(RqListing *listing, int64 id);
extern void rq_listing_by_queue(RqListing *listing, const RqQueue *queue,
								const text *key);
extern RqListed *rq_listing_next(RqListing *listing);
extern void rq_listing_end(RqListing *listing);

/* A search follows the same rules. */
extern TimestampTz rq_listing_timer_start(uint32 statuses, RqState state,
										  TimestampTz now);
extern bool rq_listing_runs_in_a_session(const RqQueue *queue);
extern bool rq_listing_shows_pack(const RqPack *pack, TimestampTz now);

#endif /* RQ_LISTING_H */
