/*
 * kafka.h
 *		What the routes to and from Kafka share.
 */
#ifndef KAFKA_H
#define KAFKA_H

#include "config.h"
#include "route.h"

extern rd_kafka_conf_t *rq_kafka_default_properties(RouteKind kind);
extern void rq_kafka_parse_topic(const Setting *setting, void *field);
extern void rq_kafka_parse_property(const Setting *setting, void *field);
extern void rq_kafka_check_route(Route *route, const Setting *heading);

/* A client's opaque pointer is to a struct that starts with its route. */
extern rd_kafka_t *rq_kafka_open(const Route **client, rd_kafka_conf_t *conf);

extern void rq_kafka_consume(const Route *route);

#endif /* KAFKA_H */
