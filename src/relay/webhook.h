/*
 * webhook.h
 *		The settings of a route to a webhook.
 */
#ifndef WEBHOOK_H
#define WEBHOOK_H

#include "config.h"
#include "route.h"

extern void rq_webhook_parse_url(const Setting *setting, void *field);
extern void rq_webhook_parse_file(const Setting *setting, void *field);
extern void rq_webhook_parse_secrets(const Setting *setting, void *field);
extern void rq_webhook_parse_statuses(const Setting *setting, void *field);
extern void rq_webhook_parse_header(const Setting *setting, void *field);
extern void rq_webhook_parse_header_names(const Setting *setting, void *field);
extern void rq_webhook_parse_networks(const Setting *setting, void *field);

extern bool rq_webhook_decode_secrets(const char *list, Buffer *secrets);
extern void rq_webhook_append(struct curl_slist **list, const char *text);

#endif /* WEBHOOK_H */
