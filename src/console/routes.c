/*
 * routes.c
 *		What each path does, and who may ask for it.
 *
 * A request is admitted or refused by its headers alone, before its body is
 * read, so that only someone who has signed in can make us keep a large one.
 */
#include <string.h>

#include "database.h"
#include "files.h"
#include "guard.h"
#include "query.h"
#include "routes.h"
#include "signin.h"

#define API_PREFIX "/api/"
#define MAX_ANONYMOUS_BODY_BYTES (8 << 10)

typedef enum Access
{
	ANY_SITE,  /* holds no data, so other sites may link to it */
	OWN_SITE,  /* checks credentials itself */
	SIGNED_IN, /* needs a session */
} Access;

typedef struct Route
{
	const char *method;
	const char *path; /* a prefix if it ends in a slash */
	Access access;
	void (*answer)(Request *request, const Settings *settings);
} Route;

static void
describe_session(Request *request, const char *secret)
{
	Reply *reply = &request->reply;

	rq_reply_start(reply, MHD_HTTP_OK, JSON_TYPE);
	rq_buffer_add_string(&reply->body, "{");
	rq_reply_member(reply, "session", secret);
	rq_reply_member(reply, "user", request->session->role);
	rq_reply_member(reply, "database", rq_database_name());
	rq_buffer_add_string(&reply->body, "}");
}

static void
post_session(Request *request, const Settings *settings)
{
	if (rq_sign_in(request, settings))
		describe_session(request, request->session->secret.text);
}

static void
get_session(Request *request, const Settings *settings)
{
	(void) settings;
	describe_session(request, NULL);
}

static void
delete_session(Request *request, const Settings *settings)
{
	(void) settings;
	request->session->ended = true;
	rq_reply_start(&request->reply, MHD_HTTP_NO_CONTENT, NULL);
}

/* The database parses the body.  libpq would cut it short at a NUL. */
static void
post_statement(Request *request, const Settings *settings)
{
	const Statement *statement =
		rq_statement_find(request->path + strlen(API_PREFIX));
	const char *body = request->body.data;

	(void) settings;
	if (statement == NULL)
		rq_reply_error(&request->reply, MHD_HTTP_NOT_FOUND, "not_found",
					   "there is no such statement", NULL,
					   "If the console was updated, reload the page.");
	else if (strlen(body) != request->body.length ||
			 body[strspn(body, " \t\r\n")] != '{')
		rq_reply_error(&request->reply, MHD_HTTP_BAD_REQUEST, "bad_request",
					   "the body must be a JSON object", NULL, NULL);
	else
		rq_query_json(request, statement, body);
}

static void
get_metrics(Request *request, const Settings *settings)
{
	if (request->session != NULL)
		rq_query_metrics(request);
	else if (rq_sign_in_basic(request, settings))
	{
		rq_query_metrics(request);
		request->session->ended = true;
	}
}

static void
get_health(Request *request, const Settings *settings)
{
	bool up = rq_database_answers();

	(void) settings;
	rq_reply_start(&request->reply,
				   up ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
				   "text/plain; charset=utf-8");
	rq_buffer_add_string(&request->reply.body,
						 up ? "ok\n" : "the database does not answer\n");
}

static void
get_page(Request *request, const Settings *settings)
{
	if (!rq_file_serve(settings->share, request->path, &request->reply))
		rq_reply_error(&request->reply, MHD_HTTP_NOT_FOUND, "not_found",
					   "there is no such page", NULL, NULL);
}

/* The first that matches is taken. */
static const Route routes[] = {
	{MHD_HTTP_METHOD_POST, "/session", OWN_SITE, post_session},
	{MHD_HTTP_METHOD_GET, "/session", SIGNED_IN, get_session},
	{MHD_HTTP_METHOD_DELETE, "/session", SIGNED_IN, delete_session},
	{MHD_HTTP_METHOD_POST, API_PREFIX, SIGNED_IN, post_statement},
	{MHD_HTTP_METHOD_GET, "/metrics", OWN_SITE, get_metrics},
	{MHD_HTTP_METHOD_GET, "/healthz", ANY_SITE, get_health},
	{MHD_HTTP_METHOD_GET, "/", ANY_SITE, get_page}};

/* HEAD is routed as GET, and the library leaves the body out. */
static const Route *
find_route(const Request *request)
{
	const char *method = strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0
							 ? MHD_HTTP_METHOD_GET
							 : request->method;

	for (const Route *route = routes; route < routes + lengthof(routes);
		 route++)
	{
		size_t length = strlen(route->path);

		if (strcmp(method, route->method) == 0 &&
			strncmp(request->path, route->path, length) == 0 &&
			(route->path[length - 1] == '/' || request->path[length] == '\0'))
			return route;
	}
	return NULL;
}

/* No form can send this type, nor another site's script without our consent. */
static bool
has_json_type(const Request *request)
{
	const char *type =
		rq_request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);

	return type != NULL && strcspn(type, "; ") == strlen(JSON_TYPE) &&
		   strncasecmp(type, JSON_TYPE, strlen(JSON_TYPE)) == 0;
}

/* Sets the request's session and the limit on its body, or refuses it. */
void
rq_route_admit(Request *request, const Settings *settings)
{
	const Route *route = find_route(request);
	const char *secret = rq_request_credentials(request, "Bearer");

	if (!rq_guard_host(request, settings))
		return;
	if (route == NULL)
	{
		rq_reply_error(&request->reply, MHD_HTTP_NOT_FOUND, "not_found",
					   "nothing answers to that method at that path", NULL,
					   NULL);
		return;
	}
	if (route->access != ANY_SITE && !rq_guard_origin(request, settings))
		return;

	if (secret != NULL)
		request->session = rq_session_find(secret);
	request->max_body =
		route->access == SIGNED_IN ? MAX_BODY_BYTES : MAX_ANONYMOUS_BODY_BYTES;

	if (route->access == SIGNED_IN && request->session == NULL)
		rq_reply_signed_out(&request->reply);
	else if (strcmp(route->method, MHD_HTTP_METHOD_POST) == 0 &&
			 !has_json_type(request))
		rq_reply_error(&request->reply, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
					   "bad_request", "Content-Type must be " JSON_TYPE, NULL,
					   NULL);
}

/* Answers a request that was admitted, and has come in whole. */
void
rq_route_answer(Request *request, const Settings *settings)
{
	find_route(request)->answer(request, settings);
}
