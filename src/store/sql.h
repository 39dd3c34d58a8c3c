/*
 * sql.h
 *		Running the SQL of the cold paths.
 */
#ifndef RQ_SQL_H
#define RQ_SQL_H

#include "catalog/pg_type.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"

typedef struct RqParameter
{
	Oid type;
	Datum value;
	bool isnull;
} RqParameter;

#define RQ_INT(value) ((RqParameter){INT4OID, Int32GetDatum(value)})
#define RQ_OID(value) ((RqParameter){OIDOID, ObjectIdGetDatum(value)})
#define RQ_TEXT(string) rq_text_parameter(string)

static inline RqParameter
rq_text_parameter(const char *string)
{
	return (RqParameter){TEXTOID, string ? CStringGetTextDatum(string) : 0,
						 string == NULL};
}

/* The role for which rq_sql_run is running a statement, or InvalidOid. */
extern Oid rq_sql_caller;

extern List *rq_sql_run(const char *query, int nparameters,
						const RqParameter *parameters);

#define RQ_SQL(query, ...)                                                    \
	rq_sql_run(query, lengthof(((RqParameter[]){__VA_ARGS__})),               \
			   (RqParameter[]){__VA_ARGS__})

#endif /* RQ_SQL_H */
