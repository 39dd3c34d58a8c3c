/*
 * ddl.h
 *		What others' DDL means for the extension's tables.
 */
#ifndef RQ_DDL_H
#define RQ_DDL_H

#include "catalog/objectaccess.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern void rq_ddl_check(ObjectAccessType access, Oid class, Oid object);
extern void rq_ddl_check_alter(const AlterTableStmt *statement);
extern PlannedStmt *rq_ddl_adapt_grant(PlannedStmt *planned);
extern void rq_ddl_reassign_owned(const ReassignOwnedStmt *statement);

#endif /* RQ_DDL_H */
