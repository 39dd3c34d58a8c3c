/*
 * digest.h
 *		Short digests, by which a job or a record is known when it comes again.
 */
#ifndef DIGEST_H
#define DIGEST_H

#include <openssl/evp.h>

#include "relay.h"

extern EVP_MD_CTX *rq_digest_new(void);
extern uint64_t rq_digest(EVP_MD_CTX *hash, const void *prefix,
						  size_t prefix_length, const void *body,
						  size_t body_length);

#endif /* DIGEST_H */
