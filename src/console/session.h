/*
 * session.h
 *		Who has signed in.
 */
#ifndef SESSION_H
#define SESSION_H

#include <stdatomic.h>

#include "secret.h"

typedef struct Session
{
	/* These never change. */
	Secret secret;
	char *role;
	char *password; /* NULL if the token signed in, as the connection given */
	int64_t started_at;

	atomic_bool ended;
	atomic_int references;

	/* The lock of session.c guards these. */
	int64_t used_at;
	struct Session *next;

	/* The lock of pool.c guards this. */
	int waiting;
} Session;

extern Session *rq_session_create(const char *role, const char *password);
extern Session *rq_session_hold(Session *session);
extern void rq_session_release(Session *session);
extern bool rq_session_register(Session *session);
extern Session *rq_session_find(const char *secret);
extern void rq_sessions_expire(void);
extern void rq_sessions_stop(void);

#endif /* SESSION_H */
