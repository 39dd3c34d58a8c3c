/*
 * route.c
 *		Turns the sections of the configuration file into routes.
 *
 * A route's kind follows from its from_ and to_ settings.  Each option then
 * takes its value from the route's section, or else from [defaults], or else
 * from the table below.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <libpq-fe.h>

#include "kafka_config.h"
#include "webhook.h"

#define FROM_QUEUE (QUEUE_TO_KAFKA | OVER_HTTP | QUEUE_TO_QUEUE)
#define TO_QUEUE (QUEUE_TO_QUEUE | KAFKA_TO_QUEUE)
#define WITH_KAFKA (QUEUE_TO_KAFKA | KAFKA_TO_QUEUE)
#define ANY_ROUTE (FROM_QUEUE | KAFKA_TO_QUEUE)

/*
 * The bytes of jobs that a route aims to hold at most.  With endpoints there
 * must be some left when many of them sit on large jobs.
 */
#define HELD_BYTES ((size_t) 16 << 20)
#define HELD_BYTES_FOR_ENDPOINTS ((size_t) 256 << 20)

/* Checks a setting's value, and stores it in a field of the route. */
typedef void (*Parser)(const Setting *setting, void *field);

typedef struct Option
{
	const char *name; /* one that ends in "." is a prefix */
	unsigned kinds;
	Parser parse;
	size_t offset;
	const char *fallback;
} Option;

static int64_t
number_between(const Setting *setting, const Unit *units, int64_t min,
			   int64_t max, const char *expected)
{
	int64_t number = rq_config_number(setting->value, units);

	if (number < min || number > max)
		rq_config_refuse(setting, "%s must be %s", setting->name, expected);
	return number;
}

#define SECOND INT64_C(1000)
#define DAY (86400 * SECOND)

static const Unit time_units[] = {{"ms", 1},
								  {"s", SECOND},
								  {"sec", SECOND},
								  {"second", SECOND},
								  {"seconds", SECOND},
								  {"min", 60 * SECOND},
								  {"minute", 60 * SECOND},
								  {"minutes", 60 * SECOND},
								  {"h", 3600 * SECOND},
								  {"hour", 3600 * SECOND},
								  {"hours", 3600 * SECOND},
								  {"d", DAY},
								  {"day", DAY},
								  {"days", DAY},
								  {NULL, 0}};

static void
parse_time(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, 1, 3650 * DAY,
		"a whole number with a unit (ms, s, min, h, d), from 1ms to 3650d");
}

static void
parse_lease(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, SECOND, DAY,
		"a whole number with a unit (s, min, h), from 1s to 24h");
}

static void
parse_timeout(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, 1, DAY,
		"a whole number with a unit (ms, s, min, h), from 1ms to 24h");
}

static void
parse_count(const Setting *setting, void *field)
{
	static const Unit none[] = {{"", 1}, {NULL, 0}};

	*(int64_t *) field = number_between(setting, none, 1, 100000,
										"a whole number from 1 to 100000");
}

static void
parse_size(const Setting *setting, void *field)
{
	static const Unit units[] = {
		{"", 1}, {"B", 1}, {"kB", 1 << 10}, {"MB", 1 << 20}, {NULL, 0}};

	*(int64_t *) field = number_between(
		setting, units, 1 << 10, 1 << 30,
		"a whole number with a unit (B, kB, MB), from 1kB to 1024MB");
}

/* Returns the place of the value among the words. */
static int64_t
choose(const Setting *setting, const char *words)
{
	char *copy = rq_strdup(words);
	char *rest = copy;
	const char *word;
	int64_t place = 0;

	while ((word = rq_config_next_word(&rest)) != NULL &&
		   !rq_config_same_name(word, setting->value))
		place++;
	if (word == NULL)
		rq_config_refuse(setting, "%s must be one of: %s", setting->name,
						 words);
	free(copy);
	return place;
}

static void
parse_boolean(const Setting *setting, void *field)
{
	*(bool *) field =
		choose(setting, "true, false, on, off, yes, no, 1, 0") % 2 == 0;
}

