/*
 * webhook_config.c
 *		The settings of a route to a webhook.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "webhook.h"

#define SECRET_PREFIX "whsec_"
#define MIN_SECRET_BYTES 24
#define MAX_SECRET_BYTES 64

void
rq_webhook_append(struct curl_slist **list, const char *text)
{
	*list = curl_slist_append(*list, text);
	if (*list == NULL)
		rq_die("out of memory");
}

void
rq_webhook_parse_url(const Setting *setting, void *field)
{
	CURLU *url = curl_url();
	CURLUcode error = curl_url_set(url, CURLUPART_URL, setting->value, 0);

	curl_url_cleanup(url);
	if (strncasecmp(setting->value, "http://", strlen("http://")) != 0 &&
		strncasecmp(setting->value, "https://", strlen("https://")) != 0)
		rq_config_refuse(setting, "%s must start with https:// or http://",
						 setting->name);
	if (error != CURLUE_OK)
		rq_config_refuse(setting, "%s is not a URL: %s", setting->name,
						 curl_url_strerror(error));
	*(const char **) field = setting->value;
}

void
rq_webhook_parse_file(const Setting *setting, void *field)
{
	if (access(setting->value, R_OK) != 0)
		rq_config_refuse(setting, "%s cannot be read: %s", setting->name,
						 strerror(errno));
	*(const char **) field = setting->value;
}

static bool
decode_secret(const char *text, Buffer *secret)
{
	unsigned char bytes[MAX_SECRET_BYTES + 2];
	size_t length;
	int count;

	if (strncmp(text, SECRET_PREFIX, strlen(SECRET_PREFIX)) == 0)
		text += strlen(SECRET_PREFIX);
	length = strlen(text);
	if (length > sizeof(bytes) / 3 * 4)
		return false;

	/* OpenSSL counts the padding as bytes. */
	count = EVP_DecodeBlock(bytes, (const unsigned char *) text, (int) length);
	count -= (int) (length - strcspn(text, "="));
	if (count < MIN_SECRET_BYTES || count > MAX_SECRET_BYTES)
		return false;
	rq_buffer_add(secret, bytes, (size_t) count);
	return true;
}

/* Fills MAX_SECRETS buffers from a list, leaving the spare ones empty. */
bool
rq_webhook_decode_secrets(const char *list, Buffer *secrets)
{
	char *copy = rq_strdup(list);
	char *rest = copy;
	const char *word;
	int count = 0;
	bool good;

	for (int i = 0; i < MAX_SECRETS; i++)
		secrets[i].length = 0;
	while ((word = rq_config_next_word(&rest)) != NULL &&
		   count < MAX_SECRETS && decode_secret(word, &secrets[count]))
		count++;
	good = word == NULL && count > 0;
	free(copy);
	return good;
}

void
rq_webhook_parse_secrets(const Setting *setting, void *field)
{
	if (!rq_webhook_decode_secrets(setting->value, field))
		rq_config_refuse(setting,
						 "%s must be up to %d secrets, each " SECRET_PREFIX
						 " and %d to %d bytes in base64; \"openssl rand "
						 "-base64 32\" makes such bytes",
						 setting->name, MAX_SECRETS, MIN_SECRET_BYTES,
						 MAX_SECRET_BYTES);
}

/* Reads a list of networks, or "none". */
void
rq_webhook_parse_networks(const Setting *setting, void *field)
{
	Networks *networks = field;
	char *copy = rq_strdup(setting->value);
	char *rest = strcasecmp(copy, "none") != 0 ? copy : NULL;
	const char *word;

	while ((word = rq_config_next_word(&rest)) != NULL)
	{
		const char *fault;

		networks->items = rq_realloc(networks->items,
									 (networks->count + 1) * sizeof(Network));
		fault = rq_network_parse(word, &networks->items[networks->count++]);
		if (fault != NULL)
			rq_config_refuse(setting, "%s: \"%.60s\" %s", setting->name, word,
							 fault);
	}
	free(copy);
}

/* Reads a list such as "429, 5xx" or "4xx, 5xx except 410, 422", or "none". */
void
rq_webhook_parse_statuses(const Setting *setting, void *field)
{
	bool *statuses = memset(field, 0, HTTP_STATUSES * sizeof(bool));
	char *copy = rq_strdup(setting->value);
	char *rest = strcasecmp(copy, "none") != 0 ? copy : NULL;
	const char *word;
	bool any = false;
	bool include = true;

	while ((word = rq_config_next_word(&rest)) != NULL)
	{
		bool class = strcasecmp(word + 1, "xx") == 0;
		long first = strtol(word, NULL, 10) * (class ? 100 : 1);

		if (any && include && rest != NULL && strcasecmp(word, "except") == 0)
		{
			include = false;
			continue;
		}
		if (strlen(word) != 3 || first < 200 || first >= HTTP_STATUSES ||
			!isdigit((unsigned char) word[class ? 0 : 2]))
			rq_config_refuse(setting,
							 "%s must be none, or HTTP statuses from 200 to "
							 "599 such as: 404, 5xx except 501",
							 setting->name);
		memset(&statuses[first], include, (class ? 100 : 1) * sizeof(bool));
		any = true;
	}
	free(copy);
}

/*
 * Refuses a name that no header can have, and the headers that the relay sets
 * itself.  The file may set Host, but a job may not: it would steer the request.
 */
static void
check_header_name(const Setting *setting, const char *name, bool from_job)
{
	static const char *const reserved[] = {
		"content-length",	 "transfer-encoding",
		"connection",		 "expect",
		"upgrade",			 "webhook-id",
		"webhook-timestamp", "webhook-signature"};
	const char *c = name;
	bool refused = from_job && strcasecmp(name, "host") == 0;

	while (isalnum((unsigned char) *c) ||
		   (*c != '\0' && strchr("!#$%&'*+-.^_`|~", *c) != NULL))
		c++;
	if (c == name || *c != '\0')
		rq_config_refuse(setting, "%s: that is not the name of an HTTP header",
						 setting->name);
	for (size_t i = 0; i < lengthof(reserved); i++)
		refused |= strcasecmp(name, reserved[i]) == 0;
	if (refused)
		rq_config_refuse(setting, "the relay sets the header %s itself", name);
}

void
rq_webhook_parse_header(const Setting *setting, void *field)
{
	const char *name = strchr(setting->name, '.') + 1;
	Buffer line = {0};

	check_header_name(setting, name, false);
	if (strpbrk(setting->value, "\r\n") != NULL)
		rq_config_refuse(setting, "the value of %s holds a line break",
						 setting->name);
	rq_buffer_printf(&line, "%s: %s", name, setting->value);
	rq_webhook_append(field, line.data);
	rq_buffer_free(&line);
}

/* Reads a list of names, or "none". */
void
rq_webhook_parse_header_names(const Setting *setting, void *field)
{
	struct curl_slist **names = field;
	char *copy = rq_strdup(setting->value);
	char *rest = strcasecmp(copy, "none") != 0 ? copy : NULL;
	const char *word;

	curl_slist_free_all(*names);
	*names = NULL;
	while ((word = rq_config_next_word(&rest)) != NULL)
	{
		check_header_name(setting, word, true);
		rq_webhook_append(names, word);
	}
	free(copy);
}
