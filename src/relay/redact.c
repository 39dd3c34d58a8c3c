/*
 * redact.c
 *		Keeping a request's credentials out of the error that is stored.
 *
 * An error page often quotes what it was sent, as in "invalid token abc", and
 * more roles may read a job's error than an endpoint's headers.  The quote may
 * be partial, escaped or cut off.  So a credential is taken word by word, and
 * any piece of a word is blanked out that has PIECE_BYTES, or is the word's
 * start where the text was cut off.  A shorter word is blanked out only where it
 * stands alone, or the error would be garbled by values such as "1".
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include <openssl/evp.h>

#include "redact.h"

#define PIECE_BYTES 8
#define MIN_WORD_BYTES 3
#define BLANK '*'

typedef struct Redaction
{
	const char *text;
	size_t length;
	bool is_cut;
	char *copy; /* in which the pieces are blanked out */
} Redaction;

static bool
stands_alone(const Redaction *redaction, size_t start, size_t end)
{
	const unsigned char *text = (const unsigned char *) redaction->text;

	return (start == 0 || !isalnum(text[start - 1])) &&
		   (end == redaction->length || !isalnum(text[end]));
}

static void
blank_word(const Redaction *redaction, const char *word, size_t length)
{
	size_t piece = MIN(length, PIECE_BYTES);
	bool in_word[256] = {0};
	size_t run = 0;

	/* Searching is worth it only after a run of the word's own characters. */
	for (size_t i = 0; i < length; i++)
		in_word[(unsigned char) word[i]] = true;
	for (size_t end = 1; end <= redaction->length; end++)
	{
		run = in_word[(unsigned char) redaction->text[end - 1]] ? run + 1 : 0;
		if (run >= piece &&
			(piece == PIECE_BYTES ||
			 stands_alone(redaction, end - piece, end)) &&
			memmem(word, length, redaction->text + end - piece, piece) != NULL)
			memset(redaction->copy + end - piece, BLANK, piece);
	}

	for (size_t n = MIN(run, piece); redaction->is_cut && n > 0; n--)
		if (memcmp(redaction->text + redaction->length - n, word, n) == 0)
			memset(redaction->copy + redaction->length - n, BLANK, n);
}

/* Blanks out the words up to the end of the line. */
static void
blank_words(const Redaction *redaction, const char *words)
{
	size_t length;

	while (words += strspn(words, " "), (length = strcspn(words, " \n")) > 0)
	{
		if (length >= MIN_WORD_BYTES)
			blank_word(redaction, words, length);
		words += length;
	}
}

/* Takes a "name: value" line.  Errors rightly speak of media types. */
static void
blank_header(const Redaction *redaction, const char *line)
{
	static const char *const harmless[] = {"Content-Type:", "Accept:"};

	for (size_t i = 0; i < lengthof(harmless); i++)
		if (strncasecmp(line, harmless[i], strlen(harmless[i])) == 0)
			return;
	line += strcspn(line, ":");
	blank_words(redaction, line + (*line == ':'));
}

/* A URL's user and password are sent in base64, in an Authorization header. */
static void
blank_login(const Redaction *redaction, const char *address)
{
	CURLU *url = curl_url();
	char *user = NULL;
	char *password = NULL;

	if (curl_url_set(url, CURLUPART_URL, address, 0) == CURLUE_OK &&
		curl_url_get(url, CURLUPART_USER, &user, CURLU_URLDECODE) == CURLUE_OK)
	{
		Buffer login = {0};
		char *base64;

		curl_url_get(url, CURLUPART_PASSWORD, &password, CURLU_URLDECODE);
		rq_buffer_printf(&login, "%s:%s", user, password ? password : "");
		base64 = rq_alloc(login.length * 2 + 4);
		EVP_EncodeBlock((unsigned char *) base64, (unsigned char *) login.data,
						(int) login.length);
		blank_words(redaction, base64);
		blank_words(redaction, password && *password ? password : user);
		free(base64);
		rq_buffer_free(&login);
	}
	curl_free(user);
	curl_free(password);
	curl_url_cleanup(url);
}

/*
 * Adds the start of a response's body to a buffer, without the credentials of
 * the route and the endpoint.  is_cut says that the body goes on.
 */
void
rq_redact(Buffer *result, const char *text, size_t length, bool is_cut,
		  const Route *route, const Endpoint *endpoint)
{
	Redaction redaction = {.text = text, .length = length, .is_cut = is_cut};

	rq_buffer_add(result, text, length);
	redaction.copy = result->data + result->length - length;

	for (const struct curl_slist *h = route->headers; h != NULL; h = h->next)
		blank_header(&redaction, h->data);
	for (const char *line = endpoint->headers; line != NULL;
		 line = strchr(line, '\n'))
	{
		line += *line == '\n';
		blank_header(&redaction, line);
	}
	if (endpoint->secrets != NULL)
		blank_words(&redaction, endpoint->secrets);
	blank_login(&redaction,
				endpoint->url != NULL ? endpoint->url : route->url);
}
