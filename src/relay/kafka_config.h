/*
 * kafka_config.h
 *		The settings of a route to or from Kafka.
 */
#ifndef KAFKA_CONFIG_H
#define KAFKA_CONFIG_H

#include "config.h"
#include "route.h"

extern rd_kafka_conf_t *rq_kafka_default_properties(RouteKind kind);
extern void rq_kafka_parse_topic(const Setting *setting, void *field);
extern void rq_kafka_parse_property(const Setting *setting, void *field);
extern void rq_kafka_finish_route(Route *route, const Section *section,
								  const Section *defaults_section);

#endif /* KAFKA_CONFIG_H */
