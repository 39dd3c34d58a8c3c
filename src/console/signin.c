/*
 * signin.c
 *		Turning a password or the token into a session.
 *
 * The console checks no password itself.  It makes a session that nobody can
 * find yet, and connects as that session; database.c says when that counts.
 */
#include <string.h>

#include <jansson.h>

#include "attempts.h"
#include "guard.h"
#include "pool.h"
#include "signin.h"
#include "token.h"

/* The server cuts a longer name short, so a role would have many spellings. */
#define MAX_ROLE_BYTES 63

/* Gives the request a new session, and leaves its connection in the pool. */
static bool
connect_as(Request *request, const char *role, const char *password)
{
	Slot *slot;
	bool connected;

	rq_session_release(request->session);
	request->session = rq_session_create(role, password);
	slot = rq_pool_acquire(request);
	if (slot == NULL)
		return false;
	connected = rq_pool_connect(slot, request);
	rq_pool_release(slot);
	return connected;
}

static bool
by_password(Request *request, const Client *client, const char *role,
			const char *password)
{
	Reply *reply = &request->reply;
	bool connected;

	/* libpq would take an empty value as leave to use one of its own. */
	if (role == NULL || role[0] == '\0' || password == NULL ||
		password[0] == '\0')
		return rq_reply_error(reply, MHD_HTTP_UNAUTHORIZED, "refused",
							  "a role and its password are needed", NULL,
							  NULL);
	if (strlen(role) > MAX_ROLE_BYTES)
		return rq_reply_error(reply, MHD_HTTP_UNAUTHORIZED, "refused",
							  "a role's name has at most 63 bytes", NULL,
							  NULL);
	if (!rq_attempt_charge(client->network, role))
	{
		rq_reply_error(reply, MHD_HTTP_TOO_MANY_REQUESTS, "too_many_attempts",
					   "too many sign-ins have failed", NULL,
					   "Wait a minute, and try again.");
		reply->header = MHD_HTTP_HEADER_RETRY_AFTER;
		reply->header_value = "60";
		return false;
	}

	connected = connect_as(request, role, password);
	if (reply->status == MHD_HTTP_UNAUTHORIZED)
		rq_note("refused a sign-in from %s as \"%s\"", client->address, role);
	else
		rq_attempt_refund(client->network, role);
	return connected;
}

/* The token is too long to guess, so its attempts need no limit. */
static bool
by_token(Request *request, const char *token)
{
	if (rq_token_spend(token))
		return connect_as(request, rq_database_role(), NULL);
	return rq_reply_error(&request->reply, MHD_HTTP_UNAUTHORIZED, "refused",
						  "the token is wrong, or has been used", NULL,
						  "Open the last address that the console printed.");
}

/*
 * Gives the request a lasting session, by the role and password or the token in
 * its body.  Or returns false with an error in the reply.
 */
bool
rq_sign_in(Request *request, const Settings *settings)
{
	json_t *body = json_loadb(request->body.data, request->body.length,
							  JSON_REJECT_DUPLICATES, NULL);
	Client client = rq_guard_client(request, settings);
	const char *role = NULL;
	const char *password = NULL;
	const char *token = NULL;
	bool connected;

	if (json_unpack(body, "{s?s s?s s?s}", "user", &role, "password",
					&password, "token", &token) != 0)
		connected = rq_reply_error(
			&request->reply, MHD_HTTP_BAD_REQUEST, "bad_request",
			"the body must be a JSON object with the strings \"user\" and "
			"\"password\", or \"token\"",
			NULL, NULL);
	else if (token != NULL)
		connected = by_token(request, token);
	else
		connected = by_password(request, &client, role, password);
	json_decref(body);
	if (!connected)
		return false;

	if (!rq_session_register(request->session))
	{
		request->session->ended = true;
		return rq_reply_error(&request->reply, MHD_HTTP_TOO_MANY_REQUESTS,
							  "busy", "too many people are signed in", NULL,
							  "Try again later.");
	}
	rq_note("signed in from %s by %s as \"%s\"", client.address,
			request->session->password != NULL ? "password" : "token",
			request->session->role);
	return true;
}

/* As rq_sign_in, by Basic authentication, and for this request alone. */
bool
rq_sign_in_basic(Request *request, const Settings *settings)
{
	Client client = rq_guard_client(request, settings);
	char *password = NULL;
	char *role =
		MHD_basic_auth_get_username_password(request->connection, &password);
	bool connected = by_password(request, &client, role, password);

	if (request->reply.status == MHD_HTTP_UNAUTHORIZED)
		request->reply.header_value =
			"Basic realm=\"retry_queue\", charset=\"UTF-8\"";
	MHD_free(role);
	rq_secret_free(password);
	return connected;
}
