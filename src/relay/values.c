/*
 * values.c
 *		Parsers for the values of settings that are not Kafka's or HTTP's.
 *
 * Each stores the value in a field of the route, or refuses the file.
 */
#include <stdlib.h>
#include <string.h>

#include <libpq-fe.h>

#include "frontend/buffer.h"
#include "values.h"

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

void
rq_parse_time(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, 1, 3650 * DAY,
		"a whole number with a unit (ms, s, min, h, d), from 1ms to 3650d");
}

void
rq_parse_lease(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, SECOND, DAY,
		"a whole number with a unit (s, min, h), from 1s to 24h");
}

void
rq_parse_timeout(const Setting *setting, void *field)
{
	*(int64_t *) field = number_between(
		setting, time_units, 1, DAY,
		"a whole number with a unit (ms, s, min, h), from 1ms to 24h");
}

void
rq_parse_count(const Setting *setting, void *field)
{
	static const Unit none[] = {{"", 1}, {NULL, 0}};

	*(int64_t *) field = number_between(setting, none, 1, 100000,
										"a whole number from 1 to 100000");
}

void
rq_parse_size(const Setting *setting, void *field)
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

void
rq_parse_boolean(const Setting *setting, void *field)
{
	*(bool *) field =
		choose(setting, "true, false, on, off, yes, no, 1, 0") % 2 == 0;
}

/* For a setting that says all by being there. */
void
rq_parse_true(const Setting *setting, void *field)
{
	bool value;

	(void) field;
	rq_parse_boolean(setting, &value);
	if (!value)
		rq_config_refuse(setting,
						 "%s can only be true; leave it out otherwise",
						 setting->name);
}

void
rq_parse_body(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "payload, envelope");
}

void
rq_parse_retry_after(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "job, tenant, queue");
}

void
rq_parse_record_key(const Setting *setting, void *field)
{
	*(int64_t *) field = choose(setting, "key, ordering_key, none");
}

void
rq_parse_text(const Setting *setting, void *field)
{
	*(char **) field = rq_strdup(setting->value);
}

/* The name of a queue or topic. */
void
rq_parse_name(const Setting *setting, void *field)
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
void
rq_parse_database(const Setting *setting, void *field)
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
	rq_parse_text(setting, field);
}
