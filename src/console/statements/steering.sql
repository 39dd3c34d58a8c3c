--
-- Steering one job.
--

-- write: cancel
SELECT to_json(retry_queue.cancel(($1->>'id')::bigint, reason => $1->>'reason'));

-- write: abort_job
SELECT to_json(retry_queue.abort_job(($1->>'id')::bigint, reason => $1->>'reason'));

-- write: pause_job
SELECT to_json(true) FROM retry_queue.pause_job(($1->>'id')::bigint);

-- write: resume_job
SELECT to_json(true) FROM retry_queue.resume_job(($1->>'id')::bigint);

-- write: run_job_now
SELECT to_json(true) FROM retry_queue.reschedule(($1->>'id')::bigint, run_at => now());

-- write: reschedule
SELECT to_json(true)
  FROM retry_queue.reschedule(($1->>'id')::bigint, run_at => ($1->>'run_at')::timestamptz,
                              priority => ($1->>'priority')::int, reason => $1->>'reason');

-- write: redrive_job
SELECT to_json(true)
  FROM retry_queue.redrive_job(($1->>'id')::bigint, payload => ($1->>'payload')::jsonb,
                               reason => $1->>'reason');

-- write: replay_job
SELECT to_json(retry_queue.replay_job(($1->>'id')::bigint, payload => ($1->>'payload')::jsonb,
                                      reason => $1->>'reason')::text);

-- write: signal
SELECT to_json(retry_queue.signal($1->>'queue', $1->>'key', $1->>'name', ($1->>'payload')::jsonb));

--
-- Steering many.  "ids" is an array literal of the jobs that were counted and
-- confirmed.  Each call passes over those that it no longer applies to, and
-- returns the number of the others.
--

-- write: cancel_jobs
SELECT to_json(retry_queue.cancel_jobs(($1->>'ids')::bigint[], reason => $1->>'reason'));

-- write: pause_jobs
SELECT to_json(retry_queue.pause_jobs(($1->>'ids')::bigint[], reason => $1->>'reason'));

-- write: resume_jobs
SELECT to_json(retry_queue.resume_jobs(($1->>'ids')::bigint[], reason => $1->>'reason'));

-- write: retry_jobs
SELECT to_json(retry_queue.retry_jobs(($1->>'ids')::bigint[], spread => ($1->>'spread')::interval,
                                      reason => $1->>'reason'));

-- write: redrive_jobs
SELECT to_json(retry_queue.redrive_jobs(($1->>'ids')::bigint[], spread => ($1->>'spread')::interval,
                                        reason => $1->>'reason'));

-- write: replay_jobs
SELECT to_json(retry_queue.replay_jobs(($1->>'ids')::bigint[], reason => $1->>'reason'));

-- write: purge_jobs
SELECT to_json(retry_queue.purge_jobs(($1->>'ids')::bigint[], $1->>'state', reason => $1->>'reason'));