/* For a setting that says all by being there. */
static void
parse_true(const Setting *setting, void *field)
{
	bool value;

	(void) field;
	parse_boolean(setting, &value);
	if (!value)
		rq_config_refuse(setting,
						 "%s can only be true; leave it out otherwise",
						 setting->name);
}

static void
parse_body(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "payload, envelope");
}

static void
parse_retry_after(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "job, tenant, queue");
}

static void
parse_record_key(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "key, ordering_key, none");
}

static void
parse_text(const Setting *setting, void *field)
{
	*(char **) field = rq_strdup(setting->value);
}

/* The name of a queue or topic. */
static void
parse_name(const Setting *setting, void *field)
{
	Buffer text = {0};
	size_t length = strlen(setting->value);

	rq_buffer_add_text(&text, setting->value, length, false);
	if (text.length != length)
		rq_config_refuse(setting, "%s is not UTF-8; save the file as UTF-8",
						 setting->name);
	*(char **) field = text.data;
}

/* As for psql, this is a connection string, a URI or a database's name. */
static void
parse_database(const Setting *setting, void *field)
{
	PQconninfoOption *options = PQconninfoParse(setting->value, NULL);

	/* libpq's message would quote the string, password and all. */
	if (options == NULL && (strchr(setting->value, '=') != NULL ||
							strstr(setting->value, "://") != NULL))
		rq_config_refuse(
			setting,
			"%s is neither a connection string (host=... "
			"dbname=...) nor a postgresql:// URI that libpq takes",
			setting->name);
	PQconninfoFree(options);
	parse_text(setting, field);
}

#define AT(field) offsetof(Route, field)

static const Option options[] = {
	{"from_queue", FROM_QUEUE, parse_name, AT(from_queue), NULL},
	{"from_kafka", KAFKA_TO_QUEUE, rq_kafka_parse_topic, AT(kafka_topic),
	 NULL},
	{"to_kafka", QUEUE_TO_KAFKA, rq_kafka_parse_topic, AT(kafka_topic), NULL},
	{"to_url", QUEUE_TO_WEBHOOK, rq_webhook_parse_url, AT(url), NULL},
	{"to_endpoints", QUEUE_TO_ENDPOINTS, parse_true, 0, NULL},
	{"to_queue", TO_QUEUE, parse_name, AT(target), NULL},
	{"to_topic", TO_QUEUE, parse_name, AT(target), NULL},
	{"to_database", QUEUE_TO_QUEUE, parse_database, AT(to_database), NULL},
	{"database", ANY_ROUTE, parse_database, AT(database), NULL},
	{"drain_timeout", ANY_ROUTE, parse_timeout, AT(drain_ms), "20s"},
	{"lease", FROM_QUEUE, parse_lease, AT(lease_ms), "30s"},
	{"max_in_flight", QUEUE_TO_WEBHOOK, parse_count, AT(max_in_flight), "64"},
	{"max_in_flight", QUEUE_TO_ENDPOINTS, parse_count, AT(max_in_flight),
	 "2048"},
	{"max_in_flight", QUEUE_TO_KAFKA | QUEUE_TO_QUEUE, parse_count,
	 AT(max_in_flight), "4000"},
	{"body", QUEUE_TO_KAFKA | OVER_HTTP, parse_body, AT(body), "payload"},
	{"body", KAFKA_TO_QUEUE, parse_body, AT(body), "envelope"},
	{"remember", QUEUE_TO_QUEUE, parse_time, AT(remember_ms), "7d"},
	{"record_key", KAFKA_TO_QUEUE, parse_record_key, AT(record_key), "key"},
	{"kafka.", WITH_KAFKA, rq_kafka_parse_property, AT(kafka), NULL},
	{"secret", QUEUE_TO_WEBHOOK, rq_webhook_parse_secrets, AT(secrets), NULL},
	{"header.", OVER_HTTP, rq_webhook_parse_header, AT(headers), NULL},
	{"forward_headers", OVER_HTTP, rq_webhook_parse_header_names,
	 AT(forward_headers), "traceparent, tracestate"},
	{"timeout", OVER_HTTP, parse_timeout, AT(timeout_ms), "15s"},
	{"max_response", OVER_HTTP, parse_size, AT(max_response), "64kB"},
	{"done_on", OVER_HTTP, rq_webhook_parse_statuses, AT(done_on), "2xx"},
	{"retry_on", QUEUE_TO_WEBHOOK, rq_webhook_parse_statuses, AT(retry_on),
	 "2xx, 3xx, 4xx, 5xx except 410"},
	{"retry_on", QUEUE_TO_ENDPOINTS, rq_webhook_parse_statuses, AT(retry_on),
	 "2xx, 3xx, 4xx, 5xx"},
	{"retry_after", QUEUE_TO_WEBHOOK, parse_retry_after, AT(retry_after),
	 "tenant"},
	{"max_retry_after", OVER_HTTP, parse_time, AT(max_retry_after_ms), "24h"},
	{"ca_file", OVER_HTTP, rq_webhook_parse_file, AT(ca_file), NULL},
	{"cert_file", OVER_HTTP, rq_webhook_parse_file, AT(cert_file), NULL},
	{"key_file", OVER_HTTP, rq_webhook_parse_file, AT(key_file), NULL},
	{"proxy", OVER_HTTP, parse_text, AT(proxy), NULL},
	{"allow_networks", QUEUE_TO_ENDPOINTS, rq_webhook_parse_networks,
	 AT(allow_networks), NULL},
	{"allow_http", QUEUE_TO_ENDPOINTS, parse_boolean, AT(allow_http), "false"},
	{"max_idle_connections", QUEUE_TO_ENDPOINTS, parse_count,
	 AT(max_idle_connections), "10000"},
};

