/*
 * digest.c
 *		Short digests, by which a job or a record is known when it comes again.
 *
 * Databases and webhook receivers store these, so they must never change.
 */
#include <openssl/sha.h>

#include "digest.h"

/* A context is slow to set up, and serves any number of digests. */
EVP_MD_CTX *
rq_digest_new(void)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();

	if (hash == NULL || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
		rq_die("could not set up SHA-256");
	return hash;
}

/* Returns the first 64 bits of the SHA-256 of the prefix and the body. */
uint64_t
rq_digest(EVP_MD_CTX *hash, const void *prefix, size_t prefix_length,
		  const void *body, size_t body_length)
{
	unsigned char digest[SHA256_DIGEST_LENGTH] = {0};
	uint64_t result = 0;

	if (!EVP_DigestInit_ex(hash, NULL, NULL) ||
		!EVP_DigestUpdate(hash, prefix, prefix_length) ||
		!EVP_DigestUpdate(hash, body, body_length) ||
		!EVP_DigestFinal_ex(hash, digest, NULL))
		rq_die("could not compute SHA-256");
	for (size_t i = 0; i < sizeof(result); i++)
		result = result << 8 | digest[i];
	return result;
}
