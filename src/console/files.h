/*
 * files.h
 *		Reading files, and serving the pages.
 */
#ifndef FILES_H
#define FILES_H

#include "reply.h"

extern char *rq_file_read_or_exit(const char *path);
extern bool rq_file_serve(const char *share, const char *path, Reply *reply);

#endif /* FILES_H */
