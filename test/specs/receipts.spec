# A receipt is good for one delivery.  A stale one changes nothing, and rolls
# back the consumer's own writes.

setup
{
    CREATE EXTENSION retry_queue;
    SELECT FROM create_queue('q', backoff => fixed_backoff('0')), enqueue('q');
    CREATE TABLE lease (attempt int, receipt text);
    CREATE TABLE effect (consumer text);
    CREATE FUNCTION take(lease interval, wait interval) RETURNS int LANGUAGE sql AS $$
        INSERT INTO lease SELECT attempt, receipt FROM receive('q', 1, lease, wait) RETURNING attempt $$;
    CREATE FUNCTION receipt(int) RETURNS text RETURN (SELECT receipt FROM lease WHERE attempt = $1);
}
teardown { DROP EXTENSION retry_queue; DROP FUNCTION take, receipt; DROP TABLE lease, effect; }

session a
step a_brief    { SELECT take('1ms', '0'); }
step a_take     { SELECT take('1 hour', '0'); }
step a_begin    { BEGIN; INSERT INTO effect VALUES ('a'); }
step a_ack      { SELECT FROM ack(receipt(1)); }
step a_nack     { SELECT FROM nack(receipt(1)); }
step a_release  { SELECT FROM release(receipt(1)); }
step a_extend   { SELECT FROM extend_lease(receipt(1)); }
step a_lenient  { SELECT ack_batch(ARRAY[receipt(1)], strict => false); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_wait     { SELECT take('1 hour', '30s') FROM pg_sleep(0.002); }
step b_take     { SELECT take('1 hour', '0'); }
step b_ack      { INSERT INTO effect VALUES ('b'); SELECT FROM ack(receipt(2)); }
step b_ack_same { INSERT INTO effect VALUES ('b'); SELECT FROM ack(receipt(1)); }
step outcome    { SELECT state, attempts, ARRAY(TABLE effect) AS effects FROM jobs; }

# The lease lapses, and the job is delivered again.
permutation a_brief b_wait a_nack a_release a_extend a_lenient a_begin a_ack a_commit outcome b_ack outcome

# Two holders of one receipt: only one ack counts.
permutation a_take a_begin a_ack b_ack_same a_commit outcome
permutation a_take a_begin a_ack b_ack_same a_rollback outcome

# An uncommitted delivery is not made twice, and not lost if it rolls back.
permutation a_begin a_take b_take a_rollback b_take outcome
