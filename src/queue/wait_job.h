/*
 * wait_job.h
 *		Sessions that wait for the end of one job.
 */
#ifndef RQ_WAIT_JOB_H
#define RQ_WAIT_JOB_H

#include "store/job.h"
#include "store/queues.h"

typedef struct RqReply
{
	const char *state;
	Jsonb *result;
	text *error;
} RqReply;

extern RqReply rq_wait_job(int64 job_id, int64 timeout);
extern void rq_wait_job_tell(RqJob **jobs, int njobs, RqEnd end,
							 Jsonb **results, bool stays_on_record);

#endif /* RQ_WAIT_JOB_H */
