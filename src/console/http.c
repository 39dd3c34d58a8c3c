/*
 * http.c
 *		The HTTP server, on libmicrohttpd, with a thread for each connection.
 *
 * The library calls handle_request once with the headers, then with each piece
 * of the body, and once more at its end.  A request that is refused is still
 * read to its end, and thrown away: closing on a browser that is still sending
 * would show it a reset in place of the reason.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "deadline.h"
#include "files.h"
#include "http.h"
#include "routes.h"

/* With the database's connections, this fits the usual 1,024 descriptors. */
#define MAX_CONNECTIONS 768
#define MAX_CLIENT_CONNECTIONS 96

/* Holds the request line and the headers. */
#define CONNECTION_MEMORY_BYTES (32 << 10)

/* A body that is announced as longer is not worth reading to its end. */
#define MAX_DISCARDED_BYTES (2ULL * MAX_BODY_BYTES)

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

static struct MHD_Daemon *server;
static char *tls_cert;
static char *tls_key;
static atomic_bool started;

/* Requests that have come in whole, and whose replies have not all left. */
static atomic_int answering;

/* Keeps the reason for an earlier refusal. */
static void
refuse_body(Request *request)
{
	char message[64];

	if (request->reply.status != 0)
		return;
	(void) snprintf(message, sizeof(message),
					"the request is larger than %zu kB",
					request->max_body >> 10);
	rq_reply_error(&request->reply, MHD_HTTP_CONTENT_TOO_LARGE, "too_large",
				   message, NULL, NULL);
}

static enum MHD_Result
start_request(Request *request, const Settings *settings)
{
	const char *length =
		rq_request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);

	rq_buffer_reset(&request->body);
	rq_route_admit(request, settings);
	if (length == NULL || strtoull(length, NULL, 10) <= MAX_DISCARDED_BYTES)
		return MHD_YES;
	refuse_body(request);
	return rq_reply_send(&request->reply, request->connection);
}

static enum MHD_Result
handle_request(void *settings, struct MHD_Connection *connection,
			   const char *path, const char *method, const char *version,
			   const char *piece, size_t *piece_length, void **context)
{
	Request *request = *context;

	(void) version;
	if (request == NULL)
	{
		*context = request = rq_alloc(sizeof(Request));
		*request = (Request){
			.connection = connection, .method = method, .path = path};
		return start_request(request, settings);
	}
	if (*piece_length > 0)
	{
		if (request->body.length + *piece_length > request->max_body)
			refuse_body(request);
		if (request->reply.status == 0 &&
			rq_request_reserve(request, *piece_length))
			rq_buffer_add(&request->body, piece, *piece_length);
		*piece_length = 0;
		return MHD_YES;
	}

	request->received = true;
	answering++;
	rq_deadline_suspend(connection);
	if (request->reply.status == 0)
		rq_route_answer(request, settings);
	rq_deadline_restart(connection);
	return rq_reply_send(&request->reply, connection);
}

static void
end_request(void *unused, struct MHD_Connection *connection, void **context,
			enum MHD_RequestTerminationCode cause)
{
	Request *request = *context;

	(void) unused;
	(void) cause;
	if (request == NULL)
		return;
	rq_deadline_restart(connection);
	if (request->received)
		answering--;
	rq_request_free(request);
	*context = NULL;
}

/*
 * The library's complaints explain a failure to start.  Later ones are about
 * clients, who could fill the log with them.
 */
static void __attribute__((format(printf, 2, 0)))
log_library(void *unused, const char *format, va_list arguments)
{
	(void) unused;
	if (!started)
		rq_vlog(rq_progname, "", format, arguments);
}

/* Exits if the server cannot start. */
void
rq_http_start(const Listener *listener, const Settings *settings)
{
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION |
					 MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
					 MHD_USE_ERROR_LOG;

	/* Through loopback or a proxy, all clients have one address. */
	bool one_address = listener->loopback || settings->behind_tls_proxy;
	struct MHD_OptionItem tls[4] = {{MHD_OPTION_END, 0, NULL}};

	if (settings->tls_cert != NULL)
	{
		flags |= MHD_USE_TLS;
		tls_cert = rq_file_read_or_exit(settings->tls_cert);
		tls_key = rq_file_read_or_exit(settings->tls_key);
		tls[0] =
			(struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, tls_cert};
		tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, tls_key};
		tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0,
										 TLS_PRIORITIES};
	}

	/* clang-format off */
	server = MHD_start_daemon(
		flags, 0, NULL, NULL, handle_request, (void *) settings,
		MHD_OPTION_EXTERNAL_LOGGER, log_library, NULL,
		MHD_OPTION_LISTEN_SOCKET, listener->socket,
		MHD_OPTION_NOTIFY_CONNECTION, rq_deadline_track, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, end_request, NULL,
		MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, one_address ? 0 : MAX_CLIENT_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t) CONNECTION_MEMORY_BYTES,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	/* clang-format on */
	if (server == NULL)
	{
		rq_note("could not start the server%s",
				settings->tls_cert == NULL
					? ""
					: "; --tls-cert and --tls-key need PEM files that belong "
					  "together, and a key without a passphrase");
		exit(EX_CONFIG);
	}
	started = true;
}

bool
rq_http_answering(void)
{
	return answering > 0;
}

/* Closes all connections, and waits for their threads. */
void
rq_http_stop(void)
{
	MHD_stop_daemon(server);
	free(tls_cert);
	rq_secret_free(tls_key);
}
