/*
 * error_pattern.h
 *		What an error message has in common with others of the same fault.
 */
#ifndef RQ_ERROR_PATTERN_H
#define RQ_ERROR_PATTERN_H

/* A job keeps more than this of its last error, which so has its event's pattern. */
#define RQ_MAX_ERROR_READ 996

extern char *rq_error_pattern(const char *message, int length);

#endif /* RQ_ERROR_PATTERN_H */
