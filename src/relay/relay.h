/*
 * relay.h
 *		What all parts of retry_queue_relay share.
 *
 * The relay moves messages between queues and the outside world, as an
 * ordinary client of the server.  Each route of the configuration file sends
 * on threads of its own, so that a slow one holds up no other, while the routes
 * on one database share its connections.  The relay keeps no state: it can be
 * killed at any moment, and copies of it meet only in the database and in Kafka.
 */
#ifndef RELAY_H
#define RELAY_H

#include <pthread.h>

#include "frontend/frontend.h"

#define PROGRAM "retry_queue_relay"

/* The most messages that one statement moves. */
#define BATCH_MESSAGES 1000

/* How often a thread that waits looks whether the relay is stopping. */
#define TICK_MS 250

/* The header that carries a message's id. */
#define ID_HEADER "rq-message-id"

typedef struct Outbound Outbound;
typedef struct Pool Pool;
typedef struct Route Route;

extern pthread_t rq_thread_start(void *(*run)(void *), void *argument);
extern void rq_condition_init(pthread_cond_t *condition);
extern void rq_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock,
							  int timeout_ms);

extern void rq_log(const Route *route, const char *format, ...) PRINTF_LIKE(2);
extern void rq_warn(const Route *route, const char *format, ...)
	PRINTF_LIKE(2);

extern void rq_stop(void);
extern bool rq_stopping(void);
extern bool rq_drain_expired(const Route *route);
extern int64_t rq_next_back_off(int *failures);
extern void rq_back_off(int *failures);

#endif /* RELAY_H */
