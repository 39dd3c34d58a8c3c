/*
 * database.h
 *		Connecting to the database as a session's role.
 */
#ifndef DATABASE_H
#define DATABASE_H

#include <libpq-fe.h>

#include "request.h"

extern void rq_database_configure(const char *conninfo);
extern const char *rq_database_name(void);
extern const char *rq_database_role(void);
extern PGconn *rq_database_connect(Request *request);
extern bool rq_database_answers(void);

#endif /* DATABASE_H */
