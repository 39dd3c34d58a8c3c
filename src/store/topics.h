/*
 * topics.h
 *		Topics and their subscriptions, cached.
 */
#ifndef RQ_TOPICS_H
#define RQ_TOPICS_H

#include "utils/jsonpath.h"

#include "store/acl.h"

typedef struct RqSubscription
{
	int32 queue_id;
	bool by_pattern;   /* it takes only topics whose owner may enqueue, */
	List *kept_topics; /* and those with these ids */
	char *resource;
	int prefix_length; /* of the resource pattern, up to its first star */
	JsonPath *filter;  /* or NULL */
} RqSubscription;

/* Good until the transaction ends. */
typedef struct RqTopic
{
	int32 id;
	char *name;
	RqAcl acl;
} RqTopic;

extern RqTopic *rq_topic_by_name(const char *name);
extern bool rq_topic_acl_by_id(int32 id, RqAcl *acl);
extern List *rq_topic_subscriptions_for(const RqTopic *topic,
										const char *resource);

#endif /* RQ_TOPICS_H */
