/*
 * secret.h
 *		Random strings that stand for a session or for the token.
 */
#ifndef SECRET_H
#define SECRET_H

#include "console.h"

#define SECRET_LENGTH 64

typedef struct Secret
{
	char text[SECRET_LENGTH + 1];
} Secret;

extern void rq_secret_make(Secret *secret);
extern bool rq_secret_matches(const Secret *secret, const char *text);
extern void rq_secret_free(char *password);

#endif /* SECRET_H */
