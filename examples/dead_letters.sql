-- Two groups get the same event.  One keeps failing, waits 5, 10 and 15 seconds,
-- and ends in its dead letters; the other is unharmed.  dispatch's as_of moves
-- the queue's clock, so nothing here sleeps.
--
--   psql -f examples/dead_letters.sql

CREATE EXTENSION IF NOT EXISTS retry_queue;

CREATE TABLE signup (email text NOT NULL);

CREATE FUNCTION record_signup(email text) RETURNS void LANGUAGE sql AS $$
    INSERT INTO signup VALUES (email)
$$;

CREATE FUNCTION copy_to_crm(email text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE connection_failure USING MESSAGE = format('the CRM did not take %s', email);
END
$$;

SELECT retry_queue.create_topic('user.created');
SELECT retry_queue.create_queue('analytics', handler => 'record_signup'),
       retry_queue.subscribe('analytics', 'user.created');
SELECT retry_queue.create_queue('crm', handler => 'copy_to_crm', max_attempts => 4,
                                backoff => retry_queue.stepped_backoff('{5s,10s,15s}')),
       retry_queue.subscribe('crm', 'user.created');

BEGIN;

SELECT jobs FROM retry_queue.publish('user.created', '{"email": "a@example.com"}');
SELECT retry_queue.dispatch('analytics');

-- Tick through a minute, and show the seconds at which an attempt was made.
SELECT second
  FROM generate_series(0, 60) second
 WHERE retry_queue.dispatch('crm', as_of => now() + '1 hour' + second * interval '1s') > 0;

COMMIT;

SELECT queue, attempts, sqlstate, last_error FROM retry_queue.dead_letters WHERE queue = 'crm';
SELECT * FROM signup;
