/*
 * json.h
 *		Jobs described as JSON.
 */
#ifndef RQ_JSON_H
#define RQ_JSON_H

#include "handler/run.h"

extern Jsonb *rq_json_death_notice(const RqQueue *queue, const RqJob *job,
								   const RqFailure *failure);
extern Jsonb *rq_json_envelope(const RqQueue *queue, const RqJob *job);

#endif /* RQ_JSON_H */
