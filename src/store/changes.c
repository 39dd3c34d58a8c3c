/*
 * changes.c
 *		The log of who changed what.
 *
 * It is a table apart from the jobs' events, so that it is quick to list, does not
 * depend on keep_history, and outlives a dropped queue.  Therefore each row has
 * names as well as an id, and ids.c never gives that id again.
 *
 * Changes to definitions come from the triggers in src/sql/changes.sql, so no
 * statement can leave one out.  What operators do to a whole queue comes from the
 * functions that do it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "store/changes.h"
#include "store/queues.h"
#include "store/sql.h"
#include "store/text.h"
#include "store/write.h"

/* Unlike jsonb's own equality, this tells 1.0 from 1.00. */
static bool
is_same(JsonbValue *a, JsonbValue *b)
{
	Jsonb *left = JsonbValueToJsonb(a);
	Jsonb *right = JsonbValueToJsonb(b);

	return strcmp(JsonbToCString(NULL, &left->root, 0),
				  JsonbToCString(NULL, &right->root, 0)) == 0;
}

/* The members of an object that another lacks, or has with a different value. */
static const Jsonb *
differing(const Jsonb *object, const Jsonb *other)
{
	JsonbIterator *members =
		JsonbIteratorInit(&unconstify(Jsonb *, object)->root);
	JsonbParseState *state = NULL;
	JsonbValue key;
	JsonbValue value;

	Assert(JB_ROOT_IS_OBJECT(object) && JB_ROOT_IS_OBJECT(other));

	pushJsonbValue(&state, JsonbIteratorNext(&members, &key, true), NULL);
	while (JsonbIteratorNext(&members, &key, true) == WJB_KEY)
	{
		JsonbValue *counterpart = getKeyJsonValueFromContainer(
			&unconstify(Jsonb *, other)->root, key.val.string.val,
			key.val.string.len, NULL);

		JsonbIteratorNext(&members, &value, true);
		if (counterpart == NULL || !is_same(&value, counterpart))
		{
			pushJsonbValue(&state, WJB_KEY, &key);
			pushJsonbValue(&state, WJB_VALUE, &value);
		}
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static void
set_string(RqRow *row, int attnum, const char *string)
{
	rq_row_set_pointer(row, attnum, string ? cstring_to_text(string) : NULL);
}

/* Log a change by the current user.  Of two values only what differs is kept, if any. */
void
rq_changes_add(const RqChange *change)
{
	const Jsonb *old_value = change->old_value;
	const Jsonb *new_value = change->new_value;
	const text *queue = change->queue;
	RqRow row;

	if (old_value != NULL && new_value != NULL)
	{
		old_value = differing(change->old_value, change->new_value);
		new_value = differing(change->new_value, change->old_value);
		if (JB_ROOT_COUNT(old_value) == 0 && JB_ROOT_COUNT(new_value) == 0)
			return;
	}
	if (queue == NULL && change->topic == NULL)
		queue = cstring_to_text(rq_queue_by_id(change->object_id)->name);

	rq_row_set(&row, Anum_change_at,
			   TimestampTzGetDatum(GetCurrentTimestamp()), true);
	rq_row_set(&row, Anum_change_object_id, Int32GetDatum(change->object_id),
			   true);
	rq_row_set(&row, Anum_change_last_owner,
			   ObjectIdGetDatum(change->last_owner ? *change->last_owner
												   : InvalidOid),
			   change->last_owner != NULL);
	set_string(&row, Anum_change_actor,
			   GetUserNameFromId(OidIsValid(rq_sql_caller) ? rq_sql_caller
														   : GetUserId(),
								 true));
	set_string(&row, Anum_change_event, change->event);
	rq_row_set_pointer(&row, Anum_change_queue, queue);
	rq_row_set_pointer(&row, Anum_change_topic, change->topic);
	rq_row_set_pointer(&row, Anum_change_resource, change->resource);
	rq_row_set_pointer(&row, Anum_change_tenant, change->tenant);
	rq_row_set_pointer(&row, Anum_change_schedule, change->schedule);
	rq_row_set_pointer(&row, Anum_change_old_value, old_value);
	rq_row_set_pointer(&row, Anum_change_new_value, new_value);
	set_string(&row, Anum_change_reason,
			   change->reason
				   ? rq_error_text(change->reason, RQ_MAX_LOGGED_TEXT)
				   : NULL);
	rq_row_insert(RQ_TABLE_CHANGE, &row);
}

/* Call this once the queue has its options. */
void
rq_changes_add_new_queue(int32 id)
{
	RQ_SQL("SELECT retry_queue.log_new_queue($1)", RQ_INT(id));
}
