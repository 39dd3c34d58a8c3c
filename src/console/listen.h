/*
 * listen.h
 *		Addresses, and the socket that the console listens on.
 */
#ifndef LISTEN_H
#define LISTEN_H

#include <netinet/in.h>

#include "console.h"

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. */
typedef struct Authority
{
	char host[256]; /* without brackets */
	char port[6];	/* empty if there is none */
} Authority;

typedef struct Listener
{
	int socket;
	bool loopback;
	char *url;
} Listener;

extern bool rq_authority_parse(const char *text, Authority *authority);
extern struct in6_addr rq_address_of(const struct sockaddr *socket_address);
extern Listener rq_listen(const Authority *authority,
						  const Settings *settings);

#endif /* LISTEN_H */
