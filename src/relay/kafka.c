/*
 * kafka.c
 *		Setting up librdkafka's clients.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "kafka.h"

#define TOPIC_CHARACTERS                                                      \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

/* Where the relay's defaults differ from librdkafka's.  The file overrides. */
static const struct
{
	unsigned kinds;
	const char *name;
	const char *value;
} defaults[] = {
	{QUEUE_TO_KAFKA | KAFKA_TO_QUEUE, "client.id", PROGRAM},
	{QUEUE_TO_KAFKA | KAFKA_TO_QUEUE, "socket.keepalive.enable", "true"},
	{QUEUE_TO_KAFKA | KAFKA_TO_QUEUE, "socket.nagle.disable", "true"},
	{QUEUE_TO_KAFKA, "enable.idempotence", "true"},
	{QUEUE_TO_KAFKA, "partitioner", "murmur2_random"},
	/* Jobs come in batches already, and a key's next job waits for this one. */
	{QUEUE_TO_KAFKA, "linger.ms", "1"},
	{KAFKA_TO_QUEUE, "auto.offset.reset", "earliest"},
	/* These two bound what is fetched ahead, and with it the memory. */
	{KAFKA_TO_QUEUE, "queued.max.messages.kbytes", "16384"},
	{KAFKA_TO_QUEUE, "fetch.max.bytes", "2097152"},
	/* Known from librdkafka 2.2 on.  Before that it is always a second. */
	{KAFKA_TO_QUEUE, "fetch.queue.backoff.ms", "10"},
};

/* Values that would void the relay's guarantees; NULL stands for any. */
static const struct
{
	const char *name;
	const char *value;
	const char *reason;
} forbidden[] = {
	{"acks", "0", "a job is done only once a broker has acknowledged it"},
	{"delivery.report.only.error", "true",
	 "a job is done only at its delivery report"},
	{"transactional.id", NULL, "the relay does not use Kafka transactions"},
};

rd_kafka_conf_t *
rq_kafka_default_properties(RouteKind kind)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char error[256];

	for (size_t i = 0; i < lengthof(defaults); i++)
		if (defaults[i].kinds & kind)
			rd_kafka_conf_set(conf, defaults[i].name, defaults[i].value, error,
							  sizeof(error));
	return conf;
}

/* Returns a copy of a property's value, or NULL if it is not set. */
static char *
get_property(const rd_kafka_conf_t *conf, const char *name)
{
	size_t size = 0;
	char *value;

	if (rd_kafka_conf_get(conf, name, NULL, &size) != RD_KAFKA_CONF_OK ||
		size <= 1)
		return NULL;
	value = rq_alloc(size);
	rd_kafka_conf_get(conf, name, value, &size);
	return value;
}

void
rq_kafka_parse_topic(const Setting *setting, void *field)
{
	size_t length = strspn(setting->value, TOPIC_CHARACTERS);

	if (setting->value[length] != '\0' || length > 249)
		rq_config_refuse(setting,
						 "%s must be one Kafka topic: up to 249 letters, "
						 "digits, \".\", \"_\" and \"-\"",
						 setting->name);
	*(const char **) field = setting->value;
}

void
rq_kafka_parse_property(const Setting *setting, void *field)
{
	rd_kafka_conf_t *conf = *(rd_kafka_conf_t **) field;
	char *name = rq_strdup(strchr(setting->name, '.') + 1);
	char error[512];

	for (char *c = name; *c != '\0'; c++)
		*c = (char) tolower((unsigned char) *c);

	/* librdkafka quotes a value only if it should be one of a few words. */
	if (rd_kafka_conf_set(conf, name, setting->value, error, sizeof(error)) !=
		RD_KAFKA_CONF_OK)
		rq_config_refuse(setting, "%.*s", (int) strcspn(error, "\n"), error);
	free(name);

	/* Reading back sees through aliases and other spellings. */
	for (size_t i = 0; i < lengthof(forbidden); i++)
	{
		char *value = get_property(conf, forbidden[i].name);

		if (value != NULL && (forbidden[i].value == NULL ||
							  strcmp(value, forbidden[i].value) == 0))
			rq_config_refuse(setting, "%s cannot be set like this: %s",
							 setting->name, forbidden[i].reason);
		free(value);
	}
}

void
rq_kafka_check_route(Route *route, const Setting *heading)
{
	char *servers = get_property(route->kafka, "bootstrap.servers");

	if (servers == NULL)
		rq_config_refuse(heading, "[%s] needs kafka.bootstrap.servers",
						 route->name);
	free(servers);
	if (route->kind == QUEUE_TO_KAFKA)
		return;

	route->kafka_group = get_property(route->kafka, "group.id");
	if (route->kafka_group == NULL)
		rq_config_refuse(heading, "[%s] needs kafka.group.id", route->name);

	/* The group must not hear of an offset before its record is enqueued. */
	rd_kafka_conf_set(route->kafka, "enable.auto.offset.store", "false", NULL,
					  0);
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
 * Makes a client, and takes over conf.  This fails only if properties
 * contradict each other or name a bad file, and then stops the relay.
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
	kafka = rd_kafka_new(route->kind == QUEUE_TO_KAFKA ? RD_KAFKA_PRODUCER
													   : RD_KAFKA_CONSUMER,
						 conf, error, sizeof(error));
	if (kafka == NULL)
	{
		rq_log(route, "librdkafka refuses the kafka. settings: %s", error);
		rd_kafka_conf_destroy(conf);
		rq_stop_with_failure();
	}
	return kafka;
}
