-- Endpoints: setting them, what they hold back, and what deliveries tell of them.

CREATE FUNCTION secret(bytes int, fill text DEFAULT 'k') RETURNS text
    RETURN 'whsec_' || translate(encode(repeat(fill, bytes)::bytea, 'base64'), E'\n', '');
CREATE FUNCTION secrets_of(tenant text) RETURNS text[]
    RETURN string_to_array((relay_endpoint('q', tenant)).secrets, ' ');
CREATE FUNCTION state_at(text) RETURNS text LANGUAGE sql
    AS $$ SELECT state FROM endpoints WHERE queue = 'q' AND tenant = $1 $$;

-- Leases what can be, and answers as the relay would.  Returns the tenants.
CREATE FUNCTION deliver(status int DEFAULT 200, queue text DEFAULT 'q') RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    r record;
    tenants text[];
BEGIN
    FOR r IN SELECT * FROM receive(queue, 1000) j LEFT JOIN relay_endpoint(queue, j.tenant) ON true LOOP
        tenants := tenants || coalesce(r.tenant, '-');
        IF status = 200 THEN
            PERFORM settle(ARRAY[r.receipt]);
        ELSE
            PERFORM nack(r.receipt, code => 'HT' || status),
                    relay_note_failure(queue, r.tenant, r.version, 'HT' || status);
        END IF;
    END LOOP;
    RETURN coalesce((SELECT string_agg(t, ' ' ORDER BY t COLLATE "C") FROM unnest(tenants) t), '');
END
$$;

-- Setting
SELECT create_queue('q', backoff => fixed_backoff('0'));
SELECT set_endpoint('q', 'a', 'https://a.example/hook') AS first \gset
SELECT matches(:'first'::text, '^whsec_[A-Za-z0-9+/]{43}=$', 'a new secret is 32 bytes, in the standard form');
SELECT isnt(set_endpoint('q', 'b', E' HTTPS://me:pw@b.example:8443/x?y=@1\r\n'), :'first', 'each is another');
SELECT is(set_endpoint('q', 'a', 'https://a.example/2', headers => '{" X-Key ": " one ", "Authorization": "Bearer t"}'),
          NULL, 'a stored one is never returned');
SELECT is(set_endpoint('q', 'a', NULL), NULL, 'NULL keeps what is stored');
SELECT gives($$SELECT url, secrets, headers FROM relay_endpoint('q', 'a')$$,
             'https://a.example/2 ' || :'first' || E' X-Key: one\nAuthorization: Bearer t\n', 'the relay gets it all');
SELECT gives($$SELECT tenant, url, state, header_names::text FROM endpoints ORDER BY tenant$$,
             'a https://a.example/2 active {X-Key,Authorization} | b HTTPS://***@b.example:8443/x?y=@1 active {}',
             'the view has no secret, header value or password');
SELECT set_endpoint('q', 'a', NULL, headers => '{}');
SELECT is((relay_endpoint('q', 'a')).headers, NULL, 'an empty object takes the headers away');

SELECT is(set_endpoint('q', 'c', 'http://[::1]:80', ARRAY[secret(24), secret(64)]), NULL, 'given secrets');
SELECT is(secrets_of('c'), ARRAY[secret(24), secret(64)], 'as an array');
SELECT set_endpoint('q', 'c', NULL, rtrim(substr(secret(32), 7), '=') || E',\n' || secret(25) || E'\r\n');
SELECT is(secrets_of('c'), ARRAY[secret(32), secret(25)], 'or as text, with or without prefix and padding');

SELECT refuses(format($$set_endpoint('q', 'x', %L)$$, url), '22023', 'url')
  FROM unnest(ARRAY['', 'a.example', 'ftp://a.example', 'https://', 'https:///x', 'https://a b', E'https://a/\nx',
                    'https://a:0', 'https://a:65536', 'https://a:', 'https://a:1x', 'https://[::1', 'https://[]',
                    'https://a@b@c', E'https://a\\@b', 'https://a/' || chr(233), 'https://***@b.example']) url;
