/*
 * endpoint_args.c
 *		Reading an endpoint's URL, secrets and headers from a call.
 *
 * Customers supply these, and any of them may hold a credential.  So unlike those
 * of other arguments, the errors here never show the value.  What is accepted is
 * printable ASCII, which no encoding changes and which cannot end a line of a request.
 *
 * Which addresses may be reached is for the relay to say, when it connects.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/base64.h"
#include "lib/stringinfo.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/endpoint_args.h"

#define MAX_URL 2048
#define MAX_HEADERS 32
#define MAX_HEADER_BYTES 8192

/* The form and the lengths are those of the Standard Webhooks specification. */
#define SECRET_PREFIX "whsec_"
#define MIN_SECRET_BYTES 24
#define NEW_SECRET_BYTES 32
#define MAX_SECRET_BYTES 64

#define DIGITS "0123456789"
#define ALPHANUMERIC                                                          \
	DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

RQ_NORETURN static void refuse(const char *label, const char *detail,
							   const char *hint);

static void
refuse(const char *label, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s", label), errdetail("%s", detail),
			errhint("%s", hint));
}

/* A copy without the space around it. */
static char *
trimmed(const char *start, size_t length)
{
	while (length > 0 && scanner_isspace(start[length - 1]))
		length--;
	for (; length > 0 && scanner_isspace(*start); start++)
		length--;
	return pnstrdup(start, length);
}

/* Is every character printable ASCII, or else one of "also"? */
static bool
is_printable(const char *string, const char *also)
{
	for (const char *c = string; *c != '\0'; c++)
		if ((*c <= ' ' || *c > '~') && strchr(also, *c) == NULL)
			return false;
	return true;
}

/* Is this a name, an address or an IPv6 address in brackets, and perhaps a port? */
static bool
is_host_and_port(const char *host)
{
	bool is_ipv6 = host[0] == '[';
	size_t length = is_ipv6 ? strspn(host + 1, DIGITS "abcdefABCDEF:.")
							: strspn(host, ALPHANUMERIC "-._");
	const char *rest = host + is_ipv6 + length;
	long port;

	if (length == 0 || (is_ipv6 && *rest++ != ']'))
		return false;
	if (*rest != ':')
		return *rest == '\0';
	port = strtol(++rest, NULL, 10);
	return rest[strspn(rest, DIGITS)] == '\0' && port >= 1 &&
		   port <= PG_UINT16_MAX;
}

char *
rq_arg_url(FunctionCallInfo fcinfo, int n)
{
	const char *hint = "Use a URL such as https://example.com/webhooks.";
	char *url;
	char *authority;
	char *at;

	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), MAX_URL);
	url = rq_arg_string(fcinfo, n);
	url = trimmed(url, strlen(url));

	if (pg_strncasecmp(url, "https://", strlen("https://")) != 0 &&
		pg_strncasecmp(url, "http://", strlen("http://")) != 0)
		refuse("url", "It does not start with https:// or http://.", hint);
	if (!is_printable(url, ""))
		refuse(
			"url",
			"It has a space, a control character or a character that is not ASCII.",
			"Percent-encode the path and query, and write an international domain in its xn-- form.");

	authority = strchr(url, '/') + 2;
	authority = pnstrdup(authority, strcspn(authority, "/?#"));
	at = strchr(authority, '@');
	if (strchr(authority, '\\') != NULL ||
		!is_host_and_port(at ? at + 1 : authority))
		refuse("url", "Its host or port is missing or malformed.", hint);

	/* This is how the view "endpoints" masks them. */
	if (strncmp(authority, "***@", strlen("***@")) == 0)
		refuse("url", "Its user and password are masked.",
			   "Give them in full, or pass NULL to keep the stored URL.");
	return url;
}

static RqSecret
secret_of(const char *bytes, int length)
{
	char base64[2 * MAX_SECRET_BYTES];
	int written =
		pg_b64_encode((const void *) bytes, length, base64, sizeof(base64));

	Assert(written > 0);
	return (RqSecret){psprintf(SECRET_PREFIX "%.*s", written, base64),
					  RQ_NEVER};
}

RqSecret
rq_secret_new(void)
{
	char bytes[NEW_SECRET_BYTES];

	if (!pg_strong_random(bytes, sizeof(bytes)))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR),
				errmsg("could not generate a random secret"));
	return secret_of(bytes, sizeof(bytes));
}

RQ_NORETURN static void refuse_secrets(const char *detail);

static void
refuse_secrets(const char *detail)
{
	refuse(
		"secrets", detail,
		psprintf(
			"Use up to %d secrets, each " SECRET_PREFIX
			" and %d to %d bytes in base64, or leave the argument out to have one made.",
			RQ_MAX_SECRETS, MIN_SECRET_BYTES, MAX_SECRET_BYTES));
}

