/*
 * config.h
 *		The configuration file as sections of settings, and their values.
 */
#ifndef CONFIG_H
#define CONFIG_H

#include "relay.h"

typedef struct Setting
{
	const char *path;
	int line;
	char *name;
	char *value; /* unquoted, with variables filled in; never empty */
	struct Setting *next;
} Setting;

typedef struct Section
{
	Setting heading; /* has no value */
	Setting *settings;
	struct Section *next;
} Section;

/* A unit that may follow a number.  A list of them ends in a NULL name. */
typedef struct Unit
{
	const char *name;
	int64_t factor;
} Unit;

extern Section *rq_config_read(const char *path);
extern _Noreturn void rq_config_refuse(const Setting *setting,
									   const char *format, ...) PRINTF_LIKE(2);
extern bool rq_config_same_name(const char *a, const char *b);
extern const Setting *rq_config_find(const Section *section, const char *name);
extern int64_t rq_config_number(const char *text, const Unit *units);
extern char *rq_config_next_word(char **list);

#endif /* CONFIG_H */
