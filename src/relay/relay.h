/*
 * relay.h
 *		What all parts of retry_queue_relay share.
 *
 * The relay moves messages between queues and the outside world, as an
 * ordinary client of the server.  Each route of the configuration file has its
 * own threads and connections, so that a slow one holds up no other.  The
 * relay keeps no state: it can be killed at any moment, and copies of it meet
 * only in the database and in Kafka.
 */
#ifndef RELAY_H
#define RELAY_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROGRAM "retry_queue_relay"

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

/* The most messages that one statement moves. */
#define BATCH_MESSAGES 1000

/* How often a thread that waits looks whether the relay is stopping. */
#define TICK_MS 250

/* The header that carries a message's id. */
#define ID_HEADER "rq-message-id"

typedef struct Route Route;

extern _Noreturn void rq_die(const char *message);
extern void *rq_alloc(size_t size);
extern void *rq_realloc(void *memory, size_t size);
extern char *rq_strdup(const char *text);
extern pthread_t rq_thread_start(void *(*run)(void *), void *argument);
extern int64_t rq_now_ms(void);

extern void rq_log(const Route *route, const char *format, ...) PRINTF_LIKE(2);
extern void rq_warn(const Route *route, const char *format, ...)
	PRINTF_LIKE(2);

extern void rq_stop(void);
extern bool rq_stopping(void);
extern bool rq_drain_expired(const Route *route);
extern void rq_back_off(int *failures);

#endif /* RELAY_H */
