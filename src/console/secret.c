/*
 * secret.c
 *		Random strings that stand for a session or for the token.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>
#include <openssl/rand.h>

#include "secret.h"

void
rq_secret_make(Secret *secret)
{
	unsigned char bytes[SECRET_LENGTH / 2];

	if (RAND_priv_bytes(bytes, sizeof(bytes)) != 1)
		rq_die("could not get random bytes");
	for (size_t i = 0; i < sizeof(bytes); i++)
		(void) snprintf(secret->text + 2 * i, 3, "%02x", bytes[i]);
}

/* The time taken does not tell how much of the text was right. */
bool
rq_secret_matches(const Secret *secret, const char *text)
{
	return strlen(text) == SECRET_LENGTH &&
		   CRYPTO_memcmp(secret->text, text, SECRET_LENGTH) == 0;
}

/* Wipes and frees a string, which may be NULL. */
void
rq_secret_free(char *password)
{
	if (password != NULL)
		OPENSSL_cleanse(password, strlen(password));
	free(password);
}
