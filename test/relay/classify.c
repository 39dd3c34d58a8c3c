/*
 * classify.c
 *		The relay's judgement of addresses, as a filter.  It connects to nothing.
 *
 * Each line of input is an address, followed by the networks that are allowed.
 * Each line of output is "permitted", or the kind and the address that was
 * refused, or what is wrong with a network.
 */
#include <stdio.h>
#include <string.h>

#include "relay/address.h"

static void
classify(char *line)
{
	Network items[16];
	Networks allowed = {.items = items};
	const char *text = strsep(&line, " ");
	Address address;
	Refusal refusal;

	while (line != NULL && allowed.count < lengthof(items))
	{
		const char *fault =
			rq_network_parse(strsep(&line, " "), &items[allowed.count++]);

		if (fault != NULL)
		{
			puts(fault);
			return;
		}
	}
	if (!rq_address_parse(text, &address))
		puts("no address");
	else if (rq_address_permitted(&address, &allowed, &refusal))
		puts("permitted");
	else
		printf("%s %s\n", refusal.kind, refusal.address);
}

int
main(void)
{
	char line[1024];

	while (fgets(line, sizeof(line), stdin) != NULL)
	{
		line[strcspn(line, "\n")] = '\0';
		classify(line);
	}
	return 0;
}
