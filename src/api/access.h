/*
 * access.h
 *		Finding what a call is about, and checking the caller's rights to it.
 */
#ifndef RQ_ACCESS_H
#define RQ_ACCESS_H

#include "api/args.h"
#include "store/job.h"
#include "store/queues.h"
#include "store/topics.h"

extern void rq_access_begin_writing(FunctionCallInfo fcinfo);

extern bool rq_access_has(const RqAcl *acl, int any_of);
extern bool rq_access_monitors(void);
extern bool rq_access_reads(const RqQueue *queue);
extern bool rq_access_watches(const RqQueue *queue);
extern void rq_access_check_queue(const RqQueue *queue, int any_of);

extern RqQueue *rq_access_find_queue(const char *name);
extern RqQueue *rq_access_queue(const char *name, int any_of);
extern RqQueue *rq_access_queue_of_job(const RqJob *job, int any_of);
extern RqTopic *rq_access_topic(const char *name, int any_of);
extern Oid rq_access_role(const char *name, bool public_ok);

extern void rq_access_check_active(const RqQueue *queue);

#endif /* RQ_ACCESS_H */
