/*
 * frontend.h
 *		What the client programs, the relay and the console, have in common.
 */
#ifndef FRONTEND_H
#define FRONTEND_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

/* A program sets this before anything else. */
extern const char *rq_progname;

extern _Noreturn void rq_die(const char *message);
extern void *rq_alloc(size_t size);
extern void *rq_realloc(void *memory, size_t size);
extern char *rq_strdup(const char *text);
extern int64_t rq_now_ms(void);
extern void rq_vlog(const char *source, const char *level, const char *format,
					va_list arguments) __attribute__((format(printf, 3, 0)));
extern void rq_note(const char *format, ...) PRINTF_LIKE(1);
extern int rq_refuse_usage(const char *cause);

#endif /* FRONTEND_H */
