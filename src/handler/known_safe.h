/*
 * known_safe.h
 *		What a handler may do in a transaction that it shares.
 */
#ifndef RQ_KNOWN_SAFE_H
#define RQ_KNOWN_SAFE_H

#include "executor/execdesc.h"

extern bool rq_function_is_safe(Oid function);
extern bool rq_role_is_safe(void);
extern bool rq_role_is_safe_for(Oid function);
extern bool rq_settings_are_safe(void);
extern bool rq_utility_is_safe(const Node *statement);
extern bool rq_tables_are_safe(const PlannedStmt *plan);
extern bool rq_plan_is_safe(const QueryDesc *query);

#endif /* RQ_KNOWN_SAFE_H */
