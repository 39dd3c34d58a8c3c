/*
 * request.h
 *		The HTTP request that delivers a job, and what its response means.
 */
#ifndef REQUEST_H
#define REQUEST_H

#include "job.h"
#include "route.h"

/* How much of a failed response's body is kept as the job's error. */
#define EXCERPT_BYTES 1000

/* Serves one job after another.  Set route, and leave the rest 0. */
typedef struct Request
{
	const Route *route;
	CURL *curl;
	Job *job; /* NULL while the request is idle */
	struct curl_slist *headers;

	/* About the response, so far. */
	size_t header_bytes;
	size_t body_bytes;
	char excerpt[EXCERPT_BYTES];
	char error[CURL_ERROR_SIZE];

	/* Private to endpoint.c. */
	struct Cache *cache;
	Refusal refusal; /* of the last address that was refused */
	bool permitted;	 /* was any address not refused? */

	struct Request *next_idle;
} Request;

/* Buffers that a thread keeps between requests.  Starts out zeroed. */
typedef struct Scratch
{
	Buffer id;
	Buffer line;
	Buffer content;
	Buffer secrets[MAX_SECRETS];
} Scratch;

/* In request.c. */
extern void rq_request_set_up(Request *request);
extern void rq_request_prepare(Request *request, Job *job, Scratch *scratch);
extern void rq_request_clear(Request *request);
extern void rq_scratch_free(Scratch *scratch);

/* In response.c. */
extern void rq_response_set_up(Request *request);
extern Outcome rq_response_judge(Request *request, CURLcode result);

#endif /* REQUEST_H */
