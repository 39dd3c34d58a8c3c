/*
 * signin.h
 *		Turning a password or the token into a session.
 */
#ifndef SIGNIN_H
#define SIGNIN_H

#include "request.h"

extern bool rq_sign_in(Request *request, const Settings *settings);
extern bool rq_sign_in_basic(Request *request, const Settings *settings);

#endif /* SIGNIN_H */
