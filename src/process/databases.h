/*
 * databases.h
 *		What the launcher knows of each database.
 */
#ifndef RQ_DATABASES_H
#define RQ_DATABASES_H

#include "nodes/pg_list.h"

typedef struct RqDatabase
{
	Oid oid;
	bool listed;	  /* in pg_database, the last time */
	bool connectable; /* and not a template */
	bool workers_off; /* its keeper has said so */
	bool probed;	  /* its queues have entries */
} RqDatabase;

static inline bool
rq_database_is_open(const RqDatabase *database)
{
	return database->connectable && !database->workers_off;
}

extern void rq_databases_list(void);
extern RqDatabase *rq_databases_find(Oid oid);
extern List *rq_databases_to_probe(void);
extern void rq_databases_probe_all(void);
extern void rq_databases_forget_settings(void);

#endif /* RQ_DATABASES_H */
