/*
 * survey.h
 *		Rebuilding marks and counts from the tables, and reading them.
 */
#ifndef RQ_SURVEY_H
#define RQ_SURVEY_H

#include "store/queues.h"

extern void rq_survey_sweep(const RqQueue *queue);
extern void rq_survey_ensure_marks(const RqQueue *queue);
extern void rq_survey_ensure_counts(const RqQueue *queue);

extern void rq_survey_counts(const RqQueue *queue, int64 *counts);
extern bool rq_survey_is_idle(const RqQueue *queue);
extern TimestampTz rq_survey_oldest_due(const RqQueue *queue, TimestampTz now);
extern int64 rq_survey_not_yet_due(const RqQueue *queue, int64 timed,
								   TimestampTz now);

#endif /* RQ_SURVEY_H */
