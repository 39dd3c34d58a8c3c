/*
 * console.h
 *		What all parts of retry_queue_console share.
 *
 * The console is a web server that hands a browser some static pages, and runs
 * named statements for them, as the database role that has signed in.  It knows
 * nothing of queues: the statements are in files, take JSON and return JSON.
 * It has no rights of its own, and never runs SQL that a browser sent.
 *
 * Each HTTP connection has a thread, which blocks while its statement runs.
 * A request passes through these files:
 *
 *		http.c -> routes.c -> signin.c -> query.c -> pool.c -> database.c
 *
 * No file holds its lock while it takes another's.
 */
#ifndef CONSOLE_H
#define CONSOLE_H

#include "frontend/frontend.h"

#define PROGRAM "retry_queue_console"

#define SECONDS_MS(n) (1000 * (int64_t) (n))
#define MINUTES_MS(n) SECONDS_MS(60 * (n))

/* How often a thread that waits looks whether its answer is still wanted. */
#define TICK_MS 100

/* The command line.  It does not change once the threads have started. */
typedef struct Settings
{
	const char *database;
	const char *listen;
	const char *share;
	const char *tls_cert;
	const char *tls_key;
	const char **hosts; /* ends in NULL */
	bool behind_tls_proxy;
	bool no_token;
} Settings;

#endif /* CONSOLE_H */
