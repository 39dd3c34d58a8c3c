/*
 * address.c
 *		Which IP addresses a customer's URL may lead to.
 *
 * An address is permitted if it is public, or lies in a network that the route
 * allows.  The ranges that are not public follow IANA's registries of
 * special-purpose addresses.
 *
 * Several kinds of IPv6 address carry an IPv4 address, to which the kernel or
 * a gateway delivers the packets.  Invariant: such an address is permitted only
 * if each IPv4 address in it is, whatever IPv6 networks are allowed.
 *
 * These functions are pure: they look up no name and touch no socket.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "address.h"

#define PAIR(group) (group) >> 8, (group) % 256
#define V4(a, b, c, d, bits)                                                  \
	{                                                                         \
		{AF_INET, {a, b, c, d}}, bits                                         \
	}
#define V6(a, b, c, d, e, f, bits)                                            \
	{                                                                         \
		{AF_INET6, {PAIR(a), PAIR(b), PAIR(c), PAIR(d), PAIR(e), PAIR(f)}},   \
			bits                                                              \
	}

/* The first range that holds an address gives its kind; NULL is public. */
static const struct
{
	Network network;
	const char *kind;
} ranges[] = {
	{V4(0, 0, 0, 0, 8), "reserved"}, /* 0.0.0.0 leads to this host */
	{V4(10, 0, 0, 0, 8), "private"},
	{V4(100, 64, 0, 0, 10), "shared"},
	{V4(127, 0, 0, 0, 8), "loopback"},
	{V4(168, 63, 129, 16, 32),
	 "reserved"}, /* a virtual machine's Azure host */
	{V4(169, 254, 0, 0, 16), "link-local"},
	{V4(172, 16, 0, 0, 12), "private"},
	{V4(192, 0, 0, 0, 24), "reserved"},
	{V4(192, 0, 2, 0, 24), "reserved"},
	{V4(192, 88, 99, 0, 24), "reserved"},
	{V4(192, 168, 0, 0, 16), "private"},
	{V4(198, 18, 0, 0, 15), "reserved"},
	{V4(198, 51, 100, 0, 24), "reserved"},
	{V4(203, 0, 113, 0, 24), "reserved"},
	{V4(224, 0, 0, 0, 4), "multicast"},
	{V4(240, 0, 0, 0, 4), "reserved"},
	{V4(0, 0, 0, 0, 0), NULL},

	{{{AF_INET6, {[15] = 1}}, 128}, "loopback"},
	{V6(0x64, 0xff9b, 1, 0, 0, 0, 48), "private"}, /* a site's own NAT64 */
	{V6(0x2001, 0, 0, 0, 0, 0, 23), "reserved"},
	{V6(0x2001, 0xdb8, 0, 0, 0, 0, 32), "reserved"},
	{V6(0x3fff, 0, 0, 0, 0, 0, 20), "reserved"},
	{V6(0x2000, 0, 0, 0, 0, 0, 3), NULL},
	{V6(0xfc00, 0, 0, 0, 0, 0, 7), "private"},
	{V6(0xfe80, 0, 0, 0, 0, 0, 10), "link-local"},
	{V6(0xfec0, 0, 0, 0, 0, 0, 10), "private"},
	{V6(0xff00, 0, 0, 0, 0, 0, 8), "multicast"},
	{V6(0, 0, 0, 0, 0, 0, 0), "reserved"}};

/* The IPv6 networks whose addresses stand for IPv4 addresses. */
static const struct
{
	Network network;
	int offset;	  /* of the IPv4 address */
	uint8_t mask; /* that each of its bytes is XORed with */
} wrappers[] = {
	{V6(0, 0, 0, 0, 0, 0xffff, 96), 12, 0},	   /* mapped */
	{V6(0, 0, 0, 0, 0, 0, 96), 12, 0},		   /* compatible */
	{V6(0, 0, 0, 0, 0xffff, 0, 96), 12, 0},	   /* translated */
	{V6(0x64, 0xff9b, 0, 0, 0, 0, 96), 12, 0}, /* NAT64 */
	{V6(0x2002, 0, 0, 0, 0, 0, 16), 2, 0},	   /* 6to4 */
	{V6(0x2001, 0, 0, 0, 0, 0, 32), 4, 0},	   /* Teredo: the server */
	{V6(0x2001, 0, 0, 0, 0, 0, 32), 12, 0xff}, /* Teredo: the client */
};

static bool
bit_is_set(const Address *address, int bit)
{
	return (address->bytes[bit / 8] & (0x80 >> bit % 8)) != 0;
}

