/*
 * main.c
 *		retry_queue_console: the command line, housekeeping, and stopping.
 */
#include <getopt.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "deadline.h"
#include "http.h"
#include "pool.h"
#include "statements.h"
#include "token.h"

/* clang-format off */
static const char usage[] =
	PROGRAM " shows and steers retry_queue in a web browser.\n"
	"\n"
	"Usage:\n"
	"  " PROGRAM " [OPTION]...\n"
	"\n"
	"Options:\n"
	"  -d, --database CONNINFO  a database's name, connection string or URI;\n"
	"                           default: as for psql\n"
	"  -l, --listen HOST:PORT   default 127.0.0.1:8480; port 0 picks a free one\n"
	"      --tls-cert FILE      serve HTTPS with this certificate chain (PEM)\n"
	"      --tls-key FILE       and this key\n"
	"      --behind-tls-proxy   a proxy provides HTTPS, and X-Forwarded-For\n"
	"      --allow-host NAME    also answer to this host name; may be repeated\n"
	"      --no-token           let people sign in by password only\n"
	"      --share DIRECTORY    where the pages and statements are\n"
	"  -V, --version            print the version and exit\n"
	"  -h, --help               print this help and exit\n"
	"\n"
	"People sign in with the name and password of a database role.  On loopback,\n"
	"the printed address also has a token, which signs in once as CONNINFO.\n";
/* clang-format on */

/* Static, since the threads use them for as long as the program runs. */
static Settings settings = {.database = "", .listen = "127.0.0.1:8480"};
static Authority listen_at;
static Listener listener;

/* The installation can be moved: its files are found from the program's own. */
static char *
default_share(void)
{
	char *program = realpath("/proc/self/exe", NULL);
	Buffer share = {0};

	if (program == NULL)
		rq_die("could not find the program's own directory; use --share");
	rq_buffer_printf(&share, "%s/share/" PROGRAM, dirname(dirname(program)));
	free(program);
	return share.data;
}

static const char *
check_host_name(const char *name)
{
	Authority authority;

	if (!rq_authority_parse(name, &authority) ||
		strcmp(name, authority.host) != 0)
		exit(rq_refuse_usage("--allow-host takes a name such as "
							 "queues.example.com, with no scheme or port"));
	return name;
}

/* Fills in the settings, or exits. */
static void
parse_arguments(int argc, char **argv)
{
	static const struct option options[] = {
		{"database", required_argument, NULL, 'd'},
		{"listen", required_argument, NULL, 'l'},
		{"tls-cert", required_argument, NULL, 'c'},
		{"tls-key", required_argument, NULL, 'k'},
		{"behind-tls-proxy", no_argument, NULL, 'p'},
		{"allow-host", required_argument, NULL, 'a'},
		{"no-token", no_argument, NULL, 'n'},
		{"share", required_argument, NULL, 's'},
		{"version", no_argument, NULL, 'V'},
		{"help", no_argument, NULL, 'h'},
		{NULL, 0, NULL, 0}};
	int host_count = 0;
	int option;

	settings.hosts = rq_alloc(((size_t) argc + 1) * sizeof(char *));
	while ((option = getopt_long(argc, argv, "d:l:Vh", options, NULL)) != -1)
		switch (option)
		{
			case 'd':
				settings.database = optarg;
				break;
			case 'l':
				settings.listen = optarg;
				break;
			case 'c':
				settings.tls_cert = optarg;
				break;
			case 'k':
				settings.tls_key = optarg;
				break;
			case 'p':
				settings.behind_tls_proxy = true;
				break;
			case 'a':
				settings.hosts[host_count++] = check_host_name(optarg);
				break;
			case 'n':
				settings.no_token = true;
				break;
			case 's':
				settings.share = optarg;
				break;
			case 'V':
				exit(puts(PROGRAM " " RQ_VERSION) == EOF);
			case 'h':
				exit(fputs(usage, stdout) == EOF);
			default:
				exit(rq_refuse_usage(NULL));
		}

	if (optind < argc)
		exit(rq_refuse_usage("the database must follow --database, in quotes "
							 "if it has spaces"));
	if ((settings.tls_cert == NULL) != (settings.tls_key == NULL))
		exit(rq_refuse_usage("--tls-cert and --tls-key go together"));
	if (!rq_authority_parse(settings.listen, &listen_at) ||
		listen_at.port[0] == '\0')
		exit(rq_refuse_usage("--listen takes HOST:PORT, such as "
							 "127.0.0.1:8480 or [::1]:8480"));
	settings.hosts[host_count] = listen_at.host;
	if (settings.share == NULL)
		settings.share = default_share();
}

/* Ends what has had its time, and waits.  Returns whether a signal has come. */
static bool
keep_house(const sigset_t *signals, struct timespec pause)
{
	rq_sessions_expire();
	rq_pool_expire();
	rq_deadlines_enforce();
	return sigtimedwait(signals, NULL, &pause) > 0;
}

/* Ending the sessions cancels the reads.  Writes get their time. */
static void
stop(const sigset_t *signals)
{
	rq_note("stopping");
	rq_sessions_stop();
	while (rq_http_answering())
		if (keep_house(signals,
					   (struct timespec){.tv_nsec = TICK_MS * 1000000L}))
			rq_die("stopped without waiting for statements to end");
	rq_http_stop();
	rq_pool_expire();
}

int
main(int argc, char **argv)
{
	sigset_t signals;

	rq_progname = PROGRAM;
	parse_arguments(argc, argv);
	rq_database_configure(settings.database);
	rq_statements_load(settings.share);
	listener = rq_listen(&listen_at, &settings);

	/* Threads inherit the mask, so these signals come to this one alone. */
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	(void) signal(SIGPIPE, SIG_IGN);

	rq_http_start(&listener, &settings);
	rq_note("version " RQ_VERSION " started, for database \"%s\"",
			rq_database_name());
	rq_token_announce(listener.url, listener.loopback && !settings.no_token &&
										!settings.behind_tls_proxy);
	if (!rq_database_answers())
		rq_note("warning: the database does not answer; check --database");

	while (!keep_house(&signals, (struct timespec){.tv_sec = 1}))
		;
	stop(&signals);
	return EXIT_SUCCESS;
}
