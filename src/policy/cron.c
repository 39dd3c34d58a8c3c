/*
 * cron.c
 *		Reading the expression that says when a schedule ticks.
 *
 * The five fields mean what they do in crontab(5) and in pg_cron.  Those pass
 * over whatever they do not understand, such as a sixth field; here every
 * character has to be accounted for.
 */
#include "c.h"

#include "policy/cron.h"
#include "policy/states.h"

#define SPACE " \t\r\n"
#define MAX_INTERVAL (RQ_MAX_DURATION / RQ_SECOND)

#define GENERAL_HINT                                                          \
	"Give five fields: minute, hour, day of month, month and day of week, as in '*/5 * * * *'; or a name such as '@daily'; or an interval such as '10 seconds'."

typedef struct Field
{
	int least;
	int most;
	const char *const *names; /* of the values from the least on */
	const char *hint;
} Field;

static const char *const months[] = {
	"january", "february",	"march",   "april",	   "may",	   "june", "july",
	"august",  "september", "october", "november", "december", NULL};
static const char *const weekdays[] = {"sunday",	"monday",	"tuesday",
									   "wednesday", "thursday", "friday",
									   "saturday",	NULL};

#define FIELD_HINT(values)                                                    \
	values                                                                    \
		", in a list of values, rising ranges and steps such as '1,3-5,*/2'."

static const Field fields[RQ_CRON_FIELDS] = {
	{0, 59, NULL, FIELD_HINT("The first field is the minute: use 0 to 59")},
	{0, 23, NULL, FIELD_HINT("The second field is the hour: use 0 to 23")},
	{1, 31, NULL,
	 FIELD_HINT(
		 "The third field is the day of the month: use 1 to 31, or $ for the last")},
	{1, 12, months,
	 FIELD_HINT("The fourth field is the month: use 1 to 12, or jan to dec")},
	{0, 7, weekdays,
	 FIELD_HINT(
		 "The fifth field is the day of the week: use 0 to 7, or sun to sat")},
};

static const struct
{
	const char *name;
	const char *fields; /* NULL for the server's start */
} shorthands[] = {
	{"yearly", "0 0 1 1 *"},  {"annually", "0 0 1 1 *"},
	{"monthly", "0 0 1 * *"}, {"weekly", "0 0 * * 0"},
	{"daily", "0 0 * * *"},	  {"midnight", "0 0 * * *"},
	{"hourly", "0 * * * *"},  {"reboot", NULL},
	{"restart", NULL},
};

static const struct
{
	const char *names[6];
	int seconds;
} units[] = {
	{{"s", "sec", "secs", "second", "seconds"}, 1},
	{{"m", "min", "mins", "minute", "minutes"}, 60},
	{{"h", "hr", "hrs", "hour", "hours"}, 3600},
	{{"d", "day", "days"}, 86400},
	{{"w", "week", "weeks"}, 7 * 86400},
};

/* Each take_ function moves the cursor past what it reads, if that is there. */

static bool
take_char(const char **cursor, char c)
{
	if (**cursor != c)
		return false;
	(*cursor)++;
	return true;
}

static bool
take_space(const char **cursor)
{
	size_t length = strspn(*cursor, SPACE);

	*cursor += length;
	return length > 0;
}

/* A number that is too large for any purpose comes out as just too large. */
static bool
take_number(const char **cursor, int64 *number)
{
	const char *start = *cursor;

	for (*number = 0; **cursor >= '0' && **cursor <= '9'; (*cursor)++)
		*number = Min(*number * 10 + (**cursor - '0'), MAX_INTERVAL + 1);
	return *cursor > start;
}