/* The options that say where a route starts and ends come first. */
#define FIRST_TO_OPTION 2
#define END_OPTIONS 7

/* Returns the option behind a setting, or NULL if it is for other kinds. */
static const Option *
find_option(const Setting *setting, unsigned kinds)
{
	bool known = false;

	for (const Option *option = options; option < options + lengthof(options);
		 option++)
	{
		size_t length = strlen(option->name);

		if (option->name[length - 1] == '.'
				? strncasecmp(setting->name, option->name, length) != 0
				: !rq_config_same_name(setting->name, option->name))
			continue;
		if (option->kinds & kinds)
			return option;
		known = true;
	}
	if (!known)
		rq_config_refuse(
			setting, "there is no setting named \"%s\"%s", setting->name,
			strchr(setting->name, '.') != NULL
				? "; librdkafka's properties start with kafka."
				: "; a route begins with from_queue or from_kafka, and retries are set with alter_queue");
	return NULL;
}

/* The kinds of route that the section's one setting among these allows. */
static unsigned
find_end(const Section *section, int first, int last, const char *names)
{
	unsigned kinds = 0;

	for (int i = first; i < last; i++)
	{
		const Setting *setting = rq_config_find(section, options[i].name);

		if (setting != NULL && kinds != 0)
			rq_config_refuse(setting, "a route takes only one of %s", names);
		if (setting != NULL)
			kinds = options[i].kinds;
	}
	if (kinds == 0)
		rq_config_refuse(&section->heading, "[%s] needs one of %s",
						 section->heading.name, names);
	return kinds;
}

static RouteKind
find_kind(const Section *section)
{
	unsigned from =
		find_end(section, 0, FIRST_TO_OPTION, "from_queue and from_kafka");
	unsigned to =
		find_end(section, FIRST_TO_OPTION, END_OPTIONS,
				 "to_kafka, to_url, to_endpoints, to_queue and to_topic");

	if ((from & to) == 0)
		rq_config_refuse(&section->heading,
						 "from_kafka needs to_queue or to_topic; add a second "
						 "route from there");
	return (RouteKind) (from & to);
}

static void
apply(Route *route, const Option *option, const Setting *setting)
{
	option->parse(setting, (char *) route + option->offset);
}

/* Makes a route of that kind with every option at its fallback. */
static Route *
new_route(const Section *section, RouteKind kind)
{
	Route *route = rq_alloc(sizeof(Route));

	route->name = section->heading.name;
	route->kind = kind;
	route->max_held_bytes = HELD_BYTES;
	if (kind == QUEUE_TO_ENDPOINTS)
	{
		route->max_held_bytes = HELD_BYTES_FOR_ENDPOINTS;
		route->retry_after = RETRY_AFTER_TENANT;
	}
	if (kind & WITH_KAFKA)
		route->kafka = rq_kafka_default_properties(kind);
	for (size_t i = 0; i < lengthof(options); i++)
		if ((options[i].kinds & kind) && options[i].fallback != NULL)
			apply(route, &options[i],
				  &(Setting){.value = (char *) options[i].fallback});
	return route;
}

