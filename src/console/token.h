/*
 * token.h
 *		The token in the printed address.
 */
#ifndef TOKEN_H
#define TOKEN_H

#include "console.h"

extern void rq_token_announce(const char *url, bool with_token);
extern bool rq_token_spend(const char *text);

#endif /* TOKEN_H */
