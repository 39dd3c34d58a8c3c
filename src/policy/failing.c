/*
 * failing.c
 *		Whether most of a queue's latest attempts have failed.
 *
 * "Latest" is about the last minute, but within bounds.  Without the lower one, a
 * queue whose jobs all wait out a long backoff would look well between attempts.
 * Without the upper one, a million failures would outweigh a recovery for long.
 */
#include "c.h"

#include "policy/failing.h"

#define MOST_ATTEMPTS 100
#define FEWEST_FAILURES 5

static void
shrink_to(RqAttempts *attempts, double count)
{
	if (attempts->count <= count)
		return;
	attempts->failed *= count / attempts->count;
	attempts->count = count;
}

void
rq_attempts_fade(RqAttempts *attempts, double factor)
{
	shrink_to(attempts, Max(attempts->count * factor, RQ_FEWEST_ATTEMPTS));
}

/* Add the attempts of one transaction.  "failed" includes "died". */
void
rq_attempts_add(RqAttempts *attempts, int64 done, int64 failed, int64 died,
				int64 now)
{
	RqAttempts added = {(double) (done + failed), (double) failed};

	if (done + failed == 0)
		return;
	shrink_to(&added, MOST_ATTEMPTS);
	shrink_to(attempts, MOST_ATTEMPTS - added.count);
	attempts->count += added.count;
	attempts->failed += added.failed;

	attempts->done_in_a_row = failed > 0 ? 0 : attempts->done_in_a_row + done;
	if (failed > 0)
		attempts->failed_at = now;
	if (attempts->done_in_a_row >= RQ_FEWEST_ATTEMPTS)
		attempts->well_at = now;
	if (died > 0)
		attempts->died_at = now;
}

bool
rq_attempts_mostly_failed(const RqAttempts *attempts)
{
	return attempts->failed >= FEWEST_FAILURES &&
		   attempts->failed > attempts->count / 2 &&
		   attempts->done_in_a_row < RQ_FEWEST_ATTEMPTS;
}
