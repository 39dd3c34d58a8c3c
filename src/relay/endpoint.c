/*
 * endpoint.c
 *		Connections to the URLs that customers have chosen.
 *
 * Invariant: without a proxy, every socket of the route is made by open_socket,
 * for the very address that libcurl then connects it to, and only if that
 * address is permitted.  So it does not matter how a URL spells its host, or
 * what a name resolves to from one moment to the next.  No connection is shared
 * with another route, whose rules may be wider.
 *
 * A proxy resolves names and connects by itself.  All that can be checked here
 * is then an address that stands in the URL.
 *
 * Connections are kept for the endpoint's next job.  At each request libcurl
 * walks through all the connections and names that it has cached, which is too
 * slow for thousands, so the tenants are spread over many small caches.
 */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "endpoint.h"

#define CACHES 512

/* libcurl reuses no connection that has been idle for this long. */
#define MAX_IDLE_MS 118000

typedef struct Cache
{
	Connections *connections;
	CURLSH *share; /* NULL until it is needed */
	int requests;  /* that are using it */
	int64_t last_used;
} Cache;

struct Connections
{
	const Route *route;
	int sockets; /* that are open */
	int requests;
	int64_t next_sweep;
	Cache caches[CACHES];
};

Connections *
rq_connections_new(const Route *route)
{
	Connections *connections = rq_alloc(sizeof(Connections));

	connections->route = route;
	for (int i = 0; i < CACHES; i++)
		connections->caches[i].connections = connections;
	return connections;
}

static void
close_caches(Connections *connections, int64_t used_before)
{
	for (Cache *c = connections->caches; c < connections->caches + CACHES; c++)
		if (c->share != NULL && c->requests == 0 && c->last_used < used_before)
		{
			curl_share_cleanup(c->share);
			c->share = NULL;
		}
}

/* libcurl closes a cache's old connections only while the cache is in use. */
void
rq_connections_close_unused(Connections *connections)
{
	int64_t now = rq_now_ms();

	if (now < connections->next_sweep)
		return;
	close_caches(connections, now - MAX_IDLE_MS);
	connections->next_sweep = now + TICK_MS;
}

void
rq_connections_free(Connections *connections)
{
	close_caches(connections, INT64_MAX);
	free(connections);
}

static curl_socket_t
open_socket(void *argument, curlsocktype purpose, struct curl_sockaddr *peer)
{
	Request *request = argument;
	const Route *route = request->route;
	Address address;
	curl_socket_t fd;

	(void) purpose;
	if (route->proxy == NULL)
	{
		if (peer->family != AF_INET && peer->family != AF_INET6)
			return CURL_SOCKET_BAD;
		address = rq_address_of_socket(&peer->addr);
		if (!rq_address_permitted(&address, &route->allow_networks,
								  &request->refusal))
			return CURL_SOCKET_BAD;
	}

	request->permitted = true;
	fd = socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
	if (fd != CURL_SOCKET_BAD)
		request->cache->connections->sockets++;
	return fd;
}

static int
close_socket(void *argument, curl_socket_t fd)
{
	Connections *connections = argument;

	connections->sockets--;
	return close(fd);
}

static void
note_refusal(Job *job, const Refusal *refusal)
{
	strcpy(job->code, "HT002");
	rq_buffer_printf(
		&job->error,
		"the endpoint's address %s is %s, not public; to allow it, "
		"add it or its network to allow_networks in the relay's "
		"file",
		refusal->address, refusal->kind);
}

/*
 * Whether a URL's host is an address, and which.  libcurl has by then brought
 * such spellings as 0x7f.1 into the standard notation.
 */
static bool
address_in_url(const char *text, Address *address)
{
	CURLU *url = curl_url();
	char *host = NULL;
	bool found = false;

	if (curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
		curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK)
	{
		char *start = host + (host[0] == '[');
		size_t length = strcspn(start, "]");
		const char *dot;

		start[length - (length > 0 && start[length - 1] == '.')] = '\0';
		dot = strrchr(start, '.');
		found = rq_address_parse(
			strcasecmp(dot != NULL ? dot + 1 : start, "localhost") == 0
				? "127.0.0.1"
				: start,
			address);
	}
	curl_free(host);
	curl_url_cleanup(url);
	return found;
}

