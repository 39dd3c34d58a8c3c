/*
 * reply.c
 *		Making and sending answers.
 *
 * Every answer leaves through rq_reply_send, so every one has the headers that
 * keep a browser from running, framing, sniffing or storing what it holds.
 */
#include <stdlib.h>
#include <string.h>

#include "reply.h"

static const char *const guard_headers[][2] = {
	{"Content-Security-Policy",
	 "default-src 'none'; script-src 'self'; style-src 'self'; "
	 "img-src 'self' data:; font-src 'self'; connect-src 'self'; "
	 "form-action 'none'; base-uri 'none'; frame-ancestors 'none'; "
	 "require-trusted-types-for 'script'"},
	{"Cache-Control", "no-store"},
	{"Cross-Origin-Opener-Policy", "same-origin"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"Referrer-Policy", "same-origin"},
	{"X-Content-Type-Options", "nosniff"}};

/* Replaces whatever the reply held. */
void
rq_reply_start(Reply *reply, unsigned status, const char *type)
{
	*reply = (Reply){.status = status, .type = type, .body = reply->body};
	rq_buffer_reset(&reply->body);
}

/* Adds a string to the JSON object that the body has open, unless it is NULL. */
void
rq_reply_member(Reply *reply, const char *name, const char *value)
{
	Buffer *body = &reply->body;

	if (value == NULL)
		return;
	rq_buffer_printf(body, "%s\"%s\":",
					 body->data[body->length - 1] == '{' ? "" : ",", name);
	rq_buffer_add_json(body, value, strlen(value));
}

/* Returns false, for the caller to return.  detail and hint may be NULL. */
bool
rq_reply_error(Reply *reply, unsigned status, const char *code,
			   const char *message, const char *detail, const char *hint)
{
	rq_reply_start(reply, status, JSON_TYPE);
	rq_buffer_add_string(&reply->body, "{\"error\":{");
	rq_reply_member(reply, "code", code);
	rq_reply_member(reply, "message", message);
	rq_reply_member(reply, "detail", detail);
	rq_reply_member(reply, "hint", hint);
	rq_buffer_add_string(&reply->body, "}}");

	/* Not Basic, for which a browser would open a dialog of its own. */
	if (status == MHD_HTTP_UNAUTHORIZED)
	{
		reply->header = MHD_HTTP_HEADER_WWW_AUTHENTICATE;
		reply->header_value = "Bearer";
	}
	return false;
}

bool
rq_reply_signed_out(Reply *reply)
{
	return rq_reply_error(reply, MHD_HTTP_UNAUTHORIZED, "signed_out",
						  "you are not signed in, or your session has ended",
						  NULL, "Sign in.");
}

/* Gives the body away to the library. */
enum MHD_Result
rq_reply_send(Reply *reply, struct MHD_Connection *connection)
{
	struct MHD_Response *response = MHD_create_response_from_buffer(
		reply->body.length, reply->body.data, MHD_RESPMEM_MUST_FREE);
	enum MHD_Result result = MHD_YES;

	if (response == NULL)
		rq_die("out of memory");
	for (size_t i = 0; i < lengthof(guard_headers); i++)
		result &= MHD_add_response_header(response, guard_headers[i][0],
										  guard_headers[i][1]);
	if (reply->type != NULL)
		result &= MHD_add_response_header(
			response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->type);
	if (reply->header != NULL)
		result &= MHD_add_response_header(response, reply->header,
										  reply->header_value);
	if (result == MHD_YES)
		result = MHD_queue_response(connection, reply->status, response);
	MHD_destroy_response(response);
	*reply = (Reply){0};
	return result;
}
