/*
 * route.c
 *		Turns the sections of the configuration file into routes.
 *
 * A route's kind follows from its from_ and to_ settings.  Each option then
 * takes its value from the route's section, or else from [defaults], or else
 * from the table below.
 */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kafka_config.h"
#include "values.h"
#include "webhook.h"

#define FROM_QUEUE (QUEUE_TO_KAFKA | OVER_HTTP | QUEUE_TO_QUEUE)
#define TO_QUEUE (QUEUE_TO_QUEUE | KAFKA_TO_QUEUE)
#define WITH_KAFKA (QUEUE_TO_KAFKA | KAFKA_TO_QUEUE)
#define ANY_ROUTE (FROM_QUEUE | KAFKA_TO_QUEUE)

/* The bytes of jobs that a route aims to hold at most; see outbound.c. */
#define HELD_BYTES ((size_t) 16 << 20)
#define HELD_BYTES_FOR_ENDPOINTS ((size_t) 128 << 20)
#define SLOW_BYTES_FOR_ENDPOINTS ((size_t) 1 << 30)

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

#define AT(field) offsetof(Route, field)

static const Option options[] = {
	{"from_queue", FROM_QUEUE, rq_parse_name, AT(from_queue), NULL},
	{"from_kafka", KAFKA_TO_QUEUE, rq_kafka_parse_topic, AT(kafka_topic),
	 NULL},
	{"to_kafka", QUEUE_TO_KAFKA, rq_kafka_parse_topic, AT(kafka_topic), NULL},
	{"to_url", QUEUE_TO_WEBHOOK, rq_webhook_parse_url, AT(url), NULL},
	{"to_endpoints", QUEUE_TO_ENDPOINTS, rq_parse_true, 0, NULL},
	{"to_queue", TO_QUEUE, rq_parse_name, AT(target), NULL},
	{"to_topic", TO_QUEUE, rq_parse_name, AT(target), NULL},
	{"to_database", QUEUE_TO_QUEUE, rq_parse_database, AT(to_database), NULL},
	{"database", ANY_ROUTE, rq_parse_database, AT(database), NULL},
	{"drain_timeout", ANY_ROUTE, rq_parse_timeout, AT(drain_ms), "20s"},
	{"lease", FROM_QUEUE, rq_parse_lease, AT(lease_ms), "30s"},
	{"max_in_flight", QUEUE_TO_WEBHOOK, rq_parse_count, AT(max_in_flight),
	 "64"},
	{"max_in_flight", QUEUE_TO_ENDPOINTS, rq_parse_count, AT(max_in_flight),
	 "2048"},
	{"max_in_flight", QUEUE_TO_KAFKA | QUEUE_TO_QUEUE, rq_parse_count,
	 AT(max_in_flight), "4000"},
	{"body", QUEUE_TO_KAFKA | OVER_HTTP, rq_parse_body, AT(body), "payload"},
	{"body", KAFKA_TO_QUEUE, rq_parse_body, AT(body), "envelope"},
	{"remember", QUEUE_TO_QUEUE, rq_parse_time, AT(remember_ms), "7d"},
	{"record_key", KAFKA_TO_QUEUE, rq_parse_record_key, AT(record_key), "key"},
	{"kafka.", WITH_KAFKA, rq_kafka_parse_property, AT(kafka), NULL},
	{"secret", QUEUE_TO_WEBHOOK, rq_webhook_parse_secrets, AT(secrets), NULL},
	{"header.", OVER_HTTP, rq_webhook_parse_header, AT(headers), NULL},
	{"forward_headers", OVER_HTTP, rq_webhook_parse_header_names,
	 AT(forward_headers), "traceparent, tracestate"},
	{"timeout", OVER_HTTP, rq_parse_timeout, AT(timeout_ms), "15s"},
	{"max_response", OVER_HTTP, rq_parse_size, AT(max_response), "64kB"},
	{"done_on", OVER_HTTP, rq_webhook_parse_statuses, AT(done_on), "2xx"},
	{"retry_on", QUEUE_TO_WEBHOOK, rq_webhook_parse_statuses, AT(retry_on),
	 "2xx, 3xx, 4xx, 5xx except 410"},
	{"retry_on", QUEUE_TO_ENDPOINTS, rq_webhook_parse_statuses, AT(retry_on),
	 "2xx, 3xx, 4xx, 5xx"},
	{"retry_after", QUEUE_TO_WEBHOOK, rq_parse_retry_after, AT(retry_after),
	 "tenant"},
	{"max_retry_after", OVER_HTTP, rq_parse_time, AT(max_retry_after_ms),
	 "24h"},
	{"ca_file", OVER_HTTP, rq_webhook_parse_file, AT(ca_file), NULL},
	{"cert_file", OVER_HTTP, rq_webhook_parse_file, AT(cert_file), NULL},
	{"key_file", OVER_HTTP, rq_webhook_parse_file, AT(key_file), NULL},
	{"proxy", OVER_HTTP, rq_parse_text, AT(proxy), NULL},
	{"allow_networks", QUEUE_TO_ENDPOINTS, rq_webhook_parse_networks,
	 AT(allow_networks), NULL},
	{"allow_http", QUEUE_TO_ENDPOINTS, rq_parse_boolean, AT(allow_http),
	 "false"},
	{"max_idle_connections", QUEUE_TO_ENDPOINTS, rq_parse_count,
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
		route->max_slow_bytes = SLOW_BYTES_FOR_ENDPOINTS;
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