SELECT refuses($$set_endpoint('q', 'x', rpad('https://a/', 2049, 'x'))$$, '54000', 'url');
SELECT refuses(format($$set_endpoint('q', 'x', 'https://a', %s)$$, secrets), '22023', 'secrets')
  FROM unnest(ARRAY['secret(23)', 'secret(65)', $$''$$, $$'{}'::text[]$$, 'ARRAY[secret(32), NULL]', '5', $$'"a"'::jsonb$$,
                    $$array_fill(secret(24), '{5}')$$, $$secret(32) || '!'$$, $$secret(25) || 'a2tr'$$]) secrets;
SELECT refuses(format($$set_endpoint('q', 'x', 'https://a', headers => %L)$$, headers), '22023', 'headers')
  FROM unnest(ARRAY['[]', '"a"', '{"": "a"}', '{"a:": "b"}', '{"a b": "c"}', '{"a": ""}', '{"a": 1}', '{"a": null}',
                    '{"a": {"b": "c"}}', '{"a": "b\r\nc: d"}', '{"a": "b", "A": "c"}', '{"HOST": "b"}',
                    '{"Webhook-Signature": "b"}', '{"Proxy-Authorization": "b"}', '{"Content-Length": "1"}']) headers;
SELECT refuses($$set_endpoint('q', 'x', 'https://a', headers => jsonb_build_object('a', repeat('x', 8192)))$$, '54000', 'headers');
SELECT refuses($$set_endpoint('q', 'x', 'https://a',
                              headers => (SELECT jsonb_object_agg('h' || n, 'v') FROM generate_series(1, 33) n))$$, '54000', '32');
SELECT refuses($$set_endpoint('q', 'x', NULL)$$, '42704', 'no endpoint');
SELECT refuses($$set_endpoint('q', NULL, 'https://a')$$, '22004', 'tenant');
SELECT refuses($$rotate_secret('q', 'x')$$, '42704', 'no endpoint');
SELECT refuses($$rotate_secret('q', 'a', '-1s')$$, '22023', 'keep_old');
SELECT gives($$SELECT drop_endpoint('q', 'c'), drop_endpoint('q', 'c') AS again, (SELECT count(*) FROM endpoints)$$,
             'true false 3', 'dropping');
SELECT gives($$SELECT (SELECT count(*) FROM endpoint) AS a, (SELECT count(*) FROM endpoint_state) AS b$$, '2 2',
             'neither that nor a refusal leaves a row');

-- Rotating
SELECT rotate_secret('q', 'a') AS second \gset
SELECT is(secrets_of('a'), ARRAY[:'second', :'first'], 'both secrets sign');
SELECT ok(old_secrets_until - now() BETWEEN '23 hours' AND '24 hours', 'for a day') FROM endpoints WHERE tenant = 'a';
SELECT rotate_secret('q', 'a', '1 year'), rotate_secret('q', 'a', '1 year');
SELECT ok(secrets_until[4] < later('25 hours'), 'no rotation prolongs an older secret') FROM endpoint WHERE tenant = 'a';
SELECT refuses($$rotate_secret('q', 'a')$$, '54000', '4 secrets');
SELECT rotate_secret('q', 'a', '0') AS only \gset
SELECT is(secrets_of('a'), ARRAY[:'only'], 'keep_old of 0 ends them all');
SELECT rotate_secret('q', 'a', '20ms') AS last \gset
SELECT eventually(format($$secrets_of('a') = ARRAY[%L]$$, :'last'), 'an old secret expires');

-- The queue's options
SELECT gives($$SELECT to_endpoints, tenant_concurrency, breaker_failures FROM queues$$, 'true 8 8', 'defaults');
SELECT create_queue('q', backoff => fixed_backoff('0'), breaker_failures => 1000, or_replace => true);
SELECT gives($$SELECT to_endpoints, tenant_concurrency, breaker_failures FROM queues$$, 'true 8 1000',
             'a deployment that does not name to_endpoints leaves it');
SELECT refuses($$alter_queue('q', handler => 'work')$$, '22023', 'handler');
SELECT create_queue('handled', 'work');
SELECT refuses($$set_endpoint('handled', 'a', 'https://a')$$, '55000', 'has a handler');
SELECT is(string_agg(d, '') ~ 'to_endpoints => ''true''' AND string_agg(d, '') !~ 'whsec|example', true,
          'definitions() has the option and no endpoint') FROM definitions() d;

