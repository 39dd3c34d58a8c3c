/*
 * buffer.c
 *		Growing byte strings, and making text out of a peer's bytes.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/asn1.h>

#include "buffer.h"

/* Grows the buffer by that many bytes, and returns where they start. */
static char *
extend(Buffer *buffer, size_t length)
{
	size_t start = buffer->length;

	buffer->length += length;
	if (buffer->data == NULL || buffer->length >= buffer->capacity)
	{
		buffer->capacity = MAX(buffer->length + 64, buffer->capacity * 2);
		buffer->data = rq_realloc(buffer->data, buffer->capacity);
	}
	buffer->data[buffer->length] = '\0';
	return buffer->data + start;
}

void
rq_buffer_add(Buffer *buffer, const void *bytes, size_t length)
{
	memcpy(extend(buffer, length), bytes, length);
}

void
rq_buffer_add_string(Buffer *buffer, const char *text)
{
	rq_buffer_add(buffer, text, strlen(text));
}

void
rq_buffer_printf(Buffer *buffer, const char *format, ...)
{
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	length = (size_t) vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);

	va_start(arguments, format);
	(void) vsnprintf(extend(buffer, length), length + 1, format, arguments);
	va_end(arguments);
}

/* The length of the UTF-8 character at c, or 0 if PostgreSQL would refuse it. */
static size_t
character_length(const unsigned char *c, const unsigned char *end)
{
	unsigned long code;
	int length;

	if (*c < 0x80)
		return *c != '\0';
	length = UTF8_getc(c, (int) MIN(end - c, 4), &code);
	if (length < 0 || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
		return 0;
	return (size_t) length;
}

static void
add_valid(Buffer *buffer, const void *bytes, size_t length, bool ascii_only,
		  const char *backslash)
{
	const unsigned char *c = bytes;
	const unsigned char *end = c + length;

	while (c < end)
	{
		const unsigned char *start = c;
		size_t step;

		while (c < end && (step = character_length(c, end)) > 0 &&
			   (step == 1 || !ascii_only))
			c += step;
		rq_buffer_add(buffer, start, (size_t) (c - start));
		if (c < end)
			rq_buffer_printf(buffer, "%sx%02x", backslash, *c++);
	}
}

/*
 * Adds any bytes as valid UTF-8, or as ASCII, which every database encoding
 * can hold.  A byte that does not fit is spelled \xNN.
 */
void
rq_buffer_add_text(Buffer *buffer, const void *bytes, size_t length,
				   bool ascii_only)
{
	add_valid(buffer, bytes, length, ascii_only, "\\");
}

/* Adds a JSON document, with its strings spelled as rq_buffer_add_text does. */
void
rq_buffer_add_document(Buffer *buffer, const void *bytes, size_t length)
{
	add_valid(buffer, bytes, length, false, "\\\\");
}

/* Adds any bytes as a JSON string, spelled as rq_buffer_add_text does. */
void
rq_buffer_add_json(Buffer *buffer, const void *bytes, size_t length)
{
	const unsigned char *c = bytes;
	const unsigned char *end = c + length;

	rq_buffer_add_string(buffer, "\"");
	while (c < end)
	{
		const unsigned char *start = c;
		size_t step = 0;

		while (c < end && (step = character_length(c, end)) > 0 && *c >= ' ' &&
			   *c != '"' && *c != '\\')
			c += step;
		rq_buffer_add(buffer, start, (size_t) (c - start));
		if (c < end)
			rq_buffer_printf(buffer, step > 0 ? "\\u%04x" : "\\\\x%02x", *c++);
	}
	rq_buffer_add_string(buffer, "\"");
}

/* Makes the buffer an empty string, and keeps its memory. */
void
rq_buffer_reset(Buffer *buffer)
{
	buffer->length = 0;
	extend(buffer, 0);
}

void
rq_buffer_free(Buffer *buffer)
{
	free(buffer->data);
	*buffer = (Buffer){0};
}
