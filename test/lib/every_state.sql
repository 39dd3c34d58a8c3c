-- Every kind of thing the extension stores, for the tests that carry a database
-- elsewhere.  It needs fixtures.sql and the roles alice and bob.  The jobs of
-- the queue "due" wait for open_gate().

SELECT create_queue('pulled', backoff => stepped_backoff('{1h,2h}', jitter => 0.5),
                    retry_on => '{40,P0001}', max_backlog => 1000, unique_for => '1 day'),
       create_queue('morgue'),
       create_queue('due', 'work', owner => 'alice', timeout => '1h'),
       create_queue('halted', 'work'), pause_queue('halted', reason => 'for repairs'),
       alter_queue('pulled', on_dead => 'morgue'),
       grant_queue('pulled', 'bob', 'enqueue'),
       create_topic('news'), grant_topic('news', 'bob', 'publish'),
       subscribe('halted', 'news', 'world/*', '$.n > 0');

SELECT publish('news', '{"n": 1}', 'world/é', headers => '{"trace": "t"}');

SELECT fill('pulled', 50), enqueue('pulled', unique_key => 'done'),
       enqueue('pulled', jsonb_build_object('filler', string_agg(md5(n::text), '')))
  FROM generate_series(1, 1000) n;
SELECT ack(receipt, '{"ok": true}') FROM receive('pulled', 100);

SELECT enqueue('pulled', key => 'dead');
SELECT nack(receipt, 'no "luck"', give_up => true) FROM receive('pulled');
SELECT enqueue('pulled', key => 'retrying', backoff => linear_backoff('1 day'));
SELECT nack(receipt, 'later') FROM receive('pulled');
SELECT enqueue('pulled', ordering_key => 'k', key => key) FROM unnest('{leased,blocked}'::text[]) key;
SELECT enqueue('pulled', key => 'expired', expires_at => clock_timestamp() + '1ms'), pg_sleep(0.002);
CREATE TABLE lease AS SELECT receipt FROM receive('pulled', 100, '1h');

SELECT cancel(enqueue('pulled')), pause_job(enqueue('pulled')),
       enqueue('pulled', delay => '1 day', unique_key => 'scheduled'),
       enqueue('pulled', jsonb_build_object('filler', string_agg(md5(n::text), '')))
  FROM generate_series(1, 1000) n;

SELECT fill('due', 20, '{"gated": true}');

-- All of it as text.  Whether a due job is in a worker just now is left out.
CREATE FUNCTION contents() RETURNS SETOF text LANGUAGE sql AS $$
SELECT line::text
  FROM (SELECT to_jsonb(j) - CASE queue WHEN 'due' THEN '{state,started_at,attempted_by}'::text[] ELSE '{}' END
          FROM jobs j
        UNION ALL SELECT to_jsonb(e) FROM job_events e
        UNION ALL SELECT to_jsonb(q) - 'active' FROM queues q
        UNION ALL SELECT to_jsonb(t) FROM topics t
        UNION ALL SELECT to_jsonb(s) FROM subscriptions s
        UNION ALL SELECT to_jsonb(g) FROM grants g) t (line)
 ORDER BY 1
$$;
