/*
 * buffer.h
 *		Growing byte strings.
 */
#ifndef BUFFER_H
#define BUFFER_H

#include "frontend.h"

/* Starts out zeroed.  Once anything is added, data ends in a NUL. */
typedef struct Buffer
{
	char *data;
	size_t length;
	size_t capacity;
} Buffer;

extern void rq_buffer_add(Buffer *buffer, const void *bytes, size_t length);
extern void rq_buffer_add_string(Buffer *buffer, const char *text);
extern void rq_buffer_printf(Buffer *buffer, const char *format, ...)
	PRINTF_LIKE(2);
extern void rq_buffer_add_text(Buffer *buffer, const void *bytes,
							   size_t length, bool ascii_only);
extern void rq_buffer_add_json(Buffer *buffer, const void *bytes,
							   size_t length);
extern void rq_buffer_add_document(Buffer *buffer, const void *bytes,
								   size_t length);
extern void rq_buffer_reset(Buffer *buffer);
extern void rq_buffer_free(Buffer *buffer);

#endif /* BUFFER_H */
