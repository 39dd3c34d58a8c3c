/*
 * kafka.c
 *		Making librdkafka's clients, with their messages sent to the relay's log.
 */
#include <string.h>
#include <syslog.h>

#include "kafka.h"

rd_kafka_type_t
rq_kafka_client_type(const Route *route)
{
	return route->kind == QUEUE_TO_KAFKA ? RD_KAFKA_PRODUCER
										 : RD_KAFKA_CONSUMER;
}

static void
on_log(const rd_kafka_t *kafka, int level, const char *facility,
	   const char *message)
{
	const Route **client = rd_kafka_opaque(kafka);

	/* A failing broker is reported through on_error, and far less often. */
	if (level == LOG_DEBUG || strcmp(facility, "FAIL") != 0)
		rq_log(*client, "Kafka: %s", message);
}

static void
on_error(rd_kafka_t *kafka, int error, const char *reason, void *client)
{
	(void) kafka;
	(void) error;
	rq_warn(*(const Route **) client, "Kafka: %s", reason);
}

/*
 * Makes a client, and takes over conf.  The same properties made a client when
 * the file was read, so a failure has a cause that may pass, such as a
 * certificate that is being replaced.  It is logged, and NULL is returned.
 */
rd_kafka_t *
rq_kafka_open(const Route **client, rd_kafka_conf_t *conf)
{
	const Route *route = *client;
	char error[512];
	rd_kafka_t *kafka;

	rd_kafka_conf_set_opaque(conf, (void *) client);
	rd_kafka_conf_set_log_cb(conf, on_log);
	rd_kafka_conf_set_error_cb(conf, on_error);
	kafka =
		rd_kafka_new(rq_kafka_client_type(route), conf, error, sizeof(error));
	if (kafka == NULL)
	{
		rq_warn(route, "could not make a Kafka client: %s", error);
		rd_kafka_conf_destroy(conf);
	}
	return kafka;
}