/*
 * Whether a route takes an option from [defaults].  Credentials there are meant
 * for partners, and must not reach every customer by oversight.  Nor must a
 * proxy, which takes the checking of addresses out of the relay's hands.
 */
static bool
inherits(const Route *route, const Option *option)
{
	return route->kind != QUEUE_TO_ENDPOINTS ||
		   (option->offset != AT(headers) && option->offset != AT(cert_file) &&
			option->offset != AT(key_file) && option->offset != AT(proxy));
}

static Route *
build_route(const Section *section, const Section *defaults)
{
	Route *route = new_route(section, find_kind(section));
	const Setting *setting;
	const Option *option;

	for (setting = defaults != NULL ? defaults->settings : NULL;
		 setting != NULL; setting = setting->next)
		if (rq_config_find(section, setting->name) == NULL &&
			(option = find_option(setting, route->kind)) != NULL &&
			inherits(route, option))
			apply(route, option, setting);

	for (setting = section->settings; setting != NULL; setting = setting->next)
	{
		if ((option = find_option(setting, route->kind)) == NULL)
			rq_config_refuse(setting,
							 "%s does not apply to this kind of route",
							 setting->name);
		apply(route, option, setting);
	}

	route->target_kind =
		rq_config_find(section, "to_topic") ? "topic" : "queue";
	if (route->kind == QUEUE_TO_QUEUE && route->to_database == NULL)
		rq_config_refuse(&section->heading, "[%s] needs to_database",
						 route->name);
	if (route->kind & WITH_KAFKA)
		rq_kafka_finish_route(route, section, defaults);
	return route;
}

/* Returns the routes of a file, or ends the process with the cause. */
Route *
rq_routes_load(const char *path)
{
	/* Routes point into the sections; static, so that a leak checker finds them. */
	static const Section *volatile sections;
	const Section *defaults = NULL;
	Route *routes = NULL;
	Route **link = &routes;

	sections = rq_config_read(path);
	for (const Section *s = sections; s != NULL; s = s->next)
	{
		if (rq_config_same_name(s->heading.name, "defaults"))
			defaults = s;

		/* Unknown names go first, since a misspelling explains other faults. */
		for (const Setting *setting = s->settings; setting != NULL;
			 setting = setting->next)
			if (find_option(setting, ANY_ROUTE) < options + END_OPTIONS &&
				s == defaults)
				rq_config_refuse(setting, "%s belongs in a route's section",
								 setting->name);
	}

	for (const Section *s = sections; s != NULL; s = s->next)
		if (s != defaults)
		{
			*link = build_route(s, defaults);
			link = &(*link)->next;
		}
	if (routes == NULL)
		rq_config_refuse(&(Setting){.path = path},
						 "the file has no routes; add a section with a from_ "
						 "and a to_ setting");
	return routes;
}

/* Prints where a route starts and ends, but no URL, which may hold secrets. */
void
rq_route_describe(const Route *route)
{
	if (route->kind == KAFKA_TO_QUEUE)
		printf("[%s] Kafka topic \"%s\"", route->name, route->kafka_topic);
	else
		printf("[%s] queue \"%s\"", route->name, route->from_queue);

	if (route->kind == QUEUE_TO_KAFKA)
		printf(" -> Kafka topic \"%s\"\n", route->kafka_topic);
	else if (route->kind == QUEUE_TO_WEBHOOK)
		printf(" -> %s webhook\n",
			   route->secrets[0].length > 0 ? "signed" : "unsigned");
	else if (route->kind == QUEUE_TO_ENDPOINTS)
		printf(" -> its tenants' endpoints%s\n",
			   route->proxy != NULL
				   ? ", through a proxy that must check their addresses"
				   : "");
	else
		printf(" -> %s \"%s\"\n", route->target_kind, route->target);
}
