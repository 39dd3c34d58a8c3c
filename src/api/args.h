/*
 * args.h
 *		Reading and checking the arguments of SQL functions.
 */
#ifndef RQ_ARGS_H
#define RQ_ARGS_H

#include "fmgr.h"
#include "utils/jsonb.h"

#include "compat.h"
#include "policy/states.h"

#define RQ_MAX_KEY 1024

/* Declares and begins to define the C function behind a SQL function. */
#define RQ_SQL_FUNCTION(name)                                                 \
	PG_FUNCTION_INFO_V1(rq_sql_##name);                                       \
	Datum rq_sql_##name(PG_FUNCTION_ARGS)

typedef struct RqArray
{
	int length;
	Datum *values; /* NULL if the argument is */
	bool *nulls;
} RqArray;

extern const char *rq_arg_label(FunctionCallInfo fcinfo, int n);
extern Oid rq_arg_type(FunctionCallInfo fcinfo, int n);
extern char *rq_arg_text_form(FunctionCallInfo fcinfo, int n);
RQ_NORETURN extern void rq_refuse(const char *label, const char *value,
								  const char *hint);
RQ_NORETURN extern void rq_arg_refuse(FunctionCallInfo fcinfo, int n,
									  const char *hint);
extern void rq_hint_begin(ErrorContextCallback *frame, const char *hint);
extern void rq_hint_end(const ErrorContextCallback *frame);
extern void rq_arg_require(FunctionCallInfo fcinfo, int n);
extern void rq_arg_check_size(FunctionCallInfo fcinfo, int n, Datum value,
							  Size limit);

/* Each of these returns "otherwise", or NULL, for a NULL argument. */
extern bool rq_arg_bool(FunctionCallInfo fcinfo, int n, bool otherwise);
extern int rq_arg_int(FunctionCallInfo fcinfo, int n, int otherwise, int least,
					  int most);
extern int64 rq_arg_duration(FunctionCallInfo fcinfo, int n, int64 otherwise,
							 int64 least);
extern TimestampTz rq_arg_time(FunctionCallInfo fcinfo, int n,
							   TimestampTz otherwise);
extern char *rq_arg_string(FunctionCallInfo fcinfo, int n);
extern text *rq_arg_key(FunctionCallInfo fcinfo, int n);
extern Jsonb *rq_arg_payload(FunctionCallInfo fcinfo, int n);
extern RqArray rq_arg_array(FunctionCallInfo fcinfo, int n);
extern int rq_arg_keyword(FunctionCallInfo fcinfo, int n,
						  const char *const *keywords, int count,
						  int otherwise);

/* These require the argument. */
extern int64 rq_arg_job_id(FunctionCallInfo fcinfo, int n);
extern char *rq_arg_name(FunctionCallInfo fcinfo, int n);
extern char *rq_arg_new_name(FunctionCallInfo fcinfo, int n);
extern RqArray rq_arg_full_array(FunctionCallInfo fcinfo, int n);

extern RqArray rq_array_elements(ArrayType *array);
extern char *rq_tidy_keyword(const char *word);
extern int rq_keyword(const char *label, const char *word,
					  const char *const *keywords, int count);
extern const char *rq_parse_sqlstate(const char *label, const char *given);
extern bool rq_duration_is_valid(const Interval *interval, int64 least);
extern const char *rq_duration_hint(int64 least);
extern Datum rq_duration_datum(int64 duration);

#endif /* RQ_ARGS_H */
