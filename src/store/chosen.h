/*
 * chosen.h
 *		Going through the selected jobs of a queue, by id.
 */
#ifndef RQ_CHOSEN_H
#define RQ_CHOSEN_H

#include "utils/tuplesort.h"

#include "store/listing.h"
#include "store/selection.h"

#define RQ_CHOSEN_AT_ONCE 1024

typedef struct RqChosen
{
	int64 count;
	int64 visited; /* so many have been handed out */

	Snapshot snapshot;
	Tuplesortstate *ids;
	RqListing *listing;
	bool are_finished;
	RqScan by_id;
	int64 last_id; /* at which that scan is, or 0 */
	MemoryContext caller;
	MemoryContext scratch;
} RqChosen;

extern void rq_chosen_begin(RqChosen *chosen, const RqQueue *queue,
							const RqSelection *selection,
							ScanDirection direction,
							bool (*is_fit)(const RqJob *job));
extern RqJob *rq_chosen_next(RqChosen *chosen);
extern int rq_chosen_next_many(RqChosen *chosen, RqJob **jobs);
extern void rq_chosen_end(RqChosen *chosen);

#endif /* RQ_CHOSEN_H */
