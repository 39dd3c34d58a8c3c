/*
 * conninfo.h
 *		Connecting with the user's options, and the relay's defaults for the rest.
 */
#ifndef CONNINFO_H
#define CONNINFO_H

#include <libpq-fe.h>

extern PGconn *rq_conninfo_connect(const char *conninfo,
								   const char *route_name);

#endif /* CONNINFO_H */
