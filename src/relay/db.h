/*
 * db.h
 *		Running statements on connections borrowed from a pool.
 */
#ifndef DB_H
#define DB_H

#include <libpq-fe.h>

#include "frontend/buffer.h"
#include "relay.h"

/* One thread's use of a pool.  Set the first three, and leave the rest 0. */
typedef struct Db
{
	Pool *pool;
	const Route *route; /* for the log; may be NULL */
	bool impatient;		/* the caller backs off after a failure by itself */

	PGconn *connection; /* while it is borrowed */
	int failures;		/* in a row */
	bool utf8;			/* is that the database's encoding? */

	/* About the last transaction. */
	char sqlstate[6];  /* of the server's error; empty if there was none */
	bool unreplicated; /* committed, but perhaps not on the standbys */
} Db;

typedef enum ElementType
{
	BYTEA_ARRAY = 17,
	BIGINT_ARRAY = 20,
	TEXT_ARRAY = 25,
	INTERVAL_ARRAY = 1186,
	JSONB_ARRAY = 3802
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
extern void rq_db_free_arrays(const Param *params, int count);
extern int64_t rq_db_bigint(const PGresult *result, int row, int column);

extern void rq_array_add(Array *array, const void *bytes, size_t length);
extern void rq_array_add_string(Array *array, const char *text);
extern void rq_array_add_bigint(Array *array, int64_t value);
extern void rq_array_add_interval(Array *array, int64_t ms);
extern void rq_array_add_jsonb(Array *array, const char *json);

#endif /* DB_H */
