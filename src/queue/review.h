/*
 * review.h
 *		Looking again at jobs that may be waiting needlessly.
 */
#ifndef RQ_REVIEW_H
#define RQ_REVIEW_H

#include "store/queues.h"
#include "store/requests.h"

extern bool rq_review_requested(const RqQueue *queue,
								const RqRequest *request);
extern void rq_review_parked(const RqQueue *queue);

#endif /* RQ_REVIEW_H */
