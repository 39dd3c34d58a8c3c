/*
 * transfers.c
 *		Running many libcurl transfers on one thread.
 *
 * curl_multi_perform would visit every transfer at each event, so that requests
 * which hang would slow down all others.  With epoll, libcurl hears only of the
 * sockets on which something has happened.
 */
#include <sys/epoll.h>
#include <unistd.h>

#include "transfers.h"

#define EVENTS_AT_ONCE 256

static void
watch(const Transfers *transfers, int operation, int fd, uint32_t events)
{
	struct epoll_event event = {.events = events, .data.fd = fd};

	/* A descriptor that is already closed has left the set by itself. */
	if (epoll_ctl(transfers->epoll, operation, fd, &event) != 0 &&
		operation != EPOLL_CTL_DEL)
		rq_die("could not watch a socket");
}

static int
on_socket(CURL *curl, curl_socket_t fd, int what, void *argument,
		  void *watched)
{
	Transfers *transfers = argument;
	uint32_t events = (what & CURL_POLL_IN ? EPOLLIN : 0) |
					  (what & CURL_POLL_OUT ? EPOLLOUT : 0);

	(void) curl;
	if (what == CURL_POLL_REMOVE)
		watch(transfers, EPOLL_CTL_DEL, fd, 0);
	else if (watched != NULL)
		watch(transfers, EPOLL_CTL_MOD, fd, events);
	else
	{
		watch(transfers, EPOLL_CTL_ADD, fd, events);
		curl_multi_assign(transfers->multi, fd, transfers);
	}
	return 0;
}

/* Besides the transfers' sockets, rq_transfers_run will wait for wake_fd. */
void
rq_transfers_open(Transfers *transfers, int wake_fd)
{
	*transfers = (Transfers){.multi = curl_multi_init(),
							 .epoll = epoll_create1(EPOLL_CLOEXEC),
							 .wake_fd = wake_fd};
	if (transfers->multi == NULL || transfers->epoll < 0)
		rq_die("could not set up libcurl");
	curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
	watch(transfers, EPOLL_CTL_ADD, wake_fd, EPOLLIN);
}

static void
act(const Transfers *transfers, curl_socket_t fd, uint32_t events)
{
	int ready = (events & EPOLLIN ? CURL_CSELECT_IN : 0) |
				(events & EPOLLOUT ? CURL_CSELECT_OUT : 0);
	int running;

	if (curl_multi_socket_action(transfers->multi, fd, ready, &running) !=
		CURLM_OK)
		rq_die("could not run HTTP requests");
}

/*
 * Waits up to a tick for something to happen, and lets the transfers go on.
 * Returns whether wake_fd is readable.
 */
bool
rq_transfers_run(Transfers *transfers)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	long timeout_ms = -1;
	bool woken = false;
	int count;

	curl_multi_timeout(transfers->multi, &timeout_ms);
	if (timeout_ms < 0 || timeout_ms > TICK_MS)
		timeout_ms = TICK_MS;
	count =
		epoll_wait(transfers->epoll, events, EVENTS_AT_ONCE, (int) timeout_ms);

	for (int i = 0; i < count; i++)
		if (events[i].data.fd == transfers->wake_fd)
			woken = true;
		else
			act(transfers, events[i].data.fd, events[i].events);
	act(transfers, CURL_SOCKET_TIMEOUT, 0);
	return woken;
}

void
rq_transfers_close(Transfers *transfers)
{
	curl_multi_cleanup(transfers->multi);
	close(transfers->epoll);
}
