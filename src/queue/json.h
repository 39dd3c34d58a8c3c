/*
 * json.h
 *		Jobs, and what is done to them, described as JSON.
 */
#ifndef RQ_JSON_H
#define RQ_JSON_H

#include "handler/run.h"

extern Jsonb *rq_json_death_notice(const RqQueue *queue, const RqJob *job,
								   const RqFailure *failure);
extern Jsonb *rq_json_envelope(const RqQueue *queue, const RqJob *job);
extern Jsonb *rq_json_job_count(int64 count, const char *name,
								const char *value);
extern Jsonb *rq_json_pause(TimestampTz until);

#endif /* RQ_JSON_H */
