/*
 * mock_endpoints.c
 *		Thousands of webhook endpoints on loopback, for little CPU time.
 *
 * Usage: mock_endpoints [CERTIFICATE KEY]
 *
 * A request for /ok/N gets a 200, /fail/N a 500, and /hang/N no answer.  Endpoint
 * N's secret is N in 32 decimal digits.  A body holds the time at which its job
 * was enqueued, in microseconds, from which the delay is taken.
 *
 * The program prints its port.  For each line on standard input it then prints
 * the figures since the last one, and it ends with that input.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <openssl/hmac.h>
#include <openssl/ssl.h>

/* Delays are counted in steps of 0.1 ms, up to a minute. */
#define STEP_US 100
#define STEPS 600000

/* One signature in so many is verified. */
#define VERIFY_EVERY 16

typedef struct Client
{
	int fd;
	SSL *tls;
	bool hanging;
	int length;
	char request[1024];
} Client;

static struct
{
	long delivered;
	long failed;
	long connections;
	long verified;
	long forged;
	int delays[STEPS];
} counts;

static long hanging;
static int epoll;

static const char *
header(const Client *client, const char *name)
{
	const char *line = strstr(client->request, name);

	if (line == NULL)
		errx(1, "a request lacks %s", name);
	return line + strlen(name);
}

static void
verify(const Client *client, long endpoint, const char *body)
{
	const char *id = header(client, "webhook-id: ");
	const char *time = header(client, "webhook-timestamp: ");
	char secret[33];
	char content[sizeof(client->request)];
	unsigned char mac[SHA256_DIGEST_LENGTH];
	unsigned char base64[2 * SHA256_DIGEST_LENGTH];
	int length = snprintf(content, sizeof(content), "%.*s.%.*s.%s",
						  (int) strcspn(id, "\r"), id,
						  (int) strcspn(time, "\r"), time, body);

	(void) snprintf(secret, sizeof(secret), "%032ld", endpoint);
	HMAC(EVP_sha256(), secret, 32, (unsigned char *) content, (size_t) length,
		 mac, NULL);
	length = EVP_EncodeBlock(base64, mac, sizeof(mac));
	counts.verified++;
	counts.forged += memcmp(header(client, "webhook-signature: v1,"), base64,
							(size_t) length) != 0;
}

static void
count_delivery(const Client *client, const char *body)
{
	long enqueued = strtol(body + strcspn(body, "0123456789"), NULL, 10);
	struct timespec now;
	long delay;

	clock_gettime(CLOCK_REALTIME, &now);
	delay = now.tv_sec * 1000000 + now.tv_nsec / 1000 - enqueued;
	counts.delays[MIN(MAX(delay, 0) / STEP_US, STEPS - 1)]++;
	if (counts.delivered++ % VERIFY_EVERY == 0)
		verify(client, strtol(header(client, "POST /ok/"), NULL, 10), body);
}

static bool
answer(const Client *client, int status)
{
	char text[64];
	int length =
		snprintf(text, sizeof(text),
				 "HTTP/1.1 %d Mock\r\nContent-Length: 0\r\n\r\n", status);

	return length == (client->tls != NULL
						  ? SSL_write(client->tls, text, length)
						  : write(client->fd, text, (size_t) length));
}

/* Returns false if the connection has ended. */
static bool
serve(Client *client)
{
	char *end = client->request + client->length;
	int room = (int) sizeof(client->request) - 1 - client->length;
	int count = client->tls != NULL
					? SSL_read(client->tls, end, room)
					: (int) read(client->fd, end, (size_t) room);
	const char *body;

	if (count <= 0)
		return client->tls != NULL &&
			   SSL_get_error(client->tls, count) == SSL_ERROR_WANT_READ;
	client->length += count;
	end[count] = '\0';
	body = strstr(client->request, "\r\n\r\n");
	if (body == NULL || end[count - 1] != '}')
		return true;

	client->length = 0;
	switch (client->request[strlen("POST /")])
	{
		case 'h':
			client->hanging = true;
			hanging++;
			return true;
		case 'f':
			counts.failed++;
			return answer(client, 500);
		default:
			count_delivery(client, body + 4);
			return answer(client, 200);
	}
}

static void
drop(Client *client)
{
	hanging -= client->hanging;
	SSL_free(client->tls);
	close(client->fd);
	free(client);
}

static Client *
watch(int fd)
{
	Client *client = calloc(1, sizeof(Client));
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};

	if (client == NULL || epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0)
		err(1, "could not watch a socket");
	client->fd = fd;
	return client;
}

static void
accept_clients(int listener, SSL_CTX *context)
{
	int fd;

	while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0)
	{
		Client *client = watch(fd);

		counts.connections++;
		if (context == NULL)
			continue;
		client->tls = SSL_new(context);
		SSL_set_fd(client->tls, fd);
		SSL_set_accept_state(client->tls);
	}
}

static double
percentile_ms(int percent)
{
	long seen = 0;
	int step = 0;

	while (step < STEPS && seen * 100 < counts.delivered * percent)
		seen += counts.delays[step++];
	return step * (STEP_US / 1000.0);
}

static void
report(void)
{
	char line[64];

	if (read(STDIN_FILENO, line, sizeof(line)) <= 0)
		exit(0);
	printf("delivered %ld failed %ld hanging %ld connections %ld verified %ld "
		   "forged %ld p50 %.1f p99 %.1f\n",
		   counts.delivered, counts.failed, hanging, counts.connections,
		   counts.verified, counts.forged, percentile_ms(50),
		   percentile_ms(99));
	memset(&counts, 0, sizeof(counts));
}

static int
listen_on_loopback(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
								  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *) &address, size) != 0 ||
		listen(fd, SOMAXCONN) != 0 ||
		getsockname(fd, (struct sockaddr *) &address, &size) != 0)
		err(1, "could not listen");
	printf("%d\n", ntohs(address.sin_port));
	return fd;
}

static SSL_CTX *
load_certificate(const char *certificate, const char *key)
{
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());

	if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1 ||
		SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
		errx(1, "could not load the certificate");
	return context;
}

int
main(int argc, char **argv)
{
	SSL_CTX *context = argc == 3 ? load_certificate(argv[1], argv[2]) : NULL;
	struct rlimit files;
	int listener;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	(void) signal(SIGPIPE, SIG_IGN);
	(void) setvbuf(stdout, NULL, _IOLBF, 0);

	epoll = epoll_create1(0);
	listener = listen_on_loopback();
	watch(listener);
	watch(STDIN_FILENO);
	for (;;)
	{
		struct epoll_event events[256];
		int count = epoll_wait(epoll, events, 256, -1);

		for (int i = 0; i < count; i++)
		{
			Client *client = events[i].data.ptr;

			if (client->fd == STDIN_FILENO)
				report();
			else if (client->fd == listener)
				accept_clients(listener, context);
			else if (!serve(client))
				drop(client);
		}
	}
}
