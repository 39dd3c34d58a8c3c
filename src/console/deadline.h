/*
 * deadline.h
 *		Hanging up on clients that take too long.
 */
#ifndef DEADLINE_H
#define DEADLINE_H

#include <microhttpd.h>

#include "console.h"

extern void rq_deadline_track(void *unused, struct MHD_Connection *connection,
							  void **context,
							  enum MHD_ConnectionNotificationCode event);
extern void rq_deadline_restart(struct MHD_Connection *connection);
extern void rq_deadline_suspend(struct MHD_Connection *connection);
extern void rq_deadlines_enforce(void);

#endif /* DEADLINE_H */