/* Whether a request for the job may start.  If not, notes the job's error. */
bool
rq_endpoint_check_url(const Route *route, Job *job)
{
	const char *url = job->endpoint.url;
	Address address;
	Refusal refusal;

	if (!route->allow_http &&
		strncasecmp(url, "https:", strlen("https:")) != 0)
	{
		strcpy(job->code, "HT002");
		rq_buffer_add_string(&job->error,
							 "the endpoint's URL is not https; to allow http, "
							 "set allow_http = true in the relay's file");
		return false;
	}
	if (route->proxy != NULL && address_in_url(url, &address) &&
		!rq_address_permitted(&address, &route->allow_networks, &refusal))
	{
		note_refusal(job, &refusal);
		return false;
	}
	return true;
}

/* The checks rest on these options, so one that libcurl refuses is fatal. */
#define REQUIRE(curl, option, value)                                          \
	do                                                                        \
	{                                                                         \
		if (curl_easy_setopt(curl, option, value) != CURLE_OK)                \
			rq_die("libcurl refuses " #option);                               \
	} while (0)

void
rq_endpoint_set_up(Connections *connections, Request *request)
{
	CURL *curl = request->curl;
	const char *bundle = NULL;

	REQUIRE(curl, CURLOPT_PROTOCOLS_STR,
			request->route->allow_http ? "http,https" : "https");
	REQUIRE(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	REQUIRE(curl, CURLOPT_OPENSOCKETDATA, request);
	REQUIRE(curl, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
	REQUIRE(curl, CURLOPT_CLOSESOCKETDATA, connections);

	/* With HTTP/2 one tenant's requests could wait behind another's. */
	REQUIRE(curl, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);

	/*
	 * If the system's certificates are given both as a file and as a directory,
	 * libcurl parses the file anew for each connection, which takes far longer
	 * than the handshake.  The file alone it parses once a day.
	 */
	curl_easy_getinfo(curl, CURLINFO_CAINFO, &bundle);
	if (bundle != NULL)
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
}

static Cache *
cache_of(Connections *connections, const char *tenant)
{
	uint32_t hash = 2166136261; /* FNV-1a */
	Cache *cache;

	for (const char *c = tenant; *c != '\0'; c++)
		hash = (hash ^ (unsigned char) *c) * 16777619;
	cache = &connections->caches[hash % CACHES];
	if (cache->share != NULL)
		return cache;

	cache->share = curl_share_init();
	if (cache->share == NULL)
		rq_die("out of memory");
	curl_share_setopt(cache->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
	curl_share_setopt(cache->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
	curl_share_setopt(cache->share, CURLSHOPT_SHARE,
					  CURL_LOCK_DATA_SSL_SESSION);
	return cache;
}

/* Lets a request that is about to start use its tenant's connections. */
void
rq_endpoint_attach(Connections *connections, Request *request)
{
	int idle = connections->sockets - connections->requests;

	request->cache = cache_of(connections, request->job->tenant);
	request->cache->requests++;
	connections->requests++;
	request->refusal.kind = NULL;
	request->permitted = false;
	curl_easy_setopt(request->curl, CURLOPT_SHARE, request->cache->share);
	curl_easy_setopt(
		request->curl, CURLOPT_FORBID_REUSE,
		(long) (idle >= connections->route->max_idle_connections));
}

/*
 * Undoes that once the transfer is over.  If every address of the host was
 * refused, notes the job's error and returns false.
 */
bool
rq_endpoint_detach(Connections *connections, Request *request)
{
	curl_easy_setopt(request->curl, CURLOPT_SHARE, NULL);
	request->cache->requests--;
	request->cache->last_used = rq_now_ms();
	connections->requests--;

	if (request->permitted || request->refusal.kind == NULL)
		return true;
	note_refusal(request->job, &request->refusal);
	return false;
}
