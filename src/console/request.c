/*
 * request.c
 *		Questions about a request, and the memory that it may take.
 *
 * Each request has a small allowance of its own.  Beyond it, all requests draw
 * on one budget, so large ones neither exhaust memory nor hold up small ones.
 */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>

#include "request.h"

#define ALLOWANCE_BYTES (1 << 20)
#define BUDGET_BYTES (256 << 20)

static atomic_size_t budget_used;

const char *
rq_request_header(const Request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND,
									   name);
}

/* What follows the scheme in the Authorization header, or NULL. */
const char *
rq_request_credentials(const Request *request, const char *scheme)
{
	const char *value =
		rq_request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
	size_t length = strlen(scheme);

	if (value == NULL || strncasecmp(value, scheme, length) != 0 ||
		value[length] != ' ')
		return NULL;
	return value + length + strspn(value + length, " ");
}

/* Whether the client has hung up, or the request's session has ended. */
bool
rq_request_abandoned(const Request *request)
{
	const union MHD_ConnectionInfo *info = MHD_get_connection_info(
		request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct pollfd client = {.fd = info->connect_fd, .events = POLLRDHUP};

	return request->session->ended || poll(&client, 1, 0) > 0;
}

static size_t
beyond_allowance(size_t bytes)
{
	return bytes > ALLOWANCE_BYTES ? bytes - ALLOWANCE_BYTES : 0;
}

/* Returns false, with an error in the reply, if the budget is used up. */
bool
rq_request_reserve(Request *request, size_t bytes)
{
	size_t drawn = beyond_allowance(request->reserved + bytes) -
				   beyond_allowance(request->reserved);

	if (drawn > 0 &&
		atomic_fetch_add(&budget_used, drawn) + drawn > BUDGET_BYTES)
	{
		budget_used -= drawn;
		return rq_reply_error(&request->reply, MHD_HTTP_TOO_MANY_REQUESTS,
							  "busy", "too many large requests are under way",
							  NULL, "Nothing was done. Try again shortly.");
	}
	request->reserved += bytes;
	return true;
}

/* The body may have held a password. */
void
rq_request_free(Request *request)
{
	budget_used -= beyond_allowance(request->reserved);
	rq_session_release(request->session);
	OPENSSL_cleanse(request->body.data, request->body.length);
	rq_buffer_free(&request->body);
	rq_buffer_free(&request->reply.body);
	free(request);
}
