/*
 * values.h
 *		Parsers for the values of settings that are not Kafka's or HTTP's.
 */
#ifndef VALUES_H
#define VALUES_H

#include "config.h"

extern void rq_parse_time(const Setting *setting, void *field);
extern void rq_parse_lease(const Setting *setting, void *field);
extern void rq_parse_timeout(const Setting *setting, void *field);
extern void rq_parse_count(const Setting *setting, void *field);
extern void rq_parse_size(const Setting *setting, void *field);
extern void rq_parse_boolean(const Setting *setting, void *field);
extern void rq_parse_true(const Setting *setting, void *field);
extern void rq_parse_body(const Setting *setting, void *field);
extern void rq_parse_retry_after(const Setting *setting, void *field);
extern void rq_parse_record_key(const Setting *setting, void *field);
extern void rq_parse_text(const Setting *setting, void *field);
extern void rq_parse_name(const Setting *setting, void *field);
extern void rq_parse_database(const Setting *setting, void *field);

#endif /* VALUES_H */
