# Two producers of one unique key wait for each other, as on a unique index.
# Whether the first commits or rolls back, one job is left, and the second gets
# an id that exists.

setup
{
    CREATE EXTENSION retry_queue;
    SELECT FROM create_queue('q');
    CREATE TABLE lent (receipt text);
}
teardown { DROP EXTENSION retry_queue; DROP TABLE lent; }

session a
setup           { BEGIN; }
step a_enqueue  { SELECT enqueue('q', '"a"', unique_key => 'k'); }
step a_other    { SELECT enqueue('q', '"a"', unique_key => 'other'); }
step a_cancel   { SELECT cancel(1); }
step a_purge    { SELECT purge('q', 'ready'); }
step a_ack      { SELECT ack(receipt) FROM lent; }
step a_save     { SAVEPOINT s; }
step a_undo     { ROLLBACK TO s; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_keep     { SELECT enqueue('q', '"b"', unique_key => 'k'); }
step b_error    { SELECT enqueue('q', '"b"', unique_key => 'k', if_exists => 'error'); }
step b_replace  { SELECT enqueue('q', '"b"', unique_key => 'k', if_exists => 'replace'); }
step b_lease    { INSERT INTO lent SELECT receipt FROM receive('q'); }
step b_die      { SELECT nack(receipt, give_up => true) FROM receive('q'); }
step b_redrive  { SELECT redrive('q'); }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM jobs; }
step b_commit   { COMMIT; }
step jobs       { SELECT id, payload, state FROM jobs ORDER BY id; }

permutation a_enqueue b_keep a_commit jobs
permutation a_enqueue b_keep a_rollback jobs
permutation a_enqueue b_error a_commit jobs
permutation a_enqueue b_error a_rollback jobs
permutation a_enqueue b_replace a_commit jobs
permutation a_enqueue b_replace a_rollback jobs

# A savepoint's rollback ends the wait too.
permutation a_save a_enqueue b_keep a_undo a_commit jobs

# Other keys do not wait.
permutation a_other b_keep a_commit jobs

# An old snapshot does not hide the holder.
permutation b_snapshot a_enqueue a_commit b_keep b_commit jobs

# A producer waits to see whether the holder is really removed, so that exactly
# one job is left to run.  It does not wait for a job that is being done.
permutation b_keep a_cancel b_keep a_commit jobs
permutation b_keep a_cancel b_keep a_rollback jobs
permutation b_keep a_cancel b_error a_commit jobs
permutation b_keep a_purge b_keep a_commit jobs
permutation b_keep b_lease a_cancel b_keep a_commit jobs
permutation b_keep b_lease a_ack b_keep a_commit jobs

# A redrive is a producer too.
permutation b_keep b_die a_enqueue b_redrive a_commit jobs
permutation b_keep b_die a_enqueue b_redrive a_rollback jobs
