/*
 * kafka.h
 *		What the routes to and from Kafka share.
 */
#ifndef KAFKA_H
#define KAFKA_H

#include "route.h"

extern rd_kafka_type_t rq_kafka_client_type(const Route *route);

/* A client's opaque pointer is to a struct that starts with its route. */
extern rd_kafka_t *rq_kafka_open(const Route **client, rd_kafka_conf_t *conf);

extern void rq_kafka_consume(const Route *route);

#endif /* KAFKA_H */