-- Holding
SELECT enqueue('q', tenant => 'a'), enqueue('q', tenant => 'new') AS new, enqueue('q') AS plain \gset
SELECT gives($$SELECT tenant, held_by FROM held_tenants ORDER BY 1$$, 'new no_endpoint | - no_endpoint', 'held_tenants');
SELECT is(deliver(), 'a', 'only a tenant with an endpoint is served');
SELECT is(deliver(), '', 'the others stay held');
SELECT is(sum(attempts), 0::bigint, 'uncharged') FROM jobs WHERE id IN (:new, :plain);
SELECT matches(explain_job(:new), 'has no endpoint.*set_endpoint', 'explain_job');
BEGIN;
SELECT explain_job(enqueue('q', tenant => 'new', delay => '1 hour')) AS why \gset
ROLLBACK;
SELECT matches(:'why'::text, 'is due at.*has no endpoint', 'also before the job is due');
SELECT matches(explain_job(:plain), 'has no tenant', 'explain_job of a job with no tenant');
SELECT matches(explain_queue('q'), 'nowhere to go', 'explain_queue');
SELECT gives($$SELECT tenant, held_by, max_concurrency FROM tenant_stats$$, 'new no_endpoint 8', 'tenant_stats');
SELECT gives($$SELECT held_tenants FROM tenant_holds('q')$$, '2', 'the queue does not count as stalled');
BEGIN;
SELECT set_endpoint('q', 'new', 'https://new.example') IS NULL;
SELECT deliver() AS early \gset
ROLLBACK;
SELECT is(:'early'::text, 'new', 'a transaction sees its own endpoint');
SELECT is(deliver(), '', 'and a rollback takes it away');
SELECT set_endpoint('q', 'new', 'https://new.example') IS NULL;
SELECT is(deliver(), 'new', 'an endpoint ends the hold');
SELECT drop_endpoint('q', 'new'), enqueue('q', tenant => 'new');
SELECT is(deliver(), '', 'dropping it begins one');
SELECT alter_queue('q', to_endpoints => false);
SELECT is(deliver(), '- new', 'turning the option off lets every job go');

SELECT create_queue('other'), enqueue('other');
SELECT refuses($$relay_use_endpoints('other')$$, '55000', 'another use');
SELECT deliver(200, 'other');
SELECT refuses($$relay_use_endpoints('other')$$, '55000', 'another use');
SELECT create_queue('early'), enqueue('early', tenant => 'a'), relay_use_endpoints('early');
SELECT is(deliver(200, 'early'), '', 'the relay has a queue hold its jobs before it has any endpoint');
SELECT set_endpoint('early', 'a', 'https://a') IS NULL, enqueue_batch('early', numbers(1, 50), tenants => array_fill('a'::text, '{50}')) IS NULL;
SELECT is(count(*), 8::bigint, 'one endpoint gets only so many requests at once') FROM receive('early', 100);
SELECT drop_queue('early', force => true);
SELECT gives($$SELECT (SELECT count(*) FROM endpoint) AS a, (SELECT count(*) FROM endpoint_state) AS b$$, '2 2',
             'drop_queue takes its endpoints along');

-- Outcomes
SELECT relay_use_endpoints('q'), enqueue('q', tenant => 'b') AS id \gset
SELECT deliver(503);
SELECT gives($$SELECT state, last_failure_code, failing_since = last_failure_at, last_success_at FROM endpoints WHERE tenant = 'b'$$,
             'failing HT503 true -', 'a failure');
SELECT deliver();
SELECT gives($$SELECT state, last_success_at > last_failure_at, failing_since FROM endpoints WHERE tenant = 'b'$$,
             'active true -', 'a success');
UPDATE endpoint_state SET last_success_at = now() - interval '1 min' WHERE tenant = 'b';
BEGIN;
SELECT enqueue('q', tenant => 'b') FROM generate_series(1, 200);
SELECT pg_stat_get_xact_tuples_inserted('endpoint_state'::regclass) AS before \gset
SELECT is(sum(ack_batch(ARRAY(SELECT receipt FROM receive('q', 100 + n)))), 200::bigint,
          'a transaction can lease again what its own acks have made room for') FROM generate_series(1, 25) n;
