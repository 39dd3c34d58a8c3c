/*
 * db.h
 *		Running statements on a connection that mends itself.
 */
#ifndef DB_H
#define DB_H

#include <libpq-fe.h>

#include "buffer.h"

/* Set route and conninfo; the first statement connects. */
typedef struct Db
{
	const Route *route;
	const char *conninfo;
	PGconn *connection;
	int failures; /* in a row */
	bool utf8;	  /* is that the database's encoding? */

	/* About the last transaction. */
	char sqlstate[6];  /* of the server's error; empty if there was none */
	bool unreplicated; /* committed, but perhaps not on the standbys */
} Db;

typedef enum ElementType
{
	BYTEA_ARRAY = 17,
	BIGINT_ARRAY = 20,
	TEXT_ARRAY = 25
} ElementType;

/* An array in the server's binary format.  Set type, and leave the rest 0. */
typedef struct Array
{
	ElementType type;
	uint32_t count;
	Buffer bytes;
} Array;

/* An array, or else text, or else a number, which also serves as a boolean. */
typedef struct Param
{
	const char *text;
	Array *array;
	int64_t number;
} Param;

extern bool rq_db_connect(Db *db);
extern PGresult *rq_db_run(Db *db, const char *sql, const Param *params,
						   int count);
extern PGresult *rq_db_run_unreplicated_ok(Db *db, const char *sql,
										   const Param *params, int count);
extern bool rq_db_failed_with(const Db *db, const char *sqlstate);
extern void rq_db_close(Db *db);
extern void rq_db_free_arrays(const Param *params, int count);
extern int64_t rq_db_bigint(const PGresult *result, int row, int column);

extern void rq_array_add(Array *array, const void *bytes, size_t length);
extern void rq_array_add_string(Array *array, const char *text);
extern void rq_array_add_bigint(Array *array, int64_t value);

#endif /* DB_H */
