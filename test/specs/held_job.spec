# Steering a job that another transaction has claimed, and claiming one that
# another is steering.  The handler fails if the order is unpaid.  dispatch in an
# open transaction stands in for a worker.

setup
{
    CREATE EXTENSION retry_queue;
    CREATE TABLE orders AS SELECT false AS paid;
    CREATE FUNCTION ship(payload jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE orders SET paid = paid;
        ASSERT (SELECT paid FROM orders), 'unpaid';
        RETURN payload;
    END $$;
    SELECT FROM create_queue('q', 'ship', backoff => fixed_backoff('0'));
    SELECT FROM enqueue('q', '"old"', unique_key => 'k');
}
teardown { DROP EXTENSION retry_queue; DROP FUNCTION ship; DROP TABLE orders; }

session worker
step w_run      { BEGIN; SELECT dispatch('q'); }
step w_commit   { COMMIT; }
step w_rollback { ROLLBACK; }
step w_again    { SELECT dispatch('q'); }
step jobs       { SELECT id, payload, state, attempts FROM jobs ORDER BY id; }

session user
step begin      { BEGIN; }
step pay        { UPDATE orders SET paid = true; }
step cancel     { SELECT cancel(1); }
step cancel_key { SELECT * FROM cancel_by_key('q', 'k'); }
step pause      { SELECT FROM pause_job(1); }
step replace    { SELECT enqueue('q', '"new"', unique_key => 'k', if_exists => 'replace'); }
step keep       { SELECT enqueue('q', '"new"', unique_key => 'k'); }
step explain    { SELECT explain_job(1) LIKE '%Transaction % holds it%' AS names_the_holder; }
step commit     { COMMIT; }
step rollback   { ROLLBACK; }

# cancel does not wait.  The attempt under way may succeed, but no other starts.
permutation pay w_run explain cancel w_commit w_again jobs
permutation w_run cancel w_commit w_again jobs
permutation w_run cancel_key w_rollback w_again jobs
permutation w_run pause w_commit w_again jobs

# A cancel counts from its commit, however late, and not at all without one.
permutation w_run begin cancel w_commit commit w_again jobs
permutation w_run begin cancel w_commit rollback w_again jobs

# A claim skips a job that is being cancelled.
permutation begin cancel w_run w_commit commit w_again jobs
permutation pay begin cancel w_run w_commit rollback w_again jobs

# No deadlock when the canceller holds the row that the handler waits for.
permutation begin pay w_run cancel_key commit w_commit jobs

# replace promises a run after its commit, and not beside the running one.
permutation pay w_run replace w_commit w_again jobs
permutation w_run replace w_commit pay w_again jobs
permutation pay w_run replace w_rollback w_again w_again jobs
permutation begin pay w_run replace commit w_commit w_again jobs
permutation pay begin replace w_run w_commit commit w_again jobs

# A cancel of the old job does not reach what replaces it afterwards.
permutation w_run begin cancel w_rollback replace commit pay w_again w_again jobs

# keep returns the running job, without waiting.
permutation pay w_run keep w_commit w_again jobs
