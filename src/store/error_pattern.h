/*
 * error_pattern.h
 *		What an error message has in common with others of the same fault.
 */
#ifndef RQ_ERROR_PATTERN_H
#define RQ_ERROR_PATTERN_H

#define RQ_MAX_ERROR_PATTERN 500

extern char *rq_error_pattern(const char *message, int length);

#endif /* RQ_ERROR_PATTERN_H */
