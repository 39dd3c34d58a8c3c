/*
 * slow_lookup.c
 *		A resolver that never answers, for LD_PRELOAD.
 *
 * It takes the place of getaddrinfo, so a process that has it asks no name
 * server.  It says on standard error when it is loaded, and when it is called.
 */
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

static __attribute__((constructor)) void
announce(void)
{
	(void) fputs("slow_lookup is loaded\n", stderr);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int
getaddrinfo(const char *name, const char *service,
			const struct addrinfo *hints, struct addrinfo **result)
{
	(void) service;
	(void) hints;
	(void) result;
	(void) fprintf(stderr, "slow_lookup hangs on %s\n", name);
	for (;;)
		pause();
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
