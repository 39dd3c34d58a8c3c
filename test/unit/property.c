/*
 * property.c
 *		Runs the property tests and reports in TAP.  Usage: unit [SEED]
 */
#include "c.h"

#include <math.h>

#include "property.h"

/* The server's own printf is not linked in. */
#undef printf

static long seed = 1;
static int properties;
static int failures;
static bool case_failed;

/* In [0, 1). */
double
draw_fraction(void)
{
	return drand48();
}

/* From low to high, both included. */
int
draw_int(int low, int high)
{
	return low + (int) (draw_fraction() * ((double) high - low + 1));
}

/* From 1 to high, each order of magnitude being as likely as any other. */
int64
draw_magnitude(int64 high)
{
	if (draw_int(1, 50) == 1)
		return high;
	return (int64) pow((double) high, draw_fraction());
}

void
expect(bool holds, const char *text, const char *file, int line)
{
	if (holds || case_failed)
		return;
	case_failed = true;
	printf("# %s:%d: expected %s\n", file, line, text);
}

void
run_property(const char *name, void (*property)(void), int cases)
{
	int tried;

	srand48(seed);
	case_failed = false;
	for (tried = 0; tried < cases && !case_failed; tried++)
		property();

	failures += case_failed;
	printf("%s %d - %s (seed %ld, %d cases)\n", case_failed ? "not ok" : "ok",
		   ++properties, name, seed, tried);
}

int
main(int argc, char **argv)
{
	if (argc > 1)
		seed = strtol(argv[1], NULL, 10);

	test_backoff();
	test_breaker();
	test_errclass();
	test_failing();
	test_gate();
	test_load();
	test_meter();
	test_pace();
	test_pattern();
	test_periods();
	test_priority();
	test_rate();
	test_ticks();

	printf("1..%d\n", properties);
	return failures > 0;
}
