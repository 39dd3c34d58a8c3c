/*
 * listen.c
 *		Addresses, and the socket that the console listens on.
 */
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "frontend/buffer.h"
#include "listen.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS                                                       \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-" DIGITS

bool
rq_authority_parse(const char *text, Authority *authority)
{
	bool bracketed = *text == '[';
	size_t length = bracketed ? strspn(++text, "ABCDEFabcdef:." DIGITS)
							  : strspn(text, NAME_CHARACTERS);

	*authority = (Authority){0};
	if (length == 0 || length >= sizeof(authority->host))
		return false;
	memcpy(authority->host, text, length);
	text += length;
	if (bracketed && *text++ != ']')
		return false;
	if (*text != ':')
		return *text == '\0';

	length = strspn(++text, DIGITS);
	if (length == 0 || length >= sizeof(authority->port) ||
		text[length] != '\0' || strtol(text, NULL, 10) > UINT16_MAX)
		return false;
	memcpy(authority->port, text, length);
	return true;
}

/* The address of either family, IPv4 as mapped into IPv6. */
struct in6_addr
rq_address_of(const struct sockaddr *socket_address)
{
	struct in6_addr address = {.s6_addr = {[10] = 0xFF, [11] = 0xFF}};

	if (socket_address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *) socket_address)->sin6_addr;
	memcpy(&address.s6_addr[12],
		   &((const struct sockaddr_in *) socket_address)->sin_addr, 4);
	return address;
}

static bool
is_loopback(const struct sockaddr *socket_address)
{
	struct in6_addr address = rq_address_of(socket_address);

	return IN6_IS_ADDR_LOOPBACK(&address) ||
		   (IN6_IS_ADDR_V4MAPPED(&address) &&
			address.s6_addr[12] == IN_LOOPBACKNET);
}

static _Noreturn void
fail(const Settings *settings, const char *cause)
{
	rq_note("could not listen on %s: %s", settings->listen, cause);
	exit(EXIT_FAILURE);
}

/* The address to print, with the port that was really bound. */
static char *
make_url(int listener, const Authority *authority, const Settings *settings)
{
	struct sockaddr_storage bound;
	socklen_t length = sizeof(bound);
	bool bracketed = strchr(authority->host, ':') != NULL;
	char port[NI_MAXSERV];
	Buffer url = {0};

	if (getsockname(listener, (struct sockaddr *) &bound, &length) != 0 ||
		getnameinfo((struct sockaddr *) &bound, length, NULL, 0, port,
					sizeof(port), NI_NUMERICSERV) != 0)
		fail(settings, "the port is unknown");
	rq_buffer_printf(
		&url, "%s://%s%s%s:%s/", settings->tls_cert != NULL ? "https" : "http",
		bracketed ? "[" : "", authority->host, bracketed ? "]" : "", port);
	return url.data;
}

/*
 * Listens on the host's first address, or exits.  Passwords must not cross a
 * network in the clear, which is judged by the address and not by its name.
 */
Listener
rq_listen(const Authority *authority, const Settings *settings)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_STREAM,
								   .ai_flags = AI_NUMERICSERV};
	struct addrinfo *found;
	Listener listener;
	int status = getaddrinfo(authority->host, authority->port, &hints, &found);

	if (status != 0)
		fail(settings, gai_strerror(status));
	listener.loopback = is_loopback(found->ai_addr);
	if (!listener.loopback && settings->tls_cert == NULL &&
		!settings->behind_tls_proxy)
		exit(rq_refuse_usage("beyond loopback the console needs --tls-cert "
							 "and --tls-key, or --behind-tls-proxy"));

	listener.socket = socket(found->ai_family,
							 SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener.socket < 0 ||
		setsockopt(listener.socket, SOL_SOCKET, SO_REUSEADDR, &(int){1},
				   sizeof(int)) != 0 ||
		bind(listener.socket, found->ai_addr, found->ai_addrlen) != 0 ||
		listen(listener.socket, SOMAXCONN) != 0)
		fail(settings, strerror(errno));
	freeaddrinfo(found);
	listener.url = make_url(listener.socket, authority, settings);
	return listener;
}
