/*
 * search_path.h
 *		The search_path that a queue's handler runs with.
 */
#ifndef RQ_SEARCH_PATH_H
#define RQ_SEARCH_PATH_H

#include "policy/exec_mode.h"
#include "store/queues.h"

extern void rq_search_path_note_server_start(void);
extern List *rq_search_path_begin(const RqQueue *queue, RqExecMode mode);
extern void rq_search_path_end(RqExecMode mode, const List *callers);

#endif /* RQ_SEARCH_PATH_H */
