/*
 * address.h
 *		Which IP addresses a customer's URL may lead to.
 */
#ifndef ADDRESS_H
#define ADDRESS_H

#include <netinet/in.h>

#include "relay.h"

typedef struct Address
{
	int family; /* AF_INET, which uses four of the bytes, or AF_INET6 */
	uint8_t bytes[16];
} Address;

typedef struct Network
{
	Address address;
	int bits;
} Network;

typedef struct Networks
{
	Network *items;
	size_t count;
} Networks;

/* Why an address is refused. */
typedef struct Refusal
{
	const char *kind;				/* "private", "loopback" and so on */
	char address[INET6_ADDRSTRLEN]; /* what would have to be allowed */
} Refusal;

extern bool rq_address_parse(const char *text, Address *address);
extern Address rq_address_of_socket(const struct sockaddr *socket);
extern const char *rq_network_parse(const char *text, Network *network);
extern bool rq_address_permitted(const Address *address,
								 const Networks *allowed, Refusal *refusal);

#endif /* ADDRESS_H */
