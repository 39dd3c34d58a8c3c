/*
 * property.h
 *		Seeded property tests of src/policy.
 *
 * A property is a function that draws one random case and checks it.
 */
#ifndef RQ_PROPERTY_H
#define RQ_PROPERTY_H

#include "policy/states.h"

#define RUN(property, cases) run_property(#property, property, cases)
#define EXPECT(condition) expect(condition, #condition, __FILE__, __LINE__)

extern void run_property(const char *name, void (*property)(void), int cases);
extern void expect(bool holds, const char *text, const char *file, int line);

extern double draw_fraction(void);
extern int draw_int(int low, int high);
extern int64 draw_magnitude(int64 high);

extern void test_backoff(void);
extern void test_breaker(void);
extern void test_errclass(void);
extern void test_failing(void);
extern void test_gate(void);
extern void test_load(void);
extern void test_meter(void);
extern void test_pace(void);
extern void test_pattern(void);
extern void test_periods(void);
extern void test_priority(void);
extern void test_rate(void);
extern void test_ticks(void);

#endif /* RQ_PROPERTY_H */
