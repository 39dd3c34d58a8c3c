-- Patterns of errors, error_summary, and queues that are mostly failing.

CREATE FUNCTION patterns(VARIADIC messages text[]) RETURNS text
    RETURN (SELECT string_agg(DISTINCT error_pattern(m), ' | ') FROM unnest(messages) m);

SELECT is(patterns(VARIADIC messages), pattern, pattern) FROM (VALUES
    ('timed out after ? ms', ARRAY['timed out after 30 ms', 'timed out after 1,500.25 ms', E' timed  out\nafter -1 ms\n']),
    ('took ?', ARRAY['took 950ms', 'took 1.2s', 'took 00:00:01.5']),
    ('order ? not found', ARRAY['order 404 not found', 'order 503 not found', 'order deadbeef not found',
        'order 0x1F not found', 'order 01ARZ3NDEKTSV4RRFFQ69G5FAV not found', 'order V1StGXR8_Z5jdHi6B-myT not found',
        'order aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee not found', 'order 123E4567-E89B-12D3-A456-426614174000 not found']),
    ('HTTP 503 (req_?)', ARRAY['HTTP 503 (req_8f3kQz)', 'HTTP 503 (req_kfjdhs)', 'HTTP/1.1 503 (req_1)']),
    ('request_id=? lost', ARRAY['request_id=kfjd lost', 'request_id=17 lost']),
    ('user ? is unknown', ARRAY['user "ann" is unknown', 'user ''O''Brien'' is unknown', 'user "a \" b" is unknown',
        'user `x` is unknown', 'user “Zoë” is unknown', 'user «é» is unknown', 'user ann.b+c@example.com is unknown']),
    ('can''t reach ?, won''t retry', ARRAY['can''t reach 10.0.0.1:5432, won''t retry', 'can''t reach fe80::1, won''t retry']),
    ('no rows for [?]', ARRAY['no rows for [1]', 'no rows for [1, 2, 3]', 'no rows for ["a", "b"]']),
    ('locked until ?', ARRAY['locked until 2027-01-04T18:00:00.123Z', 'locked until 2027-11-30 01:02:03+00']),
    ('订单?失败', ARRAY['订单123失败', '订单9失败']),
    ('{"error": "no user ?", "name": ?}', ARRAY['{"error": "no user 7", "name": "ann"}', '{"error": "no user 81", "name": "bob"}']),
    ('bad input: ?', ARRAY['bad input: "' || repeat('x', 5000) || '"', 'bad input: "y"']),
    ('Key (name)=(?) already exists.', ARRAY['Key (name)=(ann) already exists.', 'Key (name)=(bob, 7) already exists.']),
    ('404 for https://a.example/? again', ARRAY['404 for https://a.example/users/ann?token=zq again', '404 for https://a.example?x=y again']),
    ('psycopg2.FileNotFoundError in NotADirectoryError, S3UploadError or TooManyRowsToReturn',
        ARRAY['psycopg2.FileNotFoundError in NotADirectoryError, S3UploadError or TooManyRowsToReturn']),
    ('', ARRAY['', ' '])) v (pattern, messages);

SELECT isnt(error_pattern(a), error_pattern(b), format('%s is not %s', a, b)) FROM (VALUES
    ('HTTP 404', 'HTTP 503'), ('HTTP/2 404 from 10.0.0.1', 'HTTP/2 503 from 10.0.0.1'),
    ('Request failed with status code 404', 'Request failed with status code 503'),
    ('upstream returned 429', 'upstream returned 500'), ('404 from the API', '503 from the API'),
    ('{"status":404}', '{"status":503}'), ('{"status": "404"}', '{"status": "503"}'),
    ('{"error":"card_declined"}', '{"error":"rate_limited"}'), ($${'code': 'expired'}$$, $${'code': 'revoked'}$$),
    ($$Client error '404 Not Found' for url 'x'$$, $$Client error '429 Too Many Requests' for url 'x'$$),
    ('ClientResponseError: 401, url=''x''', 'ClientResponseError: 503, url=''x'''),
    ('An error occurred (403) when calling', 'An error occurred (404) when calling'),
    ('exit code 1', 'exit code 137'), ('[Errno 104] failed', '[Errno 111] failed'),
    ('failed (SQLSTATE 23505)', 'failed (SQLSTATE 40P01)'), ('ORA-00942', 'ORA-01017'),
    ('violates unique constraint "users_pkey"', 'violates unique constraint "users_email_key"'),
    ('S3 is down', 'EC2 is down'), ('SSLCertVerificationError', 'ConnectionResetError'),
    ('HTTPSConnectionPool', 'JSONDecodeError'), ('order-1 failed', 'refund-1 failed')) v (a, b);

