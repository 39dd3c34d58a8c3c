/*
 * http.h
 *		The HTTP server.
 */
#ifndef HTTP_H
#define HTTP_H

#include "listen.h"

extern void rq_http_start(const Listener *listener, const Settings *settings);
extern bool rq_http_answering(void);
extern void rq_http_stop(void);

#endif /* HTTP_H */
