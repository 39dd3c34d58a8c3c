/*
 * payload_keys.h
 *		Which key of a payload is meant for which argument of a handler.
 */
#ifndef RQ_PAYLOAD_KEYS_H
#define RQ_PAYLOAD_KEYS_H

#include "utils/jsonb.h"

/* The names of a function's arguments, or of a composite type's fields. */
typedef struct RqNames
{
	char **names;
	int count;
} RqNames;

extern bool rq_type_has_fields(Oid type);
extern Jsonb *rq_payload_for_argument(Jsonb *payload, const RqNames *arguments,
									  int number, Oid type_with_fields);

#endif /* RQ_PAYLOAD_KEYS_H */
