/*
 * pattern.c
 *		The patterns of subscriptions, in which * is any run of characters.
 */
#include "c.h"

#include "policy/pattern.h"

/*
 * Only the latest star is ever given more of the string, which is enough, so
 * the time is at most the product of the two lengths.  A star takes whole
 * characters, whose length in bytes char_length tells.
 */
bool
rq_pattern_matches(const char *pattern, const char *string,
				   RqCharLength char_length)
{
	const char *after_star = NULL;
	const char *star_end = NULL;

	while (*string != '\0')
	{
		if (*pattern == '*')
		{
			after_star = ++pattern;
			star_end = string;
		}
		else if (*pattern == *string)
		{
			pattern++;
			string++;
		}
		else if (after_star != NULL)
		{
			pattern = after_star;
			star_end += char_length(star_end);
			string = star_end;
		}
		else
			return false;
	}
	return pattern[strspn(pattern, "*")] == '\0';
}
