/*
 * attempts.h
 *		Limiting how fast passwords can be guessed.
 */
#ifndef ATTEMPTS_H
#define ATTEMPTS_H

#include "console.h"

extern bool rq_attempt_charge(const char *network, const char *role);
extern void rq_attempt_refund(const char *network, const char *role);

#endif /* ATTEMPTS_H */
