/*
 * token.c
 *		The token in the printed address.
 *
 * It signs in as the connection given, so only whoever started the console
 * should have it.  It is in the address's fragment, which a browser puts in no
 * request line and no Referer.  But a browser does keep it in its history, and
 * a process list may show it, so it works once, and then a new one is printed.
 * It goes to standard output, and the log to standard error.
 */
#include <pthread.h>
#include <stdio.h>

#include "secret.h"
#include "token.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *address;
static bool enabled;
static Secret token;

/* Needs the lock. */
static void
print_address(void)
{
	if (enabled)
		rq_secret_make(&token);
	(void) printf("open %s%s%s\n", address, enabled ? "#token=" : "",
				  token.text);
	(void) fflush(stdout);
}

/* Keeps url. */
void
rq_token_announce(const char *url, bool with_token)
{
	pthread_mutex_lock(&lock);
	address = url;
	enabled = with_token;
	print_address();
	pthread_mutex_unlock(&lock);
}

/* Whether the text was the token. */
bool
rq_token_spend(const char *text)
{
	bool matches;

	pthread_mutex_lock(&lock);
	matches = enabled && rq_secret_matches(&token, text);
	if (matches)
		print_address();
	pthread_mutex_unlock(&lock);
	return matches;
}
