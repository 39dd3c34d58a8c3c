/*
 * request.c
 *		Making the HTTP request that delivers a job.
 *
 * Each job is one POST, signed as the Standard Webhooks specification says.  A
 * job is not trusted: it supplies the body and the values of the headers that
 * the route lists, and can neither add a header nor change the URL.  An
 * endpoint's headers and secrets were checked when it was stored.
 */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "request.h"
#include "webhook.h"

/* libcurl verifies certificates and follows no redirect unless told to. */
void
rq_request_set_up(Request *request)
{
	const Route *route = request->route;
	CURL *curl = curl_easy_init();

	if (curl == NULL)
		rq_die("out of memory");
	request->curl = curl;
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	curl_easy_setopt(curl, CURLOPT_URL, route->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, PROGRAM "/" RQ_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) route->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_SSLCERT, route->cert_file);
	curl_easy_setopt(curl, CURLOPT_SSLKEY, route->key_file);

	/*
	 * A name is looked up on a thread of its own.  When the request times out
	 * first, libcurl would wait for that thread, and all other requests with it.
	 * This lets the thread end by itself.
	 */
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);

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
add_line(Request *request, Scratch *scratch)
{
	rq_webhook_append(&request->headers, scratch->line.data);
	rq_buffer_reset(&scratch->line);
}

/* Adds the id, the time, and a signature over both and the body per secret. */
static void
sign(Request *request, Scratch *scratch)
{
	const Buffer *secrets = request->route->secrets;
	const Job *job = request->job;
	Buffer *content = &scratch->content;
	int64_t now = time(NULL);

	/* With a "." in the id, one signature would fit several messages. */
	rq_buffer_reset(&scratch->id);
	add_escaped(&scratch->id, job->message_id, ". %");
	rq_buffer_printf(&scratch->line, "webhook-id: %s", scratch->id.data);
	add_line(request, scratch);
	rq_buffer_printf(&scratch->line, "webhook-timestamp: %" PRId64, now);
	add_line(request, scratch);
	if (job->endpoint.url != NULL)
	{
		rq_webhook_decode_secrets(job->endpoint.secrets, scratch->secrets);
		secrets = scratch->secrets;
	}
	if (secrets[0].length == 0)
		return;

	rq_buffer_reset(content);
	rq_buffer_printf(content, "%s.%" PRId64 ".", scratch->id.data, now);
	rq_buffer_add(content, job->body, job->body_length);
	rq_buffer_add_string(&scratch->line, "webhook-signature:");
	for (int i = 0; i < MAX_SECRETS && secrets[i].length > 0; i++)
	{
		unsigned char mac[SHA256_DIGEST_LENGTH];
		unsigned char base64[2 * SHA256_DIGEST_LENGTH];

		if (HMAC(EVP_sha256(), secrets[i].data, (int) secrets[i].length,
				 (unsigned char *) content->data, content->length, mac,
				 NULL) == NULL)
			rq_die("could not compute HMAC-SHA256");
		EVP_EncodeBlock(base64, mac, sizeof(mac));
		rq_buffer_printf(&scratch->line, " v1,%s", (char *) base64);
	}
	add_line(request, scratch);
}

/* Of two headers with one name, the endpoint's wins, and then the route's. */
static void
add_headers(Request *request, Scratch *scratch)
{
	const Route *route = request->route;
	const char *line = request->job->endpoint.headers;
	const char *name;
	const char *value = NULL;

	while (line != NULL && *line != '\0')
	{
		size_t length = strcspn(line, "\n");

		rq_buffer_add(&scratch->line, line, length);
		add_line(request, scratch);
		line += length + (line[length] != '\0');
	}
	for (const struct curl_slist *h = route->headers; h != NULL; h = h->next)
	{
		rq_buffer_add(&scratch->line, h->data, strcspn(h->data, ":"));
		if (!has_header(request->headers, scratch->line.data))
			rq_webhook_append(&request->headers, h->data);
		rq_buffer_reset(&scratch->line);
	}
	while (rq_job_next_header(request->job, &name, &value))
		if (has_header(route->forward_headers, name) &&
			!has_header(request->headers, name))
		{
			rq_buffer_printf(&scratch->line, "%s: ", name);
			add_escaped(&scratch->line, value, "");
			add_line(request, scratch);
		}
	if (!has_header(request->headers, "Content-Type"))
		rq_webhook_append(&request->headers, "Content-Type: application/json");

	/* An empty Expect keeps libcurl from waiting for "100 Continue". */
	rq_webhook_append(&request->headers, "Expect:");
	sign(request, scratch);
}

/* Makes an idle request ready to send the job. */
void
rq_request_prepare(Request *request, Job *job, Scratch *scratch)
{
	request->job = job;
	request->header_bytes = 0;
	request->body_bytes = 0;
	add_headers(request, scratch);

	if (job->endpoint.url != NULL)
		curl_easy_setopt(request->curl, CURLOPT_URL, job->endpoint.url);
	curl_easy_setopt(request->curl, CURLOPT_HTTPHEADER, request->headers);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDS, job->body);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDSIZE_LARGE,
					 (curl_off_t) job->body_length);
}

/* Makes a request idle. */
void
rq_request_clear(Request *request)
{
	curl_slist_free_all(request->headers);
	request->headers = NULL;
	request->job = NULL;
}

void
rq_scratch_free(Scratch *scratch)
{
	rq_buffer_free(&scratch->id);
	rq_buffer_free(&scratch->line);
	rq_buffer_free(&scratch->content);
	for (int i = 0; i < MAX_SECRETS; i++)
		rq_buffer_free(&scratch->secrets[i]);
}
