/*
 * guard.c
 *		Where a request comes from.
 *
 * A page of another site can make a browser send us requests.  They carry no
 * session, but they could still try passwords from inside a firewall.  A
 * browser names such a page in Origin and Sec-Fetch-Site, unless the site has
 * pointed its own name at our address (DNS rebinding), and then that name is
 * in Host.  So we answer only to addresses and to names that we were given.
 */
#include <arpa/inet.h>
#include <string.h>

#include "guard.h"
#include "listen.h"

static bool
is_given_name(const char *host, const Settings *settings)
{
	for (const char **name = settings->hosts; *name != NULL; name++)
		if (strcasecmp(host, *name) == 0)
			return true;
	return false;
}

/* Reads an address of either family, IPv4 as mapped into IPv6. */
static bool
parse_address(const char *text, struct in6_addr *address)
{
	*address = (struct in6_addr){.s6_addr = {[10] = 0xFF, [11] = 0xFF}};
	return inet_pton(AF_INET, text, &address->s6_addr[12]) == 1 ||
		   inet_pton(AF_INET6, text, address) == 1;
}

/* The port may be any, since a tunnel or a proxy changes it. */
bool
rq_guard_host(Request *request, const Settings *settings)
{
	const char *header = rq_request_header(request, MHD_HTTP_HEADER_HOST);
	Authority authority;
	struct in6_addr address;

	if (header != NULL && rq_authority_parse(header, &authority) &&
		(parse_address(authority.host, &address) ||
		 strcasecmp(authority.host, "localhost") == 0 ||
		 is_given_name(authority.host, settings)))
		return true;
	return rq_reply_error(&request->reply, MHD_HTTP_MISDIRECTED_REQUEST,
						  "unknown_host",
						  "the console does not answer to that host name",
						  NULL, "Start it with --allow-host NAME.");
}

/* A proxy may have put our own address in Host, so there a given name will do. */
static bool
is_own_origin(const char *origin, const char *host, const Settings *settings)
{
	const char *scheme =
		settings->tls_cert != NULL || settings->behind_tls_proxy ? "https://"
																 : "http://";
	Authority authority;

	if (strncmp(origin, scheme, strlen(scheme)) != 0)
		return false;
	origin += strlen(scheme);
	return strcasecmp(origin, host) == 0 ||
		   (settings->behind_tls_proxy &&
			rq_authority_parse(origin, &authority) &&
			is_given_name(authority.host, settings));
}

/* A program that is no browser sends neither header, and passes. */
bool
rq_guard_origin(Request *request, const Settings *settings)
{
	const char *site = rq_request_header(request, "Sec-Fetch-Site");
	const char *origin = rq_request_header(request, MHD_HTTP_HEADER_ORIGIN);
	const char *host = rq_request_header(request, MHD_HTTP_HEADER_HOST);

	if ((site == NULL || strcmp(site, "same-origin") == 0 ||
		 strcmp(site, "none") == 0) &&
		(origin == NULL || is_own_origin(origin, host, settings)))
		return true;
	return rq_reply_error(&request->reply, MHD_HTTP_FORBIDDEN,
						  "foreign_origin",
						  "the request came from a page of another site", NULL,
						  "Behind a proxy, the console needs "
						  "--behind-tls-proxy and --allow-host NAME.");
}

/*
 * Keeps the last address in X-Forwarded-For, which is the one that the proxy
 * wrote.  The client may have made up those before it, and whole headers too.
 */
static enum MHD_Result
keep_last_forwarded(void *last, enum MHD_ValueKind kind, const char *name,
					const char *value)
{
	(void) kind;
	if (strcasecmp(name, "X-Forwarded-For") == 0)
	{
		const char *comma = strrchr(value, ',');

		value = comma != NULL ? comma + 1 : value;
		*(const char **) last = value + strspn(value, " \t");
	}
	return MHD_YES;
}

Client
rq_guard_client(const Request *request, const Settings *settings)
{
	const char *forwarded = "";
	struct in6_addr address;
	Client client;

	if (settings->behind_tls_proxy)
		MHD_get_connection_values(request->connection, MHD_HEADER_KIND,
								  keep_last_forwarded, &forwarded);
	if (!parse_address(forwarded, &address))
		address = rq_address_of(
			MHD_get_connection_info(request->connection,
									MHD_CONNECTION_INFO_CLIENT_ADDRESS)
				->client_addr);

	if (IN6_IS_ADDR_V4MAPPED(&address))
		inet_ntop(AF_INET, &address.s6_addr[12], client.address,
				  sizeof(client.address));
	else
	{
		inet_ntop(AF_INET6, &address, client.address, sizeof(client.address));
		memset(&address.s6_addr[8], 0, 8);
	}
	inet_ntop(AF_INET6, &address, client.network, sizeof(client.network));
	return client;
}
