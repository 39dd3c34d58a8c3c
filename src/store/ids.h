/*
 * ids.h
 *		The ids of jobs, queues and topics.
 */
#ifndef RQ_IDS_H
#define RQ_IDS_H

extern int64 rq_job_next_id(void);
extern int64 rq_job_last_id(void);
extern void rq_ids_check_not_replicated(const char *queue);
extern int32 rq_ids_next_object(void);
extern void rq_ids_catch_up(void);

#endif /* RQ_IDS_H */