SELECT ok(pg_stat_get_xact_tuples_inserted('endpoint_state'::regclass) - :before
          BETWEEN 1 AND 1 + extract(epoch FROM clock_timestamp() - now()) / 10,
          'successes are written once in ten seconds');
COMMIT;
SELECT ok(last_success_at > now() - interval '1 min', 'and renew an old time') FROM endpoints WHERE tenant = 'b';

SELECT enqueue('q', tenant => 'b') AS id \gset
SELECT deliver(410);
SELECT gives($$SELECT state, disabled_reason FROM endpoints WHERE tenant = 'b'$$, 'disabled it answered 410 Gone', '410');
SELECT gives($$SELECT tenant, sqlstate FROM job_events WHERE event = 'endpoint_disabled'$$, 'b HT410', 'an event');
SELECT is(deliver(), '', 'its jobs are held');
SELECT matches(explain_job(:id), 'endpoint was disabled .* 410', 'explain_job');
SELECT gives($$SELECT held_by FROM tenant_stats WHERE tenant = 'b'$$, 'endpoint_disabled', 'tenant_stats');
SELECT rotate_secret('q', 'b') IS NULL, resume_queue('q', tenant => 'b');
SELECT is(deliver(), '', 'neither a rotation nor resume_queue enables it');
SELECT version FROM relay_endpoint('q', 'b') \gset
SELECT set_endpoint('q', 'b', NULL);
SELECT relay_note_failure('q', 'b', :version, 'HT410');
SELECT is(state_at('b'), 'active', 'set_endpoint does, and a late 410 to the old version does not count');
SELECT is(deliver(500), 'b', 'the job that got the 410 is sent again');

UPDATE endpoint_state SET failing_since = now() - interval '119 hours' WHERE tenant = 'b';
SELECT deliver(500);
SELECT is(state_at('b'), 'failing', 'under five days of failures');
UPDATE endpoint_state SET failing_since = now() - interval '120 hours' WHERE tenant = 'b';
SELECT deliver(500);
SELECT gives($$SELECT state, disabled_reason FROM endpoints WHERE tenant = 'b'$$,
             'disabled every delivery failed for 5 days', 'five days');
SELECT set_endpoint('q', 'b', NULL), deliver(500);
SELECT is(state_at('b'), 'failing', 'set_endpoint starts them afresh');
UPDATE endpoint_state SET failing_since = now() - interval '6 days' WHERE tenant = 'b';
SELECT deliver(), enqueue('q', tenant => 'b'), deliver(500);
SELECT is(state_at('b'), 'failing', 'and so does one success');

SELECT alter_queue('q', breaker_failures => 2, breaker_wait => fixed_backoff('1 hour')), enqueue('q', tenant => 'b');
SELECT deliver(500);
SELECT gives($$SELECT held_by FROM held_tenants$$, 'breaker', 'an open breaker');
SELECT set_endpoint('q', 'b', 'https://mended.example');
SELECT is(deliver(), 'b b', 'is closed by set_endpoint');

-- Retry-After
SELECT enqueue('q', tenant => 'a') FROM generate_series(1, 2);
SELECT receipt FROM receive('q') \gset
SELECT pause_queue('q', later('1 hour'), 'unpaid', tenant => 'a');
SELECT nack(:'receipt', retry_in => '2 hours', pause_tenant => true);
SELECT set_endpoint('q', 'a', 'https://a.example/3');
SELECT gives($$SELECT pause_reason FROM tenants$$, 'unpaid', 'set_endpoint ends the pause for Retry-After, and not an operator''s');
SELECT resume_queue('q', tenant => 'a');
SELECT nack(receipt, retry_in => '2 hours', pause_tenant => true), enqueue('q', tenant => 'a') FROM receive('q');
SELECT is(deliver(), '', 'Retry-After holds the tenant');
SELECT set_endpoint('q', 'a', 'https://a.example/4');
SELECT is(deliver(), 'a', 'until it has a new URL');

