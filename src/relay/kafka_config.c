/*
 * kafka_config.c
 *		The settings of a route to or from Kafka.
 *
 * librdkafka checks each property when it is set, but their combination only
 * when a client is made.  So a client is made, without brokers, while the file
 * is read, and what --check accepts also runs.
 *
 * A default of the relay's must never be why that fails.  Those that can
 * contradict the file's properties are therefore chosen last, to fit them.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "kafka.h"
#include "kafka_config.h"

/* With queued.max.messages.kbytes, this bounds the memory for fetching ahead. */
#define FETCH_BYTES 2097152L

/* librdkafka wants receive.message.max.bytes to exceed a fetch by so much. */
#define FETCH_OVERHEAD 512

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
	{QUEUE_TO_KAFKA, "partitioner", "murmur2_random"},
	/* Jobs come in batches already, and lingering delays each key's next job. */
	{QUEUE_TO_KAFKA, "linger.ms", "1"},
	{KAFKA_TO_QUEUE, "auto.offset.reset", "earliest"},
	{KAFKA_TO_QUEUE, "queued.max.messages.kbytes", "16384"},
	/* The pause once the buffer is full.  Before 2.2 it is always a second. */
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

/* A property that this librdkafka does not know is passed over. */
static void
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char error[256];

	rd_kafka_conf_set(conf, name, value, error, sizeof(error));
}

rd_kafka_conf_t *
rq_kafka_default_properties(RouteKind kind)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();

	for (size_t i = 0; i < lengthof(defaults); i++)
		if (defaults[i].kinds & kind)
			set_property(conf, defaults[i].name, defaults[i].value);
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

static bool
property_is(const rd_kafka_conf_t *conf, const char *name, const char *text)
{
	char *value = get_property(conf, name);
	bool same = value != NULL && strcmp(value, text) == 0;

	free(value);
	return same;
}

