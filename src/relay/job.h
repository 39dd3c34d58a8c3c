/*
 * job.h
 *		A leased job, and the statements that get and settle it.
 */
#ifndef JOB_H
#define JOB_H

#include <sys/queue.h>

#include "db.h"

typedef enum Outcome
{
	OUTCOME_NONE,	 /* still being sent */
	OUTCOME_DONE,	 /* delivered */
	OUTCOME_RETRY,	 /* failed: try again after a wait */
	OUTCOME_PAUSE,	 /* the same, and the whole queue waits */
	OUTCOME_DEAD,	 /* failed for good */
	OUTCOME_RELEASE, /* given back, with no attempt spent */
} Outcome;

typedef struct Job
{
	/* For the sink to read.  Strings that a job does not have are NULL. */
	const char *body;
	size_t body_length;
	const char *message_id; /* the publisher's, or else the fingerprint */
	const char *key;
	const char *ordering_key;
	const char *headers; /* JSON for a queue; see rq_job_next_header */
	size_t headers_length;
	char fingerprint[48]; /* the same at each attempt, and for no other job */

	/* For the sink to set before a job fails. */
	char code[6];	  /* a SQLSTATE */
	Buffer error;	  /* any bytes */
	int64_t delay_ms; /* 0 leaves it to the queue's backoff */

	/* Private to job.c and outbound.c. */
	const char *receipt;
	Outcome outcome;
	int64_t renew_at;
	size_t size;
	TAILQ_ENTRY(Job) held;
	STAILQ_ENTRY(Job) link; /* in the list for its stage */
	char strings[];
} Job;

/*
 * The most jobs for rq_job_settle.  Each takes a subtransaction, and the
 * server slows down for everyone once a transaction has more than 64.
 */
#define SETTLE_JOBS 60

extern int rq_job_receive(Db *db, Job **jobs, int max_jobs);
extern bool rq_job_ack(Db *db, Job **jobs, int count);
extern bool rq_job_settle(Db *db, Job **jobs, int count, bool renew);
extern bool rq_job_next_header(const Job *job, const char **name,
							   const char **value);
extern void rq_job_free(Job *job);

#endif /* JOB_H */
