/*
 * types.c
 *		The binary form of the extension's types, and the text form of job_pack.
 *
 * A value's binary form is its text, as an enum's is.  So a client that asks for
 * binary results can show one, and whatever comes in passes the same checks.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/lsyscache.h"

#include "api/args.h"
#include "store/pack.h"

RQ_SQL_FUNCTION(send_as_text)
{
	char *string = rq_arg_text_form(fcinfo, 0);
	StringInfoData message;

	pq_begintypsend(&message);
	pq_sendtext(&message, string, (int) strlen(string));
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

RQ_SQL_FUNCTION(receive_as_text)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int length;
	char *string =
		pq_getmsgtext(message, message->len - message->cursor, &length);
	Oid input;
	Oid parameter;

	getTypeInputInfo(get_func_rettype(fcinfo->flinfo->fn_oid), &input,
					 &parameter);
	return OidInputFunctionCall(input, string, parameter, -1);
}

RQ_SQL_FUNCTION(job_pack_in)
{
	return rq_pack_from_text(PG_GETARG_CSTRING(0));
}

RQ_SQL_FUNCTION(job_pack_out)
{
	PG_RETURN_CSTRING(rq_pack_to_text(PG_GETARG_DATUM(0)));
}
