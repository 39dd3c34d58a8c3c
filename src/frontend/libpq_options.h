/*
 * libpq_options.h
 *		Finding out what the user's connection options come to.
 */
#ifndef LIBPQ_OPTIONS_H
#define LIBPQ_OPTIONS_H

#include <libpq-fe.h>

extern PQconninfoOption *rq_options_resolve(const char *conninfo);
extern const char *rq_options_chosen(const PQconninfoOption *options,
									 const char *keyword);

#endif /* LIBPQ_OPTIONS_H */
