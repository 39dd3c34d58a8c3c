/*
 * endpoint.h
 *		Connections to the URLs that customers have chosen.
 */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include "request.h"

/* The connections of one route.  Only its sink's thread may use them. */
typedef struct Connections Connections;

extern Connections *rq_connections_new(const Route *route);
extern void rq_connections_close_unused(Connections *connections);
extern void rq_connections_free(Connections *connections);

extern bool rq_endpoint_check_url(const Route *route, Job *job);
extern void rq_endpoint_set_up(Connections *connections, Request *request);
extern void rq_endpoint_attach(Connections *connections, Request *request);
extern bool rq_endpoint_detach(Connections *connections, Request *request);

#endif /* ENDPOINT_H */
