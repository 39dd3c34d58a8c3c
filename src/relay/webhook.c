/*
 * webhook.c
 *		The sink for an HTTP endpoint.
 *
 * Each job is one POST, signed as the Standard Webhooks specification says.  A
 * job is leased only when its request can start, so the time limit counts no
 * waiting on this side.
 *
 * Neither a job nor the endpoint is trusted.  A job supplies the body and the
 * values of the headers that the route lists, and never has a say in where the
 * request goes.  A response is read up to a limit, and never followed.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <time.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "outbound.h"
#include "webhook.h"

/* How much of a failed response's body is kept as the job's error. */
#define EXCERPT_BYTES 1000

typedef struct Request
{
	const Route *route;
	CURL *curl;
	Job *job; /* NULL while the request is idle */
	struct curl_slist *headers;
	size_t header_bytes; /* of the response, so far */
	size_t body_bytes;
	char excerpt[EXCERPT_BYTES];
	char error[CURL_ERROR_SIZE];
	struct Request *next_idle;
} Request;

typedef struct Client
{
	const Route *route;
	Outbound *outbound;
	CURLM *multi;
	Request *requests; /* max_in_flight of them, set up at first use */
	Request *idle;
	Buffer id;
	Buffer line;
	Buffer content;
} Client;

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

/* libcurl verifies certificates and follows no redirect unless told to. */
static void
set_up(Request *request, const Route *route)
{
	CURL *curl = curl_easy_init();

	if (curl == NULL)
		rq_die("out of memory");
	request->route = route;
	request->curl = curl;
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	curl_easy_setopt(curl, CURLOPT_URL, route->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, PROGRAM "/" RQ_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) route->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, request->error);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(curl, CURLOPT_SSLCERT, route->cert_file);
	curl_easy_setopt(curl, CURLOPT_SSLKEY, route->key_file);

	/* With empty strings, libcurl ignores http_proxy and no_proxy. */
	curl_easy_setopt(curl, CURLOPT_PROXY, route->proxy ? route->proxy : "");
	curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
	if (route->ca_file != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_CAINFO, route->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}

/* Adds a job's text, with %XX for all but printable ASCII and for "unsafe". */
static void
add_escaped(Buffer *buffer, const char *text, const char *unsafe)
{
	for (const unsigned char *c = (const unsigned char *) text; *c; c++)
		if (isprint(*c) && strchr(unsafe, *c) == NULL)
			rq_buffer_add(buffer, c, 1);
		else
			rq_buffer_printf(buffer, "%%%02X", *c);
}

/* Whether a list of names, or of "name: value" lines, has that name. */
static bool
has_header(const struct curl_slist *list, const char *name)
{
	size_t length = strlen(name);

	for (; list != NULL; list = list->next)
		if (strcspn(list->data, ":") == length &&
			strncasecmp(list->data, name, length) == 0)
			return true;
	return false;
}

static void
add_line(Client *client, Request *request)
{
	rq_webhook_append(&request->headers, client->line.data);
	rq_buffer_reset(&client->line);
}

/* Adds the id, the time, and a signature over both and the body per secret. */
static void
sign(Client *client, Request *request)
{
	const Buffer *secrets = client->route->secrets;
	const Job *job = request->job;
	Buffer *content = &client->content;
	int64_t now = time(NULL);

	/* With a "." in the id, one signature would fit several messages. */
	rq_buffer_reset(&client->id);
	add_escaped(&client->id, job->message_id, ". %");
	rq_buffer_printf(&client->line, "webhook-id: %s", client->id.data);
	add_line(client, request);
	rq_buffer_printf(&client->line, "webhook-timestamp: %" PRId64, now);
	add_line(client, request);
	if (secrets[0].length == 0)
		return;

	rq_buffer_reset(content);
	rq_buffer_printf(content, "%s.%" PRId64 ".", client->id.data, now);
	rq_buffer_add(content, job->body, job->body_length);
	rq_buffer_add_string(&client->line, "webhook-signature:");
	for (int i = 0; i < MAX_SECRETS && secrets[i].length > 0; i++)
	{
		unsigned char mac[SHA256_DIGEST_LENGTH];
		unsigned char base64[2 * SHA256_DIGEST_LENGTH];

		if (HMAC(EVP_sha256(), secrets[i].data, (int) secrets[i].length,
				 (unsigned char *) content->data, content->length, mac,
				 NULL) == NULL)
			rq_die("could not compute HMAC-SHA256");
		EVP_EncodeBlock(base64, mac, sizeof(mac));
		rq_buffer_printf(&client->line, " v1,%s", (char *) base64);
	}
	add_line(client, request);
}

