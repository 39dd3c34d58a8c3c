-- Ten million jobs in 1,000 queues, in the middle of an outage.  The role
-- "support" may read them all, so that each right is checked.
--
--   big            4,000,000 ready, of 1,000 tenants, and 2,000,000 done
--   failing        100,000 dead and 100,000 retrying, each error with a request's id
--   hooks          10,000 endpoints with 20 deliveries each
--   997 others     1,000 scheduled, 1,000 ready and 1,611 done each; a schedule and a subscription

CREATE EXTENSION retry_queue;
SET search_path = public, retry_queue;
SET synchronous_commit = off;

CREATE FUNCTION do_nothing(payloads jsonb[]) RETURNS void LANGUAGE sql AS $$ SELECT $$;

CREATE FUNCTION add_jobs(queue text, n int, tenants int DEFAULT NULL, delay interval DEFAULT NULL)
    RETURNS int LANGUAGE sql AS $$
SELECT cardinality(enqueue_batch(queue, array_agg(jsonb_build_object('order_id', i)),
                                 tenants => array_agg('tenant ' || i % tenants), delay => delay))
  FROM generate_series(1, n) i
$$;

CREATE TABLE others AS SELECT n, 'queue ' || n AS name FROM generate_series(1, 997) n;

SELECT create_queue('big', handler => 'do_nothing'), create_queue('hooks'),
       create_queue('failing', backoff => fixed_backoff('1 day'));
SELECT format('SELECT create_queue(%L, handler => ''do_nothing'')', name) FROM others \gexec

CREATE ROLE support LOGIN;
SELECT grant_queue(name, 'support', 'read') FROM queues;

SELECT create_topic('topic ' || n) FROM generate_series(0, 199) n;
SELECT subscribe(name, 'topic ' || n % 200), schedule(name, '@yearly', name) FROM others;
SELECT set_endpoint('hooks', 'tenant ' || n, format('https://customer%s.example/hooks', n))
  FROM generate_series(0, 9999) n;

SELECT $$SELECT add_jobs('big', 100000)$$, $$SELECT dispatch('big', max_jobs => 100000)$$
  FROM generate_series(1, 20) \gexec
SELECT $$SELECT add_jobs('big', 100000, 1000)$$ FROM generate_series(1, 40) \gexec

SELECT format('SELECT add_jobs(%L, 1611)', name), format('SELECT dispatch(%L, max_jobs => 1611)', name),
       format('SELECT add_jobs(%1$L, 1000), add_jobs(%1$L, 1000, delay => ''1 day'')', name)
  FROM others \gexec

SELECT add_jobs('hooks', 200000, 10000), add_jobs('failing', 200000);
SELECT $$SELECT ack(receipt, '{"status": 200, "duration_ms": 12}') FROM receive('hooks', 1000)$$,
       $$SELECT nack(receipt, format('HTTP %s for request req_%s', 500 + job_id % 4, md5(job_id::text)),
                     give_up => job_id % 2 = 0)
           FROM receive('failing', 1000)$$
  FROM generate_series(1, 200) \gexec

SELECT enqueue('hooks', key => 'last', after => ARRAY(
    SELECT id FROM jobs WHERE queue = 'failing' AND state = 'dead' LIMIT 50));
