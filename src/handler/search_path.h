/*
 * search_path.h
 *		The search_path that a queue's handler runs with.
 */
#ifndef RQ_SEARCH_PATH_H
#define RQ_SEARCH_PATH_H

#include "policy/exec_mode.h"
#include "store/queues.h"

extern void rq_search_path_note_server_start(void);
extern void rq_search_path_set(const RqQueue *queue, RqExecMode mode);

#endif /* RQ_SEARCH_PATH_H */
