/*
 * errclass.c
 *		Matching errors against retry_on and give_up_on.
 */
#include "c.h"

#include "policy/errclass.h"

static const struct
{
	const char *name;
	const char *sqlstate;
} conditions[] = {
#include "policy/conditions.inc"
};

/* The SQLSTATE of a condition name, or NULL. */
const char *
rq_errclass_sqlstate(const char *name)
{
	for (size_t i = 0; i < lengthof(conditions); i++)
		if (strcmp(conditions[i].name, name) == 0)
			return conditions[i].sqlstate;
	return NULL;
}

/* Is this a SQLSTATE or a class? */
bool
rq_errclass_is_code(const char *pattern)
{
	size_t length = strlen(pattern);

	return (length == 2 || length == 5) &&
		   strspn(pattern, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length;
}

/* As in PL/pgSQL, a code that ends in 000 stands for its whole class. */
static bool
code_matches(const char *code, const char *sqlstate)
{
	if (code[2] == '\0' || strcmp(code + 2, "000") == 0)
		return strncmp(code, sqlstate, 2) == 0;
	return strcmp(code, sqlstate) == 0;
}

bool
rq_errclass_matches(const char *pattern, const char *sqlstate)
{
	if (rq_errclass_is_code(pattern))
		return code_matches(pattern, sqlstate);

	/* Some names stand for more than one code. */
	for (size_t i = 0; i < lengthof(conditions); i++)
		if (code_matches(conditions[i].sqlstate, sqlstate) &&
			strcmp(conditions[i].name, pattern) == 0)
			return true;
	return false;
}

/*
 * Could a job get this error only because others ran before it in the same
 * transaction?
 */
bool
rq_errclass_may_come_of_sharing(const char *sqlstate)
{
	static const char *const codes[] = {
		"40",			  /* deadlocks */
		"53",	 "54",	  /* resources that add up */
		"55006", "55P03", /* objects and locks still held */
	};

	for (size_t i = 0; i < lengthof(codes); i++)
		if (code_matches(codes[i], sqlstate))
			return true;
	return false;
}
