/*
 * request.h
 *		One HTTP request, from its headers to its reply.
 */
#ifndef REQUEST_H
#define REQUEST_H

#include "reply.h"
#include "session.h"

typedef struct Request
{
	struct MHD_Connection *connection;
	const char *method;
	const char *path;
	Session *session; /* a reference, or NULL if nobody has signed in */
	Buffer body;
	size_t max_body;
	bool received;
	size_t reserved; /* bytes of memory, for the body and the answer */
	Reply reply;	 /* has a status as soon as the request is refused */
} Request;

extern const char *rq_request_header(const Request *request, const char *name);
extern const char *rq_request_credentials(const Request *request,
										  const char *scheme);
extern bool rq_request_abandoned(const Request *request);
extern bool rq_request_reserve(Request *request, size_t bytes);
extern void rq_request_free(Request *request);

#endif /* REQUEST_H */