static char
to_lower(char c)
{
	return (char) (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* The word, in any case; or just its first three letters, if it may be cut. */
static bool
take_word(const char **cursor, const char *word, bool may_be_cut)
{
	size_t length = 0;

	for (char c; (c = to_lower((*cursor)[length])) >= 'a' && c <= 'z';
		 length++)
		if (c != word[length])
			return false;
	if (word[length] != '\0' && !(may_be_cut && length == 3))
		return false;
	*cursor += length;
	return true;
}

static bool
take_value(const char **cursor, const Field *field, int64 *value)
{
	for (int i = 0; field->names != NULL && field->names[i] != NULL; i++)
		if (take_word(cursor, field->names[i], true))
		{
			*value = field->least + i;
			return true;
		}
	return take_number(cursor, value) && *value >= field->least &&
		   *value <= field->most;
}

/* One element of a field's list: a star, a value or a range, and any step. */
static bool
take_element(const char **cursor, RqCronField which, RqCron *cron)
{
	const Field *field = &fields[which];
	uint64 *allowed = &cron->allowed[which];
	int64 first = field->least;
	int64 last = field->most;
	int64 step = 1;

	if (which == RQ_CRON_DAY && take_char(cursor, '$'))
	{
		*allowed |= UINT64CONST(1) << RQ_CRON_LAST_DAY;
		return true;
	}

	if (!take_char(cursor, '*'))
	{
		if (!take_value(cursor, field, &first))
			return false;
		if (take_char(cursor, '-'))
		{
			if (!take_value(cursor, field, &last))
				return false;
		}
		else if (**cursor != '/')
			last = first;
		else if (which == RQ_CRON_WEEKDAY)
			last = 6; /* Sunday has had its turn, as 0 */
	}
	if (take_char(cursor, '/') && !take_number(cursor, &step))
		return false;

	/* Sunday is both 0 and 7, so it may end a range as well as begin one. */
	if (which == RQ_CRON_WEEKDAY && first > 0 && last == 0)
		last = 7;
	else if (which == RQ_CRON_WEEKDAY && first == 7 && last < 7)
		first = 0;

	if (first > last || step < 1)
		return false;
	cron->has_long_step |= step > field->most - field->least + 1;

	for (int64 value = first; value <= last; value += step)
		*allowed |= UINT64CONST(1)
					<< (which == RQ_CRON_WEEKDAY ? value % 7 : value);
	return true;
}

static int
count_words(const char *text)
{
	int count = 0;

	for (take_space(&text); *text != '\0'; take_space(&text), count++)
		text += strcspn(text, SPACE);
	return count;
}

static const char *
parse_fields(const char *text, RqCron *cron)
{
	int count = count_words(text);

	if (count == RQ_CRON_FIELDS + 1)
		return "Give five fields, not six: there is none for seconds or years. For seconds, give an interval such as '10 seconds'.";
	if (count != RQ_CRON_FIELDS)
		return GENERAL_HINT;

	*cron = (RqCron){.kind = RQ_CRON_CALENDAR, .either_day = true};
	for (RqCronField which = 0; which < RQ_CRON_FIELDS; which++)
	{
		/* As in crontab(5), even a star with a step leaves a day unrestricted. */
		if ((which == RQ_CRON_DAY || which == RQ_CRON_WEEKDAY) && *text == '*')
			cron->either_day = false;

		do
		{
			if (!take_element(&text, which, cron))
				return fields[which].hint;
		} while (take_char(&text, ','));

		if (!take_space(&text) && *text != '\0')
			return fields[which].hint;
	}
	return NULL;
}

static const char *
parse_shorthand(const char *text, RqCron *cron)
{
	for (size_t i = 0; i < lengthof(shorthands); i++)
	{
		const char *rest = text;

		if (!take_word(&rest, shorthands[i].name, false) ||
			count_words(rest) > 0)
			continue;
		*cron = (RqCron){.kind = RQ_CRON_AT_START};
		return shorthands[i].fields ? parse_fields(shorthands[i].fields, cron)
									: NULL;
	}
	return "Use @hourly, @daily, @weekly, @monthly, @yearly or @reboot.";
}

/* The length of the unit in seconds, or 0. */
static int
take_unit(const char **cursor)
{
	for (size_t i = 0; i < lengthof(units); i++)
		for (const char *const *name = units[i].names; *name != NULL; name++)
			if (take_word(cursor, *name, false))
				return units[i].seconds;
	return 0;
}

/*
 * Every number needs a unit.  The server's own reader of intervals would take
 * '3:00' for "every three hours", and '5' for five seconds.
 */
static bool
is_interval(const char *text, int64 *seconds)
{
	*seconds = 0;
	do
	{
		int64 number;
		int unit;

		if (!take_number(&text, &number))
			return false;
		take_space(&text);
		if ((unit = take_unit(&text)) == 0)
			return false;
		take_space(&text);
		*seconds = Min(*seconds + number * unit, MAX_INTERVAL + 1);
	} while (*text != '\0');
	return true;
}

/* Returns NULL, or if the text is not valid, a hint on how to mend it. */
const char *
rq_cron_parse(const char *text, RqCron *cron)
{
	int64 seconds;

	take_space(&text);
	if (take_char(&text, '@'))
		return parse_shorthand(text, cron);
	if (!is_interval(text, &seconds))
		return parse_fields(text, cron);

	*cron = (RqCron){.kind = RQ_CRON_INTERVAL, .interval = seconds};
	return seconds >= 1 && seconds <= MAX_INTERVAL
			   ? NULL
			   : "Use an interval from 1 second to 100 years.";
}

bool
rq_cron_equal(const RqCron *a, const RqCron *b)
{
	return a->kind == b->kind && a->interval == b->interval &&
		   a->either_day == b->either_day &&
		   memcmp(a->allowed, b->allowed, sizeof(a->allowed)) == 0;
}
