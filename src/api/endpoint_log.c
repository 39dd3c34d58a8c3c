/*
 * endpoint_log.c
 *		What may be shown of an endpoint, and of a change to one.
 *
 * Whoever may read the queue sees both.  So a URL is shown without its user and
 * password, and of secrets and headers only that they have changed.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/args.h"
#include "api/endpoint_log.h"
#include "store/changes.h"
#include "store/text.h"

static const char *
masked(const char *url)
{
	const char *slashes = strstr(url, "//");
	const char *authority = slashes ? slashes + 2 : url;
	const char *at = memchr(authority, '@', strcspn(authority, "/?#"));

	return at ? psprintf("%.*s***%s", (int) (authority - url), url, at) : url;
}

RQ_SQL_FUNCTION(masked_url)
{
	PG_RETURN_TEXT_P(cstring_to_text(masked(rq_arg_string(fcinfo, 0))));
}

static bool
differ(const char *a, const char *b)
{
	return a != NULL && b != NULL ? strcmp(a, b) != 0 : a != b;
}

static bool
secrets_differ(const RqEndpoint *a, const RqEndpoint *b)
{
	bool different = a->nsecrets != b->nsecrets;

	for (int i = 0; !different && i < a->nsecrets; i++)
		different = differ(a->secrets[i].text, b->secrets[i].text);
	return different;
}

static void
add_member(JsonbParseState **state, const char *key, const char *value)
{
	rq_jsonb_push_string(state, WJB_KEY, key);
	rq_jsonb_push_string(state, WJB_VALUE, value);
}

/* An endpoint, and what has changed since "before" unless that is NULL. */
static Jsonb *
describe(const RqEndpoint *endpoint, const RqEndpoint *before,
		 const char *state_name)
{
	JsonbParseState *state = NULL;

	if (endpoint == NULL)
		return NULL;
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	add_member(&state, "url", masked(endpoint->url));
	if (state_name != NULL)
		add_member(&state, "state", state_name);
	if (before != NULL && differ(before->url, endpoint->url) &&
		!differ(masked(before->url), masked(endpoint->url)))
		add_member(&state, "password", "changed");
	if (before != NULL && secrets_differ(before, endpoint))
		add_member(&state, "secrets", "changed");
	if (before != NULL && differ(before->headers, endpoint->headers))
		add_member(&state, "headers", "changed");
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

/* "before" is NULL for an endpoint that is new, and "after" for one that is dropped. */
void
rq_endpoint_log(int32 queue_id, const text *tenant, const RqEndpoint *before,
				const RqEndpoint *after, bool was_enabled_again)
{
	rq_changes_add(&(RqChange){
		.event = before == NULL	 ? "endpoint_created"
				 : after == NULL ? "endpoint_dropped"
								 : "endpoint_altered",
		.object_id = queue_id,
		.tenant = tenant,
		.old_value =
			describe(before, NULL, was_enabled_again ? "disabled" : NULL),
		.new_value =
			describe(after, before, was_enabled_again ? "active" : NULL)});
}
