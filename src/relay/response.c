/*
 * response.c
 *		Reading a response, and deciding what it means for the job.
 *
 * The peer is not trusted.  Its response is read up to a limit, and is neither
 * followed nor decompressed.  All that is used of it are the status,
 * Retry-After, and the start of the body as the error of a job that failed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "redact.h"
#include "request.h"

/* In both callbacks, returning 0 ends the transfer. */
static size_t
on_header(const char *bytes, size_t size, size_t count, void *argument)
{
	Request *request = argument;

	(void) bytes;
	request->header_bytes += size * count;
	if (request->header_bytes > (size_t) request->route->max_response)
		return 0;
	return size * count;
}

static size_t
on_body(const char *bytes, size_t size, size_t count, void *argument)
{
	Request *request = argument;
	size_t length = size * count;

	if (request->body_bytes < EXCERPT_BYTES)
		memcpy(request->excerpt + request->body_bytes, bytes,
			   MIN(length, EXCERPT_BYTES - request->body_bytes));
	request->body_bytes += length;
	if (request->body_bytes > (size_t) request->route->max_response)
		return 0;
	return length;
}

void
rq_response_set_up(Request *request)
{
	curl_easy_setopt(request->curl, CURLOPT_ERRORBUFFER, request->error);
	curl_easy_setopt(request->curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(request->curl, CURLOPT_HEADERDATA, request);
	curl_easy_setopt(request->curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(request->curl, CURLOPT_WRITEDATA, request);
}

/* Has the job wait as Retry-After says, if the response had that header. */
static Outcome
honour_retry_after(const Request *request)
{
	static const Outcome outcomes[] = {[RETRY_AFTER_JOB] = OUTCOME_RETRY,
									   [RETRY_AFTER_TENANT] =
										   OUTCOME_PAUSE_TENANT,
									   [RETRY_AFTER_QUEUE] = OUTCOME_PAUSE};
	const Route *route = request->route;
	curl_off_t seconds = 0;
	int64_t delay;

	curl_easy_getinfo(request->curl, CURLINFO_RETRY_AFTER, &seconds);
	if (seconds <= 0)
		return OUTCOME_RETRY;

	/* Add up to a tenth, so that jobs refused together do not return together. */
	delay = MIN(MIN(seconds, INT32_MAX) * 1000, route->max_retry_after_ms);
	request->job->delay_ms = delay + random() % (delay / 10 + 1);
	if (route->retry_after == RETRY_AFTER_TENANT &&
		request->job->tenant == NULL)
		return OUTCOME_RETRY;
	return outcomes[route->retry_after];
}

static void
note_result(const Request *request, long status)
{
	curl_off_t microseconds = 0;

	curl_easy_getinfo(request->curl, CURLINFO_TOTAL_TIME_T, &microseconds);
	(void) snprintf(request->job->result, sizeof(request->job->result),
					"{\"status\": %d, \"duration_ms\": %d}", (int) status,
					(int) ((microseconds + 500) / 1000));
}

/* Decides what a finished transfer means for its job, and notes the error. */
Outcome
rq_response_judge(Request *request, CURLcode result)
{
	const Route *route = request->route;
	Job *job = request->job;
	long status = 0;

	/* The status stands if only the rest of a long body was left unread. */
	if (result == CURLE_OK ||
		request->body_bytes > (size_t) route->max_response)
		curl_easy_getinfo(request->curl, CURLINFO_RESPONSE_CODE, &status);

	if (status < 200 || status >= HTTP_STATUSES)
	{
		const char *cause = request->error[0] != '\0'
								? request->error
								: curl_easy_strerror(result);

		if (request->header_bytes > (size_t) route->max_response)
			cause = "the response's headers are longer than max_response";
		else if (result == CURLE_OK)
			cause = "the response has no valid status";
		strcpy(job->code, "HT001");
		rq_buffer_printf(&job->error, "HTTP request failed: %s", cause);
		return OUTCOME_RETRY;
	}
	if (route->done_on[status])
	{
		note_result(request, status);
		return OUTCOME_DONE;
	}

	(void) snprintf(job->code, sizeof(job->code), "HT%03ld", status);
	rq_buffer_printf(&job->error, "HTTP %ld%s", status,
					 request->body_bytes > 0 ? ": " : "");
	rq_redact(&job->error, request->excerpt,
			  MIN(request->body_bytes, EXCERPT_BYTES),
			  request->body_bytes > EXCERPT_BYTES, route, &job->endpoint);
	return route->retry_on[status] ? honour_retry_after(request)
								   : OUTCOME_DEAD;
}
