/*
 * conninfo.h
 *		Connecting with the user's options, and the relay's defaults for the rest.
 */
#ifndef CONNINFO_H
#define CONNINFO_H

#include <libpq-fe.h>

#include "frontend/buffer.h"
#include "relay.h"

extern Buffer rq_conninfo_options(const char *conninfo);
extern PGconn *rq_conninfo_connect(const char *conninfo,
								   const char *route_name);

#endif /* CONNINFO_H */
