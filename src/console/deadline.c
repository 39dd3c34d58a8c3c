/*
 * deadline.c
 *		Hanging up on clients that take too long.
 *
 * The library's own timeout starts again with every byte, so a client that
 * trickles could keep a thread for ever.  Here a client has a fixed time to send
 * a whole request, and the same to take a whole reply.
 *
 * One mutex guards the list.  The library reports that a connection has ended
 * before it closes the socket, so a descriptor in the list is never another's.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "deadline.h"

#define ALLOWED_MS MINUTES_MS(1)

typedef struct Deadline
{
	LIST_ENTRY(Deadline) link;
	int socket;
	_Atomic int64_t at;
} Deadline;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, Deadline) deadlines;

/* The library calls this when a connection starts, and when it has ended. */
void
rq_deadline_track(void *unused, struct MHD_Connection *connection,
				  void **context, enum MHD_ConnectionNotificationCode event)
{
	Deadline *deadline = *context;

	(void) unused;
	pthread_mutex_lock(&lock);
	if (event == MHD_CONNECTION_NOTIFY_STARTED)
	{
		*context = deadline = rq_alloc(sizeof(Deadline));
		deadline->socket = MHD_get_connection_info(
							   connection, MHD_CONNECTION_INFO_CONNECTION_FD)
							   ->connect_fd;
		deadline->at = rq_now_ms() + ALLOWED_MS;
		LIST_INSERT_HEAD(&deadlines, deadline, link);
	}
	else
	{
		LIST_REMOVE(deadline, link);
		free(deadline);
	}
	pthread_mutex_unlock(&lock);
}

static Deadline *
deadline_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection,
								   MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

void
rq_deadline_restart(struct MHD_Connection *connection)
{
	deadline_of(connection)->at = rq_now_ms() + ALLOWED_MS;
}

/* For the time that the client waits for us. */
void
rq_deadline_suspend(struct MHD_Connection *connection)
{
	deadline_of(connection)->at = INT64_MAX;
}

void
rq_deadlines_enforce(void)
{
	int64_t now = rq_now_ms();
	Deadline *deadline;

	pthread_mutex_lock(&lock);
	LIST_FOREACH(deadline, &deadlines, link)
	{
		if (deadline->at < now)
			(void) shutdown(deadline->socket, SHUT_RDWR);
	}
	pthread_mutex_unlock(&lock);
}
