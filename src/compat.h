/*
 * compat.h
 *		Every difference between the supported PostgreSQL versions.
 */
#ifndef RQ_COMPAT_H
#define RQ_COMPAT_H

#include "access/genam.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "datatype/timestamp.h"
#include "optimizer/pathnode.h"
#include "postmaster/bgworker.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/regproc.h"

#if PG_VERSION_NUM < 150000
#error "retry_queue needs PostgreSQL 15 or later"
#endif

/*
 * Code that relies on the server's internals says which major version it was
 * last read against, and stops the build on a later one.  The list of such
 * places is in docs/architecture.md.
 */
#define RQ_READ_AGAINST(major, source)                                        \
	StaticAssertDecl(PG_VERSION_NUM / 10000 <= (major),                       \
					 "read this code against this version's " source)

/* Only the bulk insertion into B-trees has an ordinary path to give way to. */
#define RQ_BTREE_BULK_IS_VERIFIED (PG_VERSION_NUM < 190000)

#ifdef EXEC_BACKEND
#error "retry_queue needs a server that forks its processes"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define rq_may_execute(function, role)                                        \
	(object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE) ==     \
	 ACLCHECK_OK)
#define rq_may_use_schema(schema, role)                                       \
	(object_aclcheck(NamespaceRelationId, schema, role, ACL_USAGE) ==         \
	 ACLCHECK_OK)
#define rq_owns_database(database, role)                                      \
	object_ownercheck(DatabaseRelationId, database, role)
#define rq_may_set_role(member, role) member_can_set_role(member, role)
#define rq_parse_name(name) stringToQualifiedNameList(name, NULL)
#define rq_get_guc_variables(count) get_guc_variables(count)
#define rq_tuplesort_getdatum(sort, value, isnull)                            \
	tuplesort_getdatum(sort, true, false, value, isnull, NULL)
#else
#define rq_may_execute(function, role)                                        \
	(pg_proc_aclcheck(function, role, ACL_EXECUTE) == ACLCHECK_OK)
#define rq_may_use_schema(schema, role)                                       \
	(pg_namespace_aclcheck(schema, role, ACL_USAGE) == ACLCHECK_OK)
#define rq_owns_database(database, role) pg_database_ownercheck(database, role)
#define rq_may_set_role(member, role) is_member_of_role(member, role)
#define rq_parse_name(name) stringToQualifiedNameList(name)
#define rq_get_guc_variables(count)                                           \
	(*(count) = GetNumConfigOptions(), get_guc_variables())
#define rq_tuplesort_getdatum(sort, value, isnull)                            \
	tuplesort_getdatum(sort, true, value, isnull, NULL)
extern PGDLLEXPORT void _PG_init(void);
#endif

#if PG_VERSION_NUM >= 170000
#define RQ_MY_PROC_NUMBER MyProcNumber
#define rq_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#define RQ_BYPASS_LOGIN_CHECK BGWORKER_BYPASS_ROLELOGINCHECK
#define rq_index_insert_cleanup(index, info) index_insert_cleanup(index, info)
#else
#define RQ_MY_PROC_NUMBER (MyProc->pgprocno)
#define rq_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#define RQ_BYPASS_LOGIN_CHECK 0
#define rq_index_insert_cleanup(index, info) ((void) 0)
#define INTERVAL_NOT_FINITE(interval) false
#endif

#if PG_VERSION_NUM >= 180000
#define RQ_NORETURN pg_noreturn
#define rq_index_beginscan(heap, index, snapshot, nkeys)                      \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#else
#define RQ_NORETURN pg_attribute_noreturn()
#define rq_index_beginscan(heap, index, snapshot, nkeys)                      \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#endif

#if PG_VERSION_NUM >= 180000
#define rq_foreignscan_path(root, rel, cost)                                  \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, 0, 0, cost, NIL,    \
							(rel)->lateral_relids, NULL, NIL, NIL)
#elif PG_VERSION_NUM >= 170000
#define rq_foreignscan_path(root, rel, cost)                                  \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, 0, cost, NIL,       \
							(rel)->lateral_relids, NULL, NIL, NIL)
#else
#define rq_foreignscan_path(root, rel, cost)                                  \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, 0, cost, NIL,       \
							(rel)->lateral_relids, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 170000
#define rq_bt_lock_leaf(index, heap, key, buffer)                             \
	_bt_search(index, heap, key, buffer, BT_WRITE)
#elif PG_VERSION_NUM >= 160000
#define rq_bt_lock_leaf(index, heap, key, buffer)                             \
	_bt_search(index, heap, key, buffer, BT_WRITE, NULL)
#else
#define rq_bt_lock_leaf(index, heap, key, buffer)                             \
	_bt_search(index, key, buffer, BT_WRITE, NULL)
#endif

#endif /* RQ_COMPAT_H */
