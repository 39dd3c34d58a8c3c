/*
 * tenant_id.c
 *		The number by which a tenant is known.
 *
 * Indexes and shared memory hold a hash of the name, which has a fixed size and
 * is quick to compare.  Two names with one hash would share their limits and
 * pauses, and customers may choose their own names.  So the hash is SipHash-2-4:
 * with the server's own it is easy to make a name that collides with another.
 *
 * Indexes are built on the result, so it must never change.
 */
#include "c.h"

#include "policy/tenant_id.h"

/* The key of SipHash's published test vectors.  It need not be secret. */
#define KEY0 UINT64CONST(0x0706050403020100)
#define KEY1 UINT64CONST(0x0f0e0d0c0b0a0908)

static inline uint64
rotate(uint64 word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static inline void
mix(uint64 *v, int rounds)
{
	while (rounds-- > 0)
	{
		v[0] += v[1];
		v[1] = rotate(v[1], 13) ^ v[0];
		v[0] = rotate(v[0], 32);
		v[2] += v[3];
		v[3] = rotate(v[3], 16) ^ v[2];
		v[0] += v[3];
		v[3] = rotate(v[3], 21) ^ v[0];
		v[2] += v[1];
		v[1] = rotate(v[1], 17) ^ v[2];
		v[2] = rotate(v[2], 32);
	}
}

static inline void
absorb(uint64 *v, uint64 word)
{
	v[3] ^= word;
	mix(v, 2);
	v[0] ^= word;
}

RqTenantId
rq_tenant_id(const char *name, size_t length)
{
	uint64 v[] = {KEY0 ^ UINT64CONST(0x736f6d6570736575),
				  KEY1 ^ UINT64CONST(0x646f72616e646f6d),
				  KEY0 ^ UINT64CONST(0x6c7967656e657261),
				  KEY1 ^ UINT64CONST(0x7465646279746573)};
	uint64 word = 0;
	RqTenantId id;

	for (size_t i = 0; i < length; i++)
	{
		word |= (uint64) (unsigned char) name[i] << (8 * (i % 8));
		if (i % 8 == 7)
		{
			absorb(v, word);
			word = 0;
		}
	}
	absorb(v, word | (uint64) length << 56);
	v[2] ^= 0xff;
	mix(v, 4);

	id = (RqTenantId) ((v[0] ^ v[1] ^ v[2] ^ v[3]) >> 1);
	return id != RQ_NO_TENANT ? id : 1;
}
