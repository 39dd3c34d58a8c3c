/*
 * routes.h
 *		What each path does, and who may ask for it.
 */
#ifndef ROUTES_H
#define ROUTES_H

#include "request.h"

#define MAX_BODY_BYTES (32 << 20)

extern void rq_route_admit(Request *request, const Settings *settings);
extern void rq_route_answer(Request *request, const Settings *settings);

#endif /* ROUTES_H */
