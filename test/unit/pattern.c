/*
 * pattern.c
 *		Properties of policy/pattern.c.
 */
#include "c.h"

#include "policy/pattern.h"
#include "property.h"

#define MAX_CHARACTERS 9

/*
 * In this encoding, as in EUC, the second byte of one character can be the
 * first of another.
 */
static const char *const alphabet[] = {"*", "a", "b", "\xa1\xa2", "\xa2\xa1"};

static int
char_length(const char *character)
{
	return IS_HIGHBIT_SET(*character) ? 2 : 1;
}

static void
draw_text(char *text, int last_letter)
{
	*text = '\0';
	for (int n = draw_int(0, MAX_CHARACTERS); n > 0; n--)
		text = stpcpy(text, alphabet[draw_int(0, last_letter)]);
}

static bool
matches_by_definition(const char *pattern, const char *string)
{
	if (*pattern == '*')
		return matches_by_definition(pattern + 1, string) ||
			   (*string != '\0' &&
				matches_by_definition(pattern, string + char_length(string)));
	return *pattern == *string &&
		   (*pattern == '\0' ||
			matches_by_definition(pattern + 1, string + 1));
}

static void
a_star_is_any_run_of_characters(void)
{
	char pattern[2 * MAX_CHARACTERS + 1];
	char string[2 * MAX_CHARACTERS + 1];
	int last_letter = draw_int(1, lengthof(alphabet) - 1);

	draw_text(pattern, last_letter);
	draw_text(string, last_letter);
	EXPECT(rq_pattern_matches(pattern, string, char_length) ==
		   matches_by_definition(pattern, string));
}

void
test_pattern(void)
{
	RUN(a_star_is_any_run_of_characters, 500000);
}
