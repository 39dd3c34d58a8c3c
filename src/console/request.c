/*
 * request.c
 *		Questions about a request.
 */
#include <poll.h>
#include <string.h>

#include "request.h"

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
