/*
 * cron.h
 *		Reading the expression that says when a schedule ticks.
 */
#ifndef RQ_CRON_H
#define RQ_CRON_H

typedef enum RqCronKind
{
	RQ_CRON_CALENDAR, /* five fields, or a name such as @daily */
	RQ_CRON_INTERVAL,
	RQ_CRON_AT_START /* @reboot */
} RqCronKind;

typedef enum RqCronField
{
	RQ_CRON_MINUTE,
	RQ_CRON_HOUR,
	RQ_CRON_DAY,
	RQ_CRON_MONTH,
	RQ_CRON_WEEKDAY,
	RQ_CRON_FIELDS
} RqCronField;

/* No month has a day 0, so that bit stands for the last day. */
#define RQ_CRON_LAST_DAY 0

typedef struct RqCron
{
	RqCronKind kind;
	int64 interval; /* in seconds */

	/* A bit for each value that a field allows.  Sunday is 0. */
	uint64 allowed[RQ_CRON_FIELDS];

	/* Is it enough for a date to match one of day and weekday? */
	bool either_day;

	/* Is a step longer than its whole field, and so probably a mistake? */
	bool has_long_step;
} RqCron;

extern const char *rq_cron_parse(const char *text, RqCron *cron);
extern bool rq_cron_equal(const RqCron *a, const RqCron *b);

static inline bool
rq_cron_allows(const RqCron *cron, RqCronField field, int value)
{
	return (cron->allowed[field] >> value & 1) != 0;
}

#endif /* RQ_CRON_H */
