/*
 * session.c
 *		Who has signed in.
 *
 * A session is a role and its password, kept in memory only, so that the
 * console can connect as that role again.  The browser holds the session's
 * secret and sends it in a header.  It is no cookie, since a browser sends
 * cookies to every port of a host, and with requests that other sites forge.
 *
 * Anyone ends a session by setting "ended"; whoever uses it notices within a
 * tick.  It is freed with its last reference.  The list holds one reference,
 * and one mutex guards the list.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "session.h"

#define MAX_SESSIONS 1000
#define MAX_ROLE_SESSIONS 100
#define IDLE_MS MINUTES_MS(30)
#define LIFETIME_MS MINUTES_MS(12 * 60)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Session *sessions;
static bool stopping;

/* The caller gets a reference.  Nobody can find the session yet. */
Session *
rq_session_create(const char *role, const char *password)
{
	Session *session = rq_alloc(sizeof(Session));

	rq_secret_make(&session->secret);
	session->role = rq_strdup(role);
	session->password = password != NULL ? rq_strdup(password) : NULL;
	session->started_at = session->used_at = rq_now_ms();
	return rq_session_hold(session);
}

Session *
rq_session_hold(Session *session)
{
	session->references++;
	return session;
}

/* session may be NULL. */
void
rq_session_release(Session *session)
{
	if (session == NULL || --session->references > 0)
		return;
	rq_secret_free(session->password);
	free(session->role);
	free(session);
}

/* Takes out of the list the sessions that are over.  Needs the lock. */
static void
prune(void)
{
	int64_t now = rq_now_ms();

	for (Session **link = &sessions; *link != NULL;)
	{
		Session *session = *link;

		if (session->ended || stopping || now - session->used_at > IDLE_MS ||
			now - session->started_at > LIFETIME_MS)
		{
			session->ended = true;
			*link = session->next;
			rq_session_release(session);
		}
		else
			link = &session->next;
	}
}

/*
 * Lets a session be found, or returns false if there are too many.  A role that
 * has its fill loses the session it has used least lately, so no role can take
 * the room of all others, and forgotten sessions lock nobody out.
 */
bool
rq_session_register(Session *session)
{
	Session *stalest = NULL;
	int total = 0;
	int of_role = 0;

	pthread_mutex_lock(&lock);
	prune();
	for (Session *other = sessions; other != NULL; other = other->next)
	{
		total++;
		if (strcmp(other->role, session->role) != 0)
			continue;
		of_role++;
		if (stalest == NULL || other->used_at <= stalest->used_at)
			stalest = other;
	}
	if (stalest != NULL &&
		(of_role >= MAX_ROLE_SESSIONS || total >= MAX_SESSIONS))
	{
		stalest->ended = true;
		total--;
	}
	if (total < MAX_SESSIONS)
	{
		session->next = sessions;
		sessions = rq_session_hold(session);
	}
	pthread_mutex_unlock(&lock);
	return total < MAX_SESSIONS;
}

/* Returns a reference to the session with that secret, or NULL. */
Session *
rq_session_find(const char *secret)
{
	Session *session;

	pthread_mutex_lock(&lock);
	prune();
	session = sessions;
	while (session != NULL && !rq_secret_matches(&session->secret, secret))
		session = session->next;
	if (session != NULL)
		rq_session_hold(session)->used_at = rq_now_ms();
	pthread_mutex_unlock(&lock);
	return session;
}

/* Forgets the passwords of sessions that are over, even if no request comes. */
void
rq_sessions_expire(void)
{
	pthread_mutex_lock(&lock);
	prune();
	pthread_mutex_unlock(&lock);
}

/* Ends every session, and any that may yet be registered. */
void
rq_sessions_stop(void)
{
	pthread_mutex_lock(&lock);
	stopping = true;
	prune();
	pthread_mutex_unlock(&lock);
}
