/*
 * latches.c
 *		Waking another process, but not in the middle of our commit.
 *
 * The server calls us back when a commit's rows are visible, but before it has
 * told other processes about the catalog entries that changed.  A process woken
 * then often takes our core, and would run a migration's jobs with the functions
 * from before the migration.  So the wake-ups wait for the end of the commit.
 */
#include "postgres.h"

#include "utils/resowner.h"

#include "shared/latches.h"

static bool committing;
static Latch *delayed[64];
static int ndelayed;

/* A latch in shared memory outlives its process, so any is safe to keep. */
void
rq_latch_set(Latch *latch)
{
	if (latch == NULL)
		return;
	if (committing && ndelayed < lengthof(delayed))
		delayed[ndelayed++] = latch;
	else
		SetLatch(latch);
}

/* Hold wake-ups back from now until this commit has released its locks. */
void
rq_latches_hold_back(void)
{
	committing = true;
}

static void
release_callback(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
				 void *arg)
{
	if (phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;

	committing = false;
	for (int i = 0; i < ndelayed; i++)
		SetLatch(delayed[i]);
	ndelayed = 0;
}

void
rq_latches_install(void)
{
	RegisterResourceReleaseCallback(release_callback, NULL);
}
