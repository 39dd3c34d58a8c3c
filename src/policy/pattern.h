/*
 * pattern.h
 *		The patterns of subscriptions, in which * is any run of characters.
 */
#ifndef RQ_PATTERN_H
#define RQ_PATTERN_H

typedef int (*RqCharLength)(const char *character);

extern bool rq_pattern_matches(const char *pattern, const char *string,
							   RqCharLength char_length);

#endif /* RQ_PATTERN_H */
