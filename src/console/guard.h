/*
 * guard.h
 *		Where a request comes from.
 */
#ifndef GUARD_H
#define GUARD_H

#include <netinet/in.h>

#include "request.h"

typedef struct Client
{
	char address[INET6_ADDRSTRLEN];
	char network[INET6_ADDRSTRLEN]; /* the address, or for IPv6 its /64 */
} Client;

extern bool rq_guard_host(Request *request, const Settings *settings);
extern bool rq_guard_origin(Request *request, const Settings *settings);
extern Client rq_guard_client(const Request *request,
							  const Settings *settings);

#endif /* GUARD_H */
