/*
 * attempts.c
 *		Limiting how fast passwords can be guessed.
 *
 * Each client network and each role has a leaky bucket that holds a minute's
 * worth of attempts.  An attempt is charged before it is made, so that many at
 * once are counted, and refunded if it succeeds.  A role's allowance is larger
 * than a network's, so one client cannot lock a role out for the others.
 *
 * The buckets are a fixed table, indexed by a keyed hash.  Names that collide
 * share an allowance, so no flood of names makes the table forget a charge.
 * One mutex guards it all.
 */
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/hmac.h>

#include "attempts.h"
#include "secret.h"

#define WINDOW_MS MINUTES_MS(1)
#define NETWORK_COST_MS (WINDOW_MS / 10)
#define ROLE_COST_MS (WINDOW_MS / 30)
#define BUCKETS 65536

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A bucket is the time at which it will be empty. */
static int64_t network_buckets[BUCKETS];
static int64_t role_buckets[BUCKETS];

/* Needs the lock. */
static int64_t *
find_bucket(int64_t *buckets, const char *name)
{
	static Secret key;
	unsigned char hash[EVP_MAX_MD_SIZE];

	if (key.text[0] == '\0')
		rq_secret_make(&key);
	if (HMAC(EVP_sha256(), key.text, SECRET_LENGTH,
			 (const unsigned char *) name, strlen(name), hash, NULL) == NULL)
		rq_die("could not compute a hash");
	return &buckets[(hash[0] << 8 | hash[1]) % BUCKETS];
}

/* Returns false, and charges nothing, if either allowance is used up. */
bool
rq_attempt_charge(const char *network, const char *role)
{
	int64_t now = rq_now_ms();
	int64_t *of_network;
	int64_t *of_role;
	bool allowed;

	pthread_mutex_lock(&lock);
	of_network = find_bucket(network_buckets, network);
	of_role = find_bucket(role_buckets, role);
	allowed = *of_network + NETWORK_COST_MS <= now + WINDOW_MS &&
			  *of_role + ROLE_COST_MS <= now + WINDOW_MS;
	if (allowed)
	{
		*of_network = MAX(*of_network, now) + NETWORK_COST_MS;
		*of_role = MAX(*of_role, now) + ROLE_COST_MS;
	}
	pthread_mutex_unlock(&lock);
	return allowed;
}

void
rq_attempt_refund(const char *network, const char *role)
{
	pthread_mutex_lock(&lock);
	*find_bucket(network_buckets, network) -= NETWORK_COST_MS;
	*find_bucket(role_buckets, role) -= ROLE_COST_MS;
	pthread_mutex_unlock(&lock);
}