static bool
contains(const Network *network, const Address *address)
{
	if (network->address.family != address->family)
		return false;
	for (int bit = 0; bit < network->bits; bit++)
		if (bit_is_set(&network->address, bit) != bit_is_set(address, bit))
			return false;
	return true;
}

/* :: and ::1 lie among the compatible addresses, but are IPv6's own. */
static bool
wraps(const Network *wrapper, const Address *address)
{
	static const Network own = V6(0, 0, 0, 0, 0, 0, 127);

	return contains(wrapper, address) && !contains(&own, address);
}

/* ISATAP marks the second half of an address, under any prefix. */
static bool
is_isatap(const Address *address)
{
	return address->family == AF_INET6 && (address->bytes[8] & ~3) == 0 &&
		   memcmp(&address->bytes[9], "\x00\x5e\xfe", 3) == 0;
}

static Address
unwrap(const Address *address, int offset, uint8_t mask)
{
	Address inner = {.family = AF_INET};

	for (int i = 0; i < 4; i++)
		inner.bytes[i] = address->bytes[offset + i] ^ mask;
	return inner;
}

/* Judges an address as it stands, without looking for another inside it. */
static bool
permitted_as_is(const Address *address, const Networks *allowed,
				Refusal *refusal)
{
	size_t range = 0;

	for (size_t i = 0; i < allowed->count; i++)
		if (contains(&allowed->items[i], address))
			return true;
	while (!contains(&ranges[range].network, address))
		range++;
	if (ranges[range].kind == NULL)
		return true;

	refusal->kind = ranges[range].kind;
	inet_ntop(address->family, address->bytes, refusal->address,
			  sizeof(refusal->address));
	return false;
}

/* Whether a connection may be made to the address.  If not, says why. */
bool
rq_address_permitted(const Address *address, const Networks *allowed,
					 Refusal *refusal)
{
	bool wrapped = false;
	Address inner;

	for (size_t i = 0; i < lengthof(wrappers); i++)
		if (wraps(&wrappers[i].network, address))
		{
			wrapped = true;
			inner = unwrap(address, wrappers[i].offset, wrappers[i].mask);
			if (!permitted_as_is(&inner, allowed, refusal))
				return false;
		}
	inner = unwrap(address, 12, 0);
	if (is_isatap(address) && !permitted_as_is(&inner, allowed, refusal))
		return false;
	return wrapped || permitted_as_is(address, allowed, refusal);
}

/* Reads an address in the standard notation of either family. */
bool
rq_address_parse(const char *text, Address *address)
{
	*address = (Address){.family = strchr(text, ':') ? AF_INET6 : AF_INET};
	return inet_pton(address->family, text, address->bytes) == 1;
}

/* The socket's family must be AF_INET or AF_INET6. */
Address
rq_address_of_socket(const struct sockaddr *socket)
{
	Address address = {.family = socket->sa_family};

	if (address.family == AF_INET)
		memcpy(address.bytes, &((const struct sockaddr_in *) socket)->sin_addr,
			   sizeof(struct in_addr));
	else
		memcpy(address.bytes,
			   &((const struct sockaddr_in6 *) socket)->sin6_addr,
			   sizeof(struct in6_addr));
	return address;
}

/*
 * Reads a network in CIDR notation, or a single address.  Returns NULL, or else
 * what is wrong, as words that can follow the text.
 */
const char *
rq_network_parse(const char *text, Network *network)
{
	char address[INET6_ADDRSTRLEN];
	size_t length = strcspn(text, "/");
	int width;

	(void) snprintf(address, sizeof(address), "%.*s", (int) length, text);
	if (length >= sizeof(address) ||
		!rq_address_parse(address, &network->address))
		return "is not a network such as 10.1.0.0/16 or fd00::/8";

	width = network->address.family == AF_INET ? 32 : 128;
	network->bits = width;
	if (text[length] == '/')
	{
		const char *digits = text + length + 1;
		size_t count = strspn(digits, "0123456789");
		long bits = strtol(digits, NULL, 10);

		if (count == 0 || digits[count] != '\0' || bits > width)
			return "needs the length of its prefix after the slash: up to 32, or 128 for IPv6";
		network->bits = (int) bits;
	}

	/* 10.1.2.3/8 may mean one host or sixteen million. */
	for (int bit = network->bits; bit < width; bit++)
		if (bit_is_set(&network->address, bit))
			return "has bits set beyond its prefix; give the network's first address";
	for (size_t i = 0; i < lengthof(wrappers); i++)
		if (network->bits >= wrappers[i].network.bits &&
			wraps(&wrappers[i].network, &network->address))
			return "stands for IPv4 addresses; give those instead";
	return NULL;
}
