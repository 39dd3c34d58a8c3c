/*
 * pool.c
 *		Sharing out a bounded number of database connections.
 *
 * A request takes a slot for the length of one statement.  The connection stays
 * in the slot for the session's next request, but only for a short time: the
 * server checks a password only when a connection is made, so that time is how
 * long a changed password goes unnoticed.
 *
 * A session's second and further statements start only while half the slots are
 * free, and no role gets them all.  So slow statements of some sessions leave
 * room for the first statement of any other.
 *
 * One mutex guards the slots.  A busy slot's connection belongs to the thread
 * that took it.  Invariants: a connection serves only the session that made it,
 * and one in an idle slot is outside any transaction.
 */
#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "pool.h"

#define SLOTS 24
#define MAX_ROLE_BUSY 18
#define MAX_SESSION_BUSY 4
#define MAX_SESSION_WAITING 64
#define WAIT_MS SECONDS_MS(30)
#define CONNECTION_LIFETIME_MS SECONDS_MS(30)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static Slot slots[SLOTS];

void
rq_pool_disconnect(Slot *slot)
{
	PQfinish(slot->connection);
	slot->connection = NULL;
}

static void
vacate(Slot *slot)
{
	rq_pool_disconnect(slot);
	rq_session_release(slot->session);
	*slot = (Slot){0};
}

/* Empties the idle slots that may not serve again.  Needs the lock. */
static void
vacate_stale(void)
{
	int64_t now = rq_now_ms();

	for (Slot *slot = slots; slot < slots + SLOTS; slot++)
		if (slot->session != NULL && !slot->busy &&
			(slot->session->ended ||
			 PQtransactionStatus(slot->connection) != PQTRANS_IDLE ||
			 now - slot->connected_at > CONNECTION_LIFETIME_MS))
			vacate(slot);
}

/* How well an idle slot suits a session: its own, an empty one, another's. */
static int
preference(const Slot *slot, const Session *session)
{
	if (slot->session == session)
		return 2;
	return slot->session == NULL;
}

/* The slot that the session may take now, or NULL.  Needs the lock. */
static Slot *
choose_slot(const Session *session)
{
	Slot *best = NULL;
	int busy = 0;
	int of_role = 0;
	int of_session = 0;

	vacate_stale();
	for (Slot *slot = slots; slot < slots + SLOTS; slot++)
		if (slot->busy)
		{
			busy++;
			of_role += strcmp(slot->session->role, session->role) == 0;
			of_session += slot->session == session;
		}
		else if (best == NULL ||
				 preference(slot, session) > preference(best, session))
			best = slot;

	if (of_session >= MAX_SESSION_BUSY || of_role >= MAX_ROLE_BUSY ||
		(of_session > 0 && busy >= SLOTS / 2))
		return NULL;
	return best;
}

static void
wait_one_tick(void)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += TICK_MS * 1000000L;
	until.tv_sec += until.tv_nsec / 1000000000L;
	until.tv_nsec %= 1000000000L;
	pthread_cond_timedwait(&released, &lock, &until);
}

/* Returns a slot for the request's session, or NULL with an error in the reply. */
Slot *
rq_pool_acquire(Request *request)
{
	Session *session = request->session;
	int64_t deadline = rq_now_ms() + WAIT_MS;
	Slot *slot = NULL;

	pthread_mutex_lock(&lock);
	while (!rq_request_abandoned(request) &&
		   (slot = choose_slot(session)) == NULL &&
		   session->waiting < MAX_SESSION_WAITING && rq_now_ms() < deadline)
	{
		session->waiting++;
		wait_one_tick();
		session->waiting--;
	}
	if (slot != NULL)
	{
		if (slot->session != session)
		{
			vacate(slot);
			slot->session = rq_session_hold(session);
		}
		slot->busy = true;
	}
	pthread_mutex_unlock(&lock);

	if (slot == NULL && session->ended)
		rq_reply_signed_out(&request->reply);
	else if (slot == NULL)
		rq_reply_error(&request->reply, MHD_HTTP_TOO_MANY_REQUESTS, "busy",
					   "too many statements are running", NULL,
					   "Nothing was done. Try again when some have ended.");
	return slot;
}

/* Gives the slot a new connection, or returns false with an error in the reply. */
bool
rq_pool_connect(Slot *slot, Request *request)
{
	assert(slot->busy && slot->session == request->session);
	rq_pool_disconnect(slot);
	slot->connected_at = rq_now_ms();
	slot->connection = rq_database_connect(request);
	return slot->connection != NULL;
}

void
rq_pool_release(Slot *slot)
{
	pthread_mutex_lock(&lock);
	assert(slot->busy);
	slot->busy = false;
	vacate_stale();
	pthread_cond_broadcast(&released);
	pthread_mutex_unlock(&lock);
}

/* Closes the connections that have had their time, even if no request comes. */
void
rq_pool_expire(void)
{
	pthread_mutex_lock(&lock);
	vacate_stale();
	pthread_mutex_unlock(&lock);
}
