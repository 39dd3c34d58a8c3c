/*
 * statements.h
 *		The named statements that pages can ask for.
 */
#ifndef STATEMENTS_H
#define STATEMENTS_H

#include "console.h"

typedef struct Statement
{
	const char *name;
	const char *sql;
	bool writes;
} Statement;

extern void rq_statements_load(const char *share);
extern const Statement *rq_statement_find(const char *name);

#endif /* STATEMENTS_H */
