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

#endif /* RQ_LISTING_H */