/* The prefix and the padding may be missing. */
static RqSecret
read_secret(const char *word, int number)
{
	char bytes[MAX_SECRET_BYTES];
	int length;

	if (strncmp(word, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
		word += strlen(SECRET_PREFIX);
	word = psprintf("%s%.*s", word, (int) (4 - strlen(word) % 4) % 4, "===");
	length =
		pg_b64_decode(word, (int) strlen(word), (void *) bytes, sizeof(bytes));

	/* The server's decoder goes on after padding, where others stop. */
	if (length < MIN_SECRET_BYTES || strlen(word) - strcspn(word, "=") > 2)
		refuse_secrets(psprintf(
			"Secret %d is not base64, or is too short or too long.", number));
	return secret_of(bytes, length);
}

/*
 * The argument is text or an array of it.  If only one of these were allowed, the
 * server would refuse the other, and log the statement with its secrets.
 */
int
rq_arg_secrets(FunctionCallInfo fcinfo, int n, RqSecret *secrets)
{
	const char *separators = " \t\r\n,{}\"";
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, n);
	Oid element = get_base_element_type(type);
	char category;
	bool flag;
	Oid output;
	char *rest;
	int count = 0;

	get_type_category_preferred(OidIsValid(element) ? element : type,
								&category, &flag);
	if (category != TYPCATEGORY_STRING || get_typlen(type) != -1)
		refuse_secrets("It is neither text nor an array of text.");
	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), RQ_MAX_KEY);
	getTypeOutputInfo(type, &output, &flag);
	rest = OidOutputFunctionCall(output, PG_GETARG_DATUM(n));

	while (*(rest += strspn(rest, separators)) != '\0')
	{
		size_t length = strcspn(rest, separators);

		if (count == RQ_MAX_SECRETS)
			refuse_secrets("There are too many.");
		secrets[count] = read_secret(pnstrdup(rest, length), count + 1);
		count++;
		rest += length;
	}
	if (count == 0)
		refuse_secrets("It is empty.");
	return count;
}

/* Does the relay set this header, or would it steer or frame the request? */
static bool
is_reserved(const char *name)
{
	static const char *const reserved[] = {"connection",
										   "content-length",
										   "expect",
										   "host",
										   "te",
										   "trailer",
										   "transfer-encoding",
										   "upgrade",
										   "webhook-id",
										   "webhook-signature",
										   "webhook-timestamp"};

	for (size_t i = 0; i < lengthof(reserved); i++)
		if (pg_strcasecmp(name, reserved[i]) == 0)
			return true;
	return pg_strncasecmp(name, "proxy-", strlen("proxy-")) == 0;
}

static void
check_header_name(const char *name, const List *others)
{
	ListCell *cell;

	if (name[0] == '\0' ||
		name[strspn(name, ALPHANUMERIC "!#$%&'*+-.^_`|~")] != '\0')
		refuse("headers", "One of its keys is not the name of an HTTP header.",
			   "Use letters, digits and hyphens, with no colon.");
	if (is_reserved(name))
		refuse("headers", psprintf("The header %s is the relay's own.", name),
			   "Leave it out.");
	foreach (cell, others)
		if (pg_strcasecmp(name, lfirst(cell)) == 0)
			refuse("headers", psprintf("It has the header %s twice.", name),
				   "Give it once; letter case does not tell headers apart.");
}

static char *
read_header_value(const char *name, const JsonbValue *given)
{
	char *value = given->type == jbvString
					  ? trimmed(given->val.string.val, given->val.string.len)
					  : NULL;

	if (value == NULL || value[0] == '\0' || !is_printable(value, " "))
		refuse(
			"headers", psprintf("The value of %s cannot be sent.", name),
			"Use a string of printable ASCII that is not empty, on one line.");
	return value;
}

/* As lines of "Name: value", or NULL for an empty object. */
char *
rq_arg_header_lines(FunctionCallInfo fcinfo, int n)
{
	List *names = NIL;
	StringInfoData lines;
	JsonbIterator *iterator;
	JsonbValue item;
	Jsonb *object;

	rq_arg_check_size(fcinfo, n, PG_GETARG_DATUM(n), MAX_HEADER_BYTES);
	object = PG_GETARG_JSONB_P(n);
	if (!JB_ROOT_IS_OBJECT(object))
		refuse("headers", "It is not a JSON object.",
			   "Use an object such as {\"Authorization\": \"Bearer ...\"}.");
	if (JB_ROOT_COUNT(object) > MAX_HEADERS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("an endpoint can have at most %d headers", MAX_HEADERS),
				errhint("Keep other data in the payload."));

	initStringInfo(&lines);
	iterator = JsonbIteratorInit(&object->root);
	JsonbIteratorNext(&iterator, &item, true);
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		char *name = trimmed(item.val.string.val, item.val.string.len);

		check_header_name(name, names);
		names = lappend(names, name);
		JsonbIteratorNext(&iterator, &item, true);
		appendStringInfo(&lines, "%s: %s\n", name,
						 read_header_value(name, &item));
	}
	return names != NIL ? lines.data : NULL;
}
