/*
 * search.h
 *		Finding jobs of any number of queues in order of time, with bounded work.
 */
#ifndef RQ_SEARCH_H
#define RQ_SEARCH_H

#include "store/queues.h"
#include "store/selection.h"

typedef struct RqSearch RqSearch;

extern RqSearch *rq_search_begin(Snapshot snapshot,
								 const RqSelection *selection,
								 ScanDirection direction,
								 const RqPosition *after);
extern void rq_search_add_queue(RqSearch *search, const RqQueue *queue);
extern void rq_search_set_timeout(RqSearch *search, int64 timeout);
extern const RqListed *rq_search_next(RqSearch *search);
extern RqPosition rq_search_position(const RqSearch *search);
extern bool rq_search_is_complete(const RqSearch *search);
extern void rq_search_end(RqSearch *search);

#endif /* RQ_SEARCH_H */
