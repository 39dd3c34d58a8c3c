/*
 * job.h
 *		A leased job, and the statement that gets it.
 */
#ifndef JOB_H
#define JOB_H

#include <sys/queue.h>

#include "db.h"

typedef enum Outcome
{
	OUTCOME_NONE,		  /* still being sent */
	OUTCOME_DONE,		  /* delivered */
	OUTCOME_RETRY,		  /* failed: try again after a wait */
	OUTCOME_PAUSE,		  /* the same, and the whole queue waits */
	OUTCOME_PAUSE_TENANT, /* the same, and the job's tenant waits */
	OUTCOME_DEAD,		  /* failed for good */
	OUTCOME_RELEASE,	  /* given back, with no attempt spent */
} Outcome;

/* Where a job's tenant wanted it sent when the job was leased. */
typedef struct Endpoint
{
	const char *url;	 /* NULL if the tenant has no enabled endpoint */
	const char *secrets; /* separated by spaces */
	const char *headers; /* lines that each end in a line feed, or NULL */
	int64_t version;
} Endpoint;

typedef struct Job
{
	/* For the sink to read.  Strings that a job does not have are NULL. */
	const char *body;
	size_t body_length;
	const char *message_id; /* the publisher's, or else the fingerprint */
	const char *key;
	const char *ordering_key;
	const char *tenant;
	const char *headers; /* JSON for a queue; see rq_job_next_header */
	size_t headers_length;
	char fingerprint[48]; /* the same at each attempt, and for no other job */
	Endpoint endpoint;	  /* on a route to endpoints */

	/* For the sink to set before a job is done: JSON, or nothing. */
	char result[56];

	/* For the sink to set before a job fails. */
	char code[6];	  /* a SQLSTATE */
	Buffer error;	  /* any bytes */
	int64_t delay_ms; /* 0 leaves it to the queue's backoff */

	/* Private to job.c, settle.c and outbound.c. */
	const char *receipt;
	Outcome outcome;
	int64_t renew_at;
	int64_t slow_at;
	size_t size;
	TAILQ_ENTRY(Job) held;
	STAILQ_ENTRY(Job) link; /* in the list for its stage */
	char strings[];
} Job;

/* One route's part in a call for jobs. */
typedef struct Demand
{
	const Route *route;
	int max_jobs;

	/* Set by rq_job_receive. */
	Job **jobs;
	int count;
	bool lacks_endpoint; /* one of the jobs should have one, and has none */
} Demand;

extern bool rq_job_use_endpoints(Db *db);
extern int rq_job_receive(Db *db, Demand *demands, int count, int wait_ms,
						  Job **jobs);
extern int64_t rq_job_next_renewal(const Route *route, int64_t leased_at);
extern bool rq_job_next_header(const Job *job, const char **name,
							   const char **value);
extern void rq_job_free(Job *job);

#endif /* JOB_H */