-- Changes
SELECT set_endpoint('q', 'log', 'https://me:pw@one') IS NULL, set_endpoint('q', 'log', 'https://me:pw@one');
SELECT set_endpoint('q', 'log', 'https://me:other@one', headers => '{"a": "b"}'), rotate_secret('q', 'log') IS NULL;
SELECT relay_note_failure('q', 'log', version, 'HT410') FROM relay_endpoint('q', 'log');
SELECT set_endpoint('q', 'log', 'https://two'), drop_endpoint('q', 'log');
SELECT gives($$SELECT event, old_value::text, new_value::text FROM changes WHERE tenant = 'log' ORDER BY at$$,
             'endpoint_created - {"url": "https://***@one"} | '
             'endpoint_altered {} {"headers": "changed", "password": "changed"} | '
             'endpoint_altered {} {"secrets": "changed"} | '
             'endpoint_altered {"url": "https://***@one", "state": "disabled"} {"url": "https://two", "state": "active"} | '
             'endpoint_dropped {"url": "https://two"} -', 'each change is logged, without its credentials');

-- Rights
SELECT grant_queue('q', 'alice', 'manage'), grant_queue('q', 'bob', 'consume');
SET ROLE alice;
SELECT accepts(call) FROM unnest(ARRAY[$$set_endpoint('q', 'z', 'https://z')$$, $$rotate_secret('q', 'z')$$,
                                       $$drop_endpoint('q', 'z')$$]) call;
SELECT refuses(call, '42501') FROM unnest(ARRAY[$$relay_endpoint('q', 'a')$$, $$relay_use_endpoints('q')$$,
                                                $$relay_note_failure('q', 'a', 1, 'HT410')$$]) call;
SELECT is(count(*), 2::bigint, 'manage sees endpoints') FROM endpoints;
SELECT throws_ok('TABLE endpoint', '42501');
SET ROLE bob;
SELECT is(secrets_of('a'), ARRAY[:'last'], 'consume gets the secrets');
SELECT refuses(call, '42501') FROM unnest(ARRAY[$$set_endpoint('q', 'a', 'https://z')$$, $$rotate_secret('q', 'a')$$,
                                                $$drop_endpoint('q', 'a')$$]) call;
SELECT is_empty('SELECT tenant FROM endpoints UNION ALL SELECT tenant FROM held_tenants', 'and sees no view');
CREATE FUNCTION plan_for(tenant text) RETURNS jsonb LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE format('EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF, BUFFERS OFF, FORMAT JSON) '
                   'SELECT * FROM endpoints WHERE tenant = %L', tenant) INTO plan;
    RETURN replace(plan, quote_literal(tenant), '');
END
$$;
SELECT is(plan_for('a'), plan_for('nobody'), 'nor can it tell from a plan which tenants have an endpoint');
RESET ROLE;
ANALYZE endpoint;
SELECT is_empty($$SELECT FROM pg_stats WHERE tablename = 'endpoint' AND attname IN ('url', 'secrets', 'headers')$$,
                'statistics keep none of it');

-- Tenants from another database
SELECT create_queue('target', tenant_backlog => 2), create_topic('news'), create_queue('reader'), subscribe('reader', 'news');
CREATE FUNCTION forward(kind text, target text, tenants bytea[]) RETURNS TABLE (place bigint, code text)
    LANGUAGE sql AS $$
    SELECT place, code
      FROM relay_forward(kind, target, '1 day', ARRAY(SELECT generate_series(1, cardinality(tenants))::text),
                         array_fill('1'::bytea, ARRAY[cardinality(tenants)]), NULL, NULL, NULL, tenants)
     ORDER BY place
$$;
SELECT gives($$SELECT * FROM forward('queue', 'target', ARRAY['a', 'a', 'a', 'b', NULL, '\xff']::bytea[])$$, '3 53400 | 6 22021',
             'a full tenant, or a bad name, holds up no other');
SELECT gives($$SELECT tenant FROM jobs WHERE queue = 'target' ORDER BY id$$, 'a | a | b | -', 'jobs keep their tenants');
SELECT deliver(200, 'target');
SELECT gives($$SELECT * FROM forward('queue', 'target', '{a, a, a}')$$, '', 'what was left comes later');
SELECT gives($$SELECT tenant FROM jobs WHERE queue = 'target' AND state = 'ready'$$, 'a', 'and nothing twice');
SELECT forward('topic', 'news', '{a}');
SELECT gives($$SELECT tenant FROM jobs WHERE queue = 'reader'$$, 'a', 'a topic gets them too');
