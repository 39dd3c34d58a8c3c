/*
 * suspect.h
 *		Jobs during which a worker died.
 */
#ifndef RQ_SUSPECT_H
#define RQ_SUSPECT_H

#include "store/job.h"
#include "store/queues.h"

extern bool rq_suspect_killed_worker(const RqJob *job);
extern void rq_suspect_accuse(const RqQueue *queue, RqJob *job);
extern bool rq_suspect_admit(const RqJob *job);

#endif /* RQ_SUSPECT_H */