static void
add_headers(Client *client, Request *request)
{
	const Route *route = client->route;
	const char *name;
	const char *value = NULL;

	for (const struct curl_slist *h = route->headers; h != NULL; h = h->next)
		rq_webhook_append(&request->headers, h->data);
	while (rq_job_next_header(request->job, &name, &value))
		if (has_header(route->forward_headers, name) &&
			!has_header(request->headers, name))
		{
			rq_buffer_printf(&client->line, "%s: ", name);
			add_escaped(&client->line, value, "");
			add_line(client, request);
		}
	if (!has_header(request->headers, "Content-Type"))
		rq_webhook_append(&request->headers, "Content-Type: application/json");

	/* An empty Expect keeps libcurl from waiting for "100 Continue". */
	rq_webhook_append(&request->headers, "Expect:");
	sign(client, request);
}

static void
start_request(Client *client, Job *job)
{
	Request *request = client->idle;

	client->idle = request->next_idle;
	if (request->curl == NULL)
		set_up(request, client->route);
	request->job = job;
	request->header_bytes = 0;
	request->body_bytes = 0;
	add_headers(client, request);

	curl_easy_setopt(request->curl, CURLOPT_HTTPHEADER, request->headers);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDS, job->body);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDSIZE_LARGE,
					 (curl_off_t) job->body_length);
	if (curl_multi_add_handle(client->multi, request->curl) != CURLM_OK)
		rq_die("could not start an HTTP request");
}

static void
make_idle(Client *client, Request *request)
{
	if (request->job != NULL)
		curl_multi_remove_handle(client->multi, request->curl);
	curl_slist_free_all(request->headers);
	request->headers = NULL;
	request->job = NULL;
	request->next_idle = client->idle;
	client->idle = request;
}

/* Has the job wait as Retry-After says, if the response had that header. */
static Outcome
honour_retry_after(const Request *request)
{
	const Route *route = request->route;
	curl_off_t seconds = 0;
	int64_t delay;

	curl_easy_getinfo(request->curl, CURLINFO_RETRY_AFTER, &seconds);
	if (seconds <= 0)
		return OUTCOME_RETRY;

	/* Add up to a tenth, so that jobs refused together do not return together. */
	delay = MIN(MIN(seconds, INT32_MAX) * 1000, route->max_retry_after_ms);
	request->job->delay_ms = delay + random() % (delay / 10 + 1);
	return route->retry_after == RETRY_AFTER_QUEUE ? OUTCOME_PAUSE
												   : OUTCOME_RETRY;
}

/* Decides what a finished transfer means for its job, and notes the error. */
static Outcome
judge(const Request *request, CURLcode result)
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
		return OUTCOME_DONE;

	(void) snprintf(job->code, sizeof(job->code), "HT%03ld", status);
	rq_buffer_printf(&job->error, "HTTP %ld%s", status,
					 request->body_bytes > 0 ? ": " : "");
	rq_buffer_add(&job->error, request->excerpt,
				  MIN(request->body_bytes, EXCERPT_BYTES));
	return route->retry_on[status] ? honour_retry_after(request)
								   : OUTCOME_DEAD;
}

static void
finish_requests(Client *client)
{
	const CURLMsg *message;
	int remaining;
	bool any = false;

	while ((message = curl_multi_info_read(client->multi, &remaining)) != NULL)
	{
		Request *request;
		Job *job;
		Outcome outcome;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE,
						  (char **) &request);
		job = request->job;
		outcome = judge(request, message->data.result);
		make_idle(client, request);
		rq_outbound_finish(client->outbound, job, outcome);
		any = true;
	}
	if (any)
		rq_outbound_flush(client->outbound);
}

void
rq_webhook_post(const Route *route, Outbound *outbound)
{
	size_t count = (size_t) route->max_in_flight;
	Client client = {.route = route,
					 .outbound = outbound,
					 .multi = curl_multi_init(),
					 .requests = rq_alloc(count * sizeof(Request))};

	if (client.multi == NULL)
		rq_die("could not set up libcurl");
	curl_multi_setopt(client.multi, CURLMOPT_MAXCONNECTS, (long) count);
	for (size_t i = 0; i < count; i++)
		make_idle(&client, &client.requests[i]);

	while (rq_outbound_running(outbound))
	{
		struct curl_waitfd wake = {.fd = rq_outbound_wake_pipe(outbound)[0],
								   .events = CURL_WAIT_POLLIN};
		Job *job;
		int running;

		if (curl_multi_poll(client.multi, &wake, 1, TICK_MS, NULL) != CURLM_OK)
			rq_die("could not wait for HTTP requests");
		if (wake.revents != 0)
			rq_outbound_wait(outbound, 0);
		while (client.idle != NULL && (job = rq_outbound_take(outbound)))
			start_request(&client, job);
		if (curl_multi_perform(client.multi, &running) != CURLM_OK)
			rq_die("could not run HTTP requests");
		finish_requests(&client);
	}

	for (size_t i = 0; i < count; i++)
	{
		make_idle(&client, &client.requests[i]);
		curl_easy_cleanup(client.requests[i].curl);
	}
	curl_multi_cleanup(client.multi);
	free(client.requests);
	rq_buffer_free(&client.id);
	rq_buffer_free(&client.line);
	rq_buffer_free(&client.content);
}
