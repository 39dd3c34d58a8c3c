/*
 * attempt.h
 *		When a job's attempt began, and who made it.
 */
#ifndef RQ_ATTEMPT_H
#define RQ_ATTEMPT_H

extern const text *rq_attempt_by_worker(int pid);
extern const text *rq_attempt_by_this_process(bool as_worker);

#endif /* RQ_ATTEMPT_H */
