/*
 * reply.h
 *		The answer to a request, before it is sent.
 */
#ifndef REPLY_H
#define REPLY_H

#include <microhttpd.h>

#include "console.h"
#include "frontend/buffer.h"

#define JSON_TYPE "application/json"

/* Starts out zeroed. */
typedef struct Reply
{
	unsigned status;
	const char *type;
	Buffer body;
	const char *header; /* one more header, or NULL */
	const char *header_value;
} Reply;

extern void rq_reply_start(Reply *reply, unsigned status, const char *type);
extern void rq_reply_member(Reply *reply, const char *name, const char *value);
extern bool rq_reply_error(Reply *reply, unsigned status, const char *code,
						   const char *message, const char *detail,
						   const char *hint);
extern bool rq_reply_signed_out(Reply *reply);
extern enum MHD_Result rq_reply_send(Reply *reply,
									 struct MHD_Connection *connection);

#endif /* REPLY_H */
