/*
 * format.h
 *		Whether the library can work with the SQL objects of a database.
 */
#ifndef RQ_FORMAT_H
#define RQ_FORMAT_H

extern void rq_format_check(Oid schema, const char *version);

#endif /* RQ_FORMAT_H */