static long
get_number(const rd_kafka_conf_t *conf, const char *name)
{
	char value[32] = "";
	size_t size = sizeof(value);

	rd_kafka_conf_get(conf, name, value, &size);
	return strtol(value, NULL, 10);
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

/*
 * librdkafka takes the digits that a number starts with and ignores the rest,
 * so that "5min" is 5 ms and "1,000,000" is 1.  Only the unit that ends the
 * property's name does no harm.
 */
static bool
number_is_misread(const rd_kafka_conf_t *conf, const char *name,
				  const char *text)
{
	char *taken = get_property(conf, name);
	const char *last_dot = strrchr(name, '.');
	char *rest;
	double meant = strtod(text, &rest);
	bool misread = false;

	if (taken != NULL && rest != text && strcmp(taken, text) != 0 &&
		strspn(taken, "-.0123456789") == strlen(taken))
	{
		rest += strspn(rest, " \t");
		misread = strtod(taken, NULL) != meant ||
				  (*rest != '\0' &&
				   (last_dot == NULL || strcasecmp(rest, last_dot + 1) != 0));
	}
	free(taken);
	return misread;
}

void
rq_kafka_parse_property(const Setting *setting, void *field)
{
	rd_kafka_conf_t *conf = *(rd_kafka_conf_t **) field;
	char *name = rq_strdup(strchr(setting->name, '.') + 1);
	char error[512];

	for (char *c = name; *c != '\0'; c++)
		*c = (char) tolower((unsigned char) *c);

	/*
	 * No secret can leak here: librdkafka's message quotes a value only if it
	 * should be one of a few words.
	 */
	if (rd_kafka_conf_set(conf, name, setting->value, error, sizeof(error)) !=
		RD_KAFKA_CONF_OK)
		rq_config_refuse(setting, "%.*s", (int) strcspn(error, "\n"), error);
	if (number_is_misread(conf, name, setting->value))
		rq_config_refuse(setting,
						 "%s must be a plain number, with no unit, separator "
						 "or leading zero",
						 setting->name);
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

static void
fetch_no_token(rd_kafka_t *kafka, const char *config, void *opaque)
{
	(void) kafka;
	(void) config;
	(void) opaque;
}

/* Whether librdkafka makes a client of the route's properties; if not, why. */
static bool
try_client(const Route *route, char *error, size_t size)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_dup(route->kafka);
	rd_kafka_t *kafka;

	/* It must reach no broker, Kerberos server or token endpoint. */
	set_property(conf, "bootstrap.servers", NULL);
	set_property(conf, "sasl.kerberos.min.time.before.relogin", "0");
	if (property_is(conf, "sasl.oauthbearer.method", "oidc"))
		rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, fetch_no_token);
	rd_kafka_conf_set_log_cb(conf, NULL);

	kafka = rd_kafka_new(rq_kafka_client_type(route), conf, error, size);
	if (kafka == NULL)
		rd_kafka_conf_destroy(conf);
	else
		rd_kafka_destroy_flags(kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
	return kafka != NULL;
}

/* Idempotence needs acks = all, retries, and few requests in flight. */
static void
default_to_idempotence(Route *route)
{
	char conflict[512];
	char error[512];

	set_property(route->kafka, "enable.idempotence", "true");
	if (try_client(route, conflict, sizeof(conflict)))
		return;
	set_property(route->kafka, "enable.idempotence", "false");
	if (try_client(route, error, sizeof(error)))
		rq_log(route, "the producer is not idempotent, because %s", conflict);
}

static void
default_fetch_size(rd_kafka_conf_t *conf)
{
	long most = get_number(conf, "receive.message.max.bytes") - FETCH_OVERHEAD;
	long least = get_number(conf, "message.max.bytes");
	char bytes[32];

	(void) snprintf(bytes, sizeof(bytes), "%ld",
					MAX(MIN(FETCH_BYTES, most), least));
	set_property(conf, "fetch.max.bytes", bytes);
}

/* Sets the properties that kafka_in.c and kafka_partition.c rely on. */
static void
finish_consumer(Route *route, const Setting *heading)
{
	rd_kafka_conf_t *conf = route->kafka;

	route->kafka_group = get_property(conf, "group.id");
	if (route->kafka_group == NULL)
		rq_config_refuse(heading, "[%s] needs kafka.group.id", route->name);

	/* The group must not hear of an offset before its record is enqueued. */
	set_property(conf, "enable.auto.offset.store", "false");

	/*
	 * kafka_partition.c applies the file's auto.offset.reset itself, and needs
	 * librdkafka to go to the start.  "latest" is read back as "largest".
	 */
	if (property_is(conf, "auto.offset.reset", "largest"))
		route->offset_reset = OFFSET_RESET_LATEST;
	else if (property_is(conf, "auto.offset.reset", "error"))
		route->offset_reset = OFFSET_RESET_ERROR;
	set_property(conf, "auto.offset.reset", "earliest");
	set_property(conf, "enable.partition.eof", "true");
}

static bool
file_sets(const Section *section, const Section *defaults_section,
		  const char *name)
{
	return rq_config_find(section, name) != NULL ||
		   rq_config_find(defaults_section, name) != NULL;
}

/* Completes the properties that the file has set, and checks them as a whole. */
void
rq_kafka_finish_route(Route *route, const Section *section,
					  const Section *defaults_section)
{
	char *servers = get_property(route->kafka, "bootstrap.servers");
	char error[512];

	if (servers == NULL)
		rq_config_refuse(&section->heading,
						 "[%s] needs kafka.bootstrap.servers", route->name);
	free(servers);

	if (route->kind == KAFKA_TO_QUEUE)
	{
		finish_consumer(route, &section->heading);
		if (!file_sets(section, defaults_section, "kafka.fetch.max.bytes"))
			default_fetch_size(route->kafka);
	}
	else if (!file_sets(section, defaults_section, "kafka.enable.idempotence"))
		default_to_idempotence(route);

	if (!try_client(route, error, sizeof(error)))
		rq_config_refuse(&section->heading,
						 "librdkafka refuses the kafka. settings of [%s]: %s",
						 route->name, error);
}
