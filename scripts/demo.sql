-- What scripts/demo shows.  Background workers run every job here.

\pset footer off
CREATE EXTENSION retry_queue;

CREATE TABLE orders (id bigint PRIMARY KEY, state text NOT NULL);

CREATE FUNCTION cancel_unpaid(order_id bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE orders SET state = 'cancelled' WHERE id = order_id AND state = 'unpaid'
$$;

CREATE FUNCTION send_receipt(order_id bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF (retry_queue.current_job()).attempt < 3 THEN
        RAISE 'the mail server is busy';
    END IF;
    RETURN format('sent for order %s', order_id);
END
$$;

CREATE FUNCTION price_per_item(total numeric, items int) RETURNS numeric
    RETURN round(total / items, 2);

-- Waits until the workers have brought a job to a state.
CREATE PROCEDURE await(job_id bigint, wanted text) LANGUAGE plpgsql AS $$
BEGIN
    FOR try IN 1..1200 LOOP
        IF (SELECT state FROM retry_queue.jobs WHERE id = job_id) = wanted THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
    RAISE '%', retry_queue.explain_job(job_id);
END
$$;

SELECT retry_queue.create_queue('order_timeout', handler => 'cancel_unpaid'),
       retry_queue.create_queue('receipts', handler => 'send_receipt',
                                backoff => retry_queue.exponential_backoff('300ms')),
       retry_queue.create_queue('pricing', handler => 'price_per_item', max_attempts => 2,
                                backoff => retry_queue.fixed_backoff('200ms')) \g /dev/null

\echo
\echo '1. Two orders get 2 seconds to be paid. Order 1 is paid, which cancels its job.'
\echo
\set ECHO queries
BEGIN;
INSERT INTO orders VALUES (1, 'unpaid'), (2, 'unpaid');
SELECT retry_queue.enqueue('order_timeout', '{"order_id": 1}', delay => '2s', key => 'order-1') \gset
SELECT retry_queue.enqueue('order_timeout', '{"order_id": 2}', delay => '2s', key => 'order-2') \gset
COMMIT;
UPDATE orders SET state = 'paid' WHERE id = 1;
SELECT outcome FROM retry_queue.cancel_by_key('order_timeout', 'order-1') \gset
\set ECHO none
CALL await(:enqueue, 'done');
\echo
\echo 'Two seconds later a worker has cancelled the other order.'
\echo
SELECT id AS "order", state FROM orders ORDER BY id;

\echo '2. The receipt meets a flaky mail server, and goes out on the third try.'
\echo
\set ECHO queries
SELECT retry_queue.enqueue('receipts', '{"order_id": 1}') \gset
\set ECHO none
CALL await(:enqueue, 'done');
\echo
SELECT attempt, to_char(at, 'HH24:MI:SS.MS') AS at, event AS outcome, message
  FROM retry_queue.job_events WHERE job_id = :enqueue
UNION ALL
SELECT attempts, to_char(finished_at, 'HH24:MI:SS.MS'), state, result #>> '{}'
  FROM retry_queue.jobs WHERE id = :enqueue
 ORDER BY attempt;

\echo '3. A handler with a bug uses up its attempts. The job is dead, but not lost.'
\echo
\set ECHO queries
SELECT retry_queue.enqueue('pricing', '{"total": 30, "items": 0}') \gset
\set ECHO none
CALL await(:enqueue, 'dead');
\echo
SELECT id, queue, attempts, last_error, payload FROM retry_queue.dead_letters;

\echo 'Fix the handler, and run the dead jobs again.'
\echo
\set ECHO queries
CREATE OR REPLACE FUNCTION price_per_item(total numeric, items int) RETURNS numeric
    RETURN round(total / greatest(items, 1), 2);
SELECT retry_queue.redrive('pricing') \gset
\set ECHO none
CALL await(:enqueue, 'done');
\echo
SELECT id, queue, state, attempts, result FROM retry_queue.jobs ORDER BY id;