SELECT setseed(0.18);
CREATE FUNCTION random_id(alphabet text, length int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(substr(alphabet, 1 + floor(random() * length(alphabet))::int, 1), '')
      FROM generate_series(1, length)
$$;
SELECT is(count(DISTINCT error_pattern(format('HTTP 503 for %s%s, try %s', prefix, random_id(alphabet, length), n))),
          1::bigint, format('random ids of %s characters after "%s" make one pattern', length, prefix))
  FROM (VALUES ('', '0123456789abcdef', 6), ('', '0123456789abcdef', 32),
               ('req_', '0123456789abcdefghijklmnopqrstuvwxyz', 4),
               ('req_', '0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ', 14),
               ('', '0123456789ABCDEFGHJKMNPQRSTVWXYZ', 26)) v (prefix, alphabet, length),
       generate_series(1, 1000) n
 GROUP BY prefix, alphabet, length;
SELECT ok(bool_and(octet_length(p) <= 500 AND convert_from(convert_to(p, 'UTF8'), 'UTF8') = p
                   AND p = error_pattern(left(m, 1100))), 'any text has a short and valid pattern')
  FROM (SELECT random_id('a1 "''\{:,_-@é“”日', (random() * 1500)::int + 1) FROM generate_series(1, 300)) s (m),
       error_pattern(m) p;

-- error_summary
SELECT create_queue('q', backoff => fixed_backoff('0'), max_attempts => 3);
CREATE FUNCTION fail(queue text, jobs int, message text, code text DEFAULT NULL) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(nack(receipt, error => format(message, job_id), code => code)) FROM receive(queue, jobs)
$$;
\set summary 'SELECT sqlstate, pattern, failures, jobs, deaths FROM error_summary WHERE queue = ''q'' ORDER BY 2, 1'

SELECT enqueue_batch('q', numbers(1, 50));
SELECT fail('q', 50, 'HTTP 503 for req_%s');
SELECT gives(:'summary', 'RQ006 HTTP 503 for req_? 50 50 0', 'messages that differ in an id are one error');
SELECT fail('q', 50, 'HTTP 404 for req_%s');
SELECT fail('q', 20, 'HTTP 503 for req_%s');
SELECT fail('q', 30, 'HTTP 503 for req_%s', 'HT503');
\set expected 'RQ006 HTTP 404 for req_? 50 50 0 | HT503 HTTP 503 for req_? 30 30 30 | RQ006 HTTP 503 for req_? 70 50 20'
SELECT gives(:'summary', :'expected', 'other statuses and SQLSTATEs are others, and a job counts once in each');
SELECT count(*) FROM receive('q');
SELECT gives('SELECT count(*) FROM failure', '0', 'many failures are tallied');
SELECT gives(:'summary', :'expected', 'which changes no figure');
SELECT ok(bool_and(message LIKE 'HTTP % for req\_' || example_job_id), 'the message is that of the example')
  FROM error_summary;

BEGIN;
SELECT redrive('q'), fail('q', 50, 'never');
SELECT gives($$SELECT failures FROM error_summary WHERE message = 'never'$$, '50', 'a transaction sees its own failures');
ROLLBACK;
SELECT gives(:'summary', :'expected', 'and takes them back');

-- Adds jobs, and gives all that are due one attempt, as if at that time in the past.
CREATE PROCEDURE run_at(at timestamptz, name text, payloads jsonb[]) LANGUAGE plpgsql AS $$
DECLARE
    ids CONSTANT bigint[] := enqueue_batch(name, payloads);
BEGIN
    UPDATE retry_queue.job SET run_at = at, claim_at = at WHERE id = ANY (ids);
    COMMIT;
    PERFORM dispatch(name, as_of => at);
END
$$;

-- Any order of failures over three days, tallied or not, gives what the log gives.
CREATE FUNCTION fail_at_random(jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% % failed', (ARRAY['mail', 'card', 'disk'])[1 + floor(random() * 3)], random();
END
$$;
SELECT create_queue('mixed', 'fail_at_random', backoff => fixed_backoff('0'), max_attempts => 12);
SELECT format('CALL run_at(%L, ''mixed'', numbers(1, %s))',
              date_trunc('hour', now()) - hours * interval '1 hour', 1 + floor(random() * 4))
  FROM generate_series(70, 0, -2) hours WHERE hours NOT BETWEEN 23 AND 25 \gexec
SELECT gives($$SELECT count(*), bool_and(failures > jobs AND deaths > 0) FROM error_summary WHERE queue = 'mixed'$$,
             '3 true', 'jobs have failed repeatedly, and died');
SELECT bag_eq($$SELECT pattern, failures, jobs, deaths, first_at, last_at FROM error_summary WHERE queue = 'mixed'$$,
              $$SELECT error_pattern(message), count(*), count(DISTINCT job_id) AS jobs,
                       count(*) FILTER (WHERE event = 'dead') AS deaths, min(at), max(at)
                  FROM job_events WHERE queue = 'mixed' AND event IN ('failed', 'dead') AND at > now() - interval '24 hours'
                 GROUP BY 1$$, 'the summary agrees with the last 24 hours of the log');
SELECT gives($$SELECT count(*) FROM error_tally WHERE last_at < now() - interval '25 hours'$$, '0', 'older tallies are deleted');

CREATE TABLE before AS TABLE error_summary;
DELETE FROM failure;
DELETE FROM error_tally;
SELECT activate(), activate();
SELECT bag_eq('SELECT queue, pattern, failures, jobs, deaths, last_at FROM error_summary',
              'SELECT queue, pattern, failures, jobs, deaths, last_at FROM before',
              'failures that were only logged, as in a dump of 0.1.0, are counted once');

SELECT purge('q', 'dead');
SELECT gives($$SELECT count(*), bool_and(message = pattern) FROM error_summary WHERE queue = 'q'$$, '3 true',
             'the counts outlast the jobs, and their messages do not');

SELECT create_queue('wordy', max_attempts => 1), enqueue_batch('wordy', numbers(1, 400));
SELECT count(nack(receipt, error => 'no ' || translate(job_id::text, '0123456789', 'ghijklmnop'))) FROM receive('wordy', 380);
SELECT fail('wordy', 20, 'disk full');
SELECT gives($$SELECT count(*) < 250, sum(failures), sum(failures) FILTER (WHERE message = 'disk full'),
                      string_agg(message, '') FILTER (WHERE pattern IS NULL)
                 FROM error_summary WHERE queue = 'wordy'$$,
             'true 400 20 other errors', 'of too many errors, the rarest are counted together');
SELECT drop_queue(name, force => true) FROM queues;
SELECT gives('SELECT (SELECT count(*) FROM failure) + count(*) FROM error_tally', '0', 'a dropped queue leaves no counts');

-- Queues that are mostly failing
\set failing 'SELECT queue, round(failed_share::numeric, 1), pattern FROM failing_queues'
\set verdict 'SELECT ok, detail FROM health() WHERE check_name = ''failing_queues'''
SELECT create_queue('q', backoff => fixed_backoff('1 hour')), enqueue_batch('q', numbers(1, 200));
SELECT fail('q', 4, 'disk %s is full');
SELECT gives(:'failing', '', 'a few failures are not an outage');
SELECT fail('q', 90, E'HTTP 503\nfor req_%s');
SELECT fail('q', 6, 'disk %s is full');
SELECT gives(:'failing', 'q 1.0 HTTP 503 for req_?', 'many are, and the top error is the most frequent');
SELECT alike(words(h), '%false queue "q": 100\% of its latest attempts failed, most often with RQ006: HTTP 503 for req\_%', 'health names both')
  FROM health() h WHERE check_name = 'failing_queues';
SELECT matches(explain_queue('q'), 'mostly failing: 100% .* HTTP 503 for req_.*retry_now\(''q''\)', 'so does explain_queue');
SELECT gives($$SELECT cause, fix, args FROM diagnose_queue('q') LIMIT 1$$, 'failing retry_now {"queue": "q"}', 'and diagnose_queue');
SELECT gives('TABLE queue_troubles', 'q failing', 'and queue_troubles');

CREATE ROLE error_watcher IN ROLE pg_monitor;
SET ROLE error_watcher;
SELECT gives(:'failing', 'q 1.0 -', 'a monitor sees that it fails');
SELECT doesnt_match(explain_queue('q') || (SELECT string_agg(detail, '') FROM health()), 'HTTP|RQ006', 'but not why');
SELECT is_empty('TABLE error_summary', 'in any view');
SET ROLE bob;
SELECT gives(:'failing', '', 'a stranger sees nothing');
RESET ROLE;
SELECT grant_queue('q', 'bob', 'read');
SET ROLE bob;
SELECT gives(:'failing', 'q 1.0 HTTP 503 for req_?', 'a reader sees all');
RESET ROLE;

SELECT ack_batch(ARRAY(SELECT receipt FROM receive('q', 9)));
SELECT gives(:'failing', 'q 0.9 HTTP 503 for req_?', 'a few successes are no recovery');
SELECT ack_batch(ARRAY(SELECT receipt FROM receive('q', 1)));
SELECT gives(:'verdict', 'true no queue is mostly failing', 'ten in a row are');
SELECT fail('q', 50, 'down again');
SELECT gives('SELECT pattern FROM failing_queues', 'down again', 'until it fails again, with an error that is not the old one');
SELECT purge('q', 'retrying');
SELECT is_empty('TABLE failing_queues', 'a queue with no failed job left is not failing');

SELECT create_queue('poisoned', backoff => fixed_backoff('0')), enqueue('poisoned');
SELECT fail('poisoned', 1, 'bad payload') FROM generate_series(1, 12);
SELECT is_empty('TABLE failing_queues', 'nor is one that retries a single job');

SELECT create_queue('changing', 'work', max_attempts => 1);
SELECT format($$CALL run_at(%L, 'changing', array_fill(jsonb_build_object('fail', '22012', 'say', %L), '{%s}'))$$,
              now() - age, say, jobs)
  FROM (VALUES ('old', 100, interval '4 min'), ('new', 20, '0'), ('old', 1, '0')) v (say, jobs, age) \gexec
SELECT gives('SELECT pattern, last_failure_at = (SELECT max(at) FROM job_events) FROM failing_queues', 'new true',
             'an error that is dying out is not the top one');

-- The rows behind explain_job
SELECT pause_job(head), head, enqueue('q', ordering_key => 'k') AS next FROM enqueue('q', ordering_key => 'k') head \gset
SELECT gives(format($$SELECT cause, fix, args ->> 'job_id', job_id FROM diagnose_job(%s) LIMIT 1$$, :next),
             format('same_key cancel %1$s %1$s', :head), 'a finding names its fix, and the job that it is about');
SELECT gives(format($$SELECT cause, fix, message FROM diagnose_job(%s)$$, :head),
             format('job_paused resume_job Job %s of queue "q" is paused.', :head), 'its message has no SQL');
SELECT pause_queue('q', tenant => 't');
SELECT gives($$SELECT cause, fix, args, left(advice, 9) FROM diagnose_job(enqueue('q', tenant => 't'))$$,
             'tenant_paused resume_queue {"queue": "q", "tenant": "t"} Resume it', 'a held tenant');

SELECT create_queue('hooks', to_endpoints => true), create_queue('shared'), pause_queue('shared', tenant => 'unpaid');
SELECT enqueue('hooks', tenant => 'unpaid'), enqueue('shared', tenant => 'unpaid');
SELECT count(*) FROM unnest('{hooks,shared}'::text[]) queue, receive(queue);
\set behind 'SELECT m[1], m[2]::numeric > 0 FROM regexp_matches(metrics(), ''behind_seconds.queue="(hooks|shared)". ([0-9.]+)'', ''g'') m ORDER BY 1'
SELECT gives(:'behind', 'hooks false | shared false', 'a held tenant does not put its queue behind');
SELECT enqueue('shared', tenant => 'other');
SELECT gives(:'behind', 'hooks false | shared true', 'any other does');
