/*
 * errclass.c
 *		Properties of policy/errclass.c.
 */
#include "c.h"

#include "policy/errclass.h"
#include "property.h"

static const struct
{
	const char *name;
	const char *sqlstate;
} conditions[] = {
#include "policy/conditions.inc"
};

/* From few characters, so that codes often coincide. */
static void
draw_code(char *code, int length)
{
	for (int i = 0; i < length; i++)
		code[i] = "02P"[draw_int(0, 2)];
	code[length] = '\0';
}

static void
a_code_matches_itself_or_its_class(void)
{
	char pattern[6];
	char sqlstate[6];
	bool is_class;

	draw_code(pattern, draw_int(0, 1) ? 2 : 5);
	draw_code(sqlstate, 5);
	is_class = strspn(pattern + 2, "0") == strlen(pattern + 2);

	EXPECT(rq_errclass_is_code(pattern));
	EXPECT(rq_errclass_matches(pattern, sqlstate) ==
		   (strncmp(pattern, sqlstate, is_class ? 2 : 5) == 0));
}

static void
other_lengths_are_not_codes(void)
{
	char pattern[9];
	int length = draw_int(0, 8);

	draw_code(pattern, length);
	EXPECT(rq_errclass_is_code(pattern) == (length == 2 || length == 5));
}

static void
a_name_matches_its_codes_only(void)
{
	int i = draw_int(0, lengthof(conditions) - 1);
	const char *name = conditions[i].name;

	EXPECT(!rq_errclass_is_code(name));
	EXPECT(rq_errclass_matches(name, conditions[i].sqlstate));
	EXPECT(rq_errclass_matches(name, rq_errclass_sqlstate(name)));
	EXPECT(!rq_errclass_matches(name, RQ_SQLSTATE_NACK));
	EXPECT(rq_errclass_sqlstate(conditions[i].sqlstate) == NULL);
}

void
test_errclass(void)
{
	RUN(a_code_matches_itself_or_its_class, 100000);
	RUN(other_lengths_are_not_codes, 1000);
	RUN(a_name_matches_its_codes_only, 5000);
}
