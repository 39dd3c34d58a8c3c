-- Topics, subscriptions, publish and envelope.

SELECT create_topic(name) FROM unnest('{order.paid,order.sent,user.new,a_b}'::text[]) name;
SELECT create_queue('q');

SELECT is(jobs, 0, 'a message that nobody wants makes no job') FROM publish('order.paid');

CREATE FUNCTION jobs_for(pattern text, resource_pattern text, filter jsonpath,
                         topic text, resource text, payload jsonb) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    PERFORM subscribe('q', pattern, resource_pattern, filter);
    n := (publish(topic, payload, resource)).jobs;
    ASSERT unsubscribe('q', pattern, resource_pattern);
    RETURN n;
END
$$;
SELECT is(jobs_for(pattern, NULL, NULL, topic, NULL, NULL), n, format('topic %L against %s', pattern, topic))
  FROM (VALUES ('order.paid', 'order.paid', 1), ('order.paid', 'order.sent', 0), (NULL, 'user.new', 1),
               ('*', 'user.new', 1), ('order.*', 'order.sent', 1), ('order.*', 'user.new', 0),
               ('*.paid', 'order.paid', 1), ('*.pai', 'order.paid', 0), ('o*r*d', 'order.paid', 1),
               ('order.paid*', 'order.paid', 1), ('**r.**', 'user.new', 1), ('ORDER.*', 'order.paid', 0),
               ('a.*', 'a_b', 0), ('_*', 'a_b', 0), ('%*', 'a_b', 0)) v (pattern, topic, n);
SELECT is(jobs_for('*', pattern, NULL, 'a_b', resource, NULL), n, format('resource %L against %L', pattern, resource))
  FROM (VALUES ('eu/1', 'eu/1', 1), ('eu/1', 'eu/12', 0), ('eu/*', 'eu/1/é', 1), ('eu/*', 'us/1', 0),
               ('eu/*', NULL, 0), ('*', NULL, 1), (NULL, 'any', 1),
               (repeat('*a', 40) || 'b', repeat('a', 120), 0)) v (pattern, resource, n);
SELECT is(jobs_for('*', '*', filter::jsonpath, 'a_b', NULL, payload::jsonb), n, format('filter %s on %s', filter, payload))
  FROM (VALUES ('$.total > 100', '{"total": 101}', 1), ('$.total > 100', '{"total": 100}', 0),
               ('$.total > 100', '{}', 0), ('$.total > 100', '{"total": "many"}', 0),
               ('$ ? (@.total > 100)', '{"total": 101}', 1), ('$ ? (@.total > 100)', '{"total": 1}', 0),
               ('strict $.missing == 1', '{}', 0), ('1 / $.n > 0', '{"n": 0}', 0),
               ('$.ok ? (@ == false)', '{"ok": false}', 1), ('$.at ? (@ == null)', '{"at": null}', 1),
               ('$.ok', '{"ok": false}', 1), ('$.ok', '{}', 0), ('$[*]', '[null]', 1), ('$[*]', '[]', 0),
               ('strict $.ok', '{}', 0), ('($.n > 1).type()', '{"n": 0}', 1),
               ('$.ok == true', '{"ok": false}', 0), ('$.ok == false', '{"ok": false}', 1),
               ('exists($.a)', '{}', 0), ('!exists($.a)', '{"a": 1}', 0), ('$.a == 1 && $.b == 1', '{"a": 1}', 0),
               ('$.a == 2 || $.b == 1', '{"a": 1}', 0), ('($.a == 1) is unknown', '{"a": 1}', 0),
               ('$ starts with "a"', '"b"', 0), ('$ like_regex "a"', '"b"', 0), ('$ != 1', '1', 0),
               ('$ < 1', '1', 0), ('$ <= 1', '2', 0), ('$ >= 1', '0', 0),
               ('false', '{}', 0), ('true', '{}', 1),
               ('$.n == $unbound', '{"n": 1}', 0)) v (filter, payload, n);
SELECT purge('q', 'ready');

-- Groups
SELECT create_queue('billing', 'work', max_attempts => 1), create_queue('mail', 'work');
SELECT subscribe('billing', 'order.paid'), subscribe('billing', 'order.*'), subscribe('billing'),
       subscribe('mail', 'order.paid'), subscribe('mail', 'order.paid');
SELECT is(count(*)::int, 4, 'subscribing is idempotent') FROM subscriptions;
SELECT gives($$SELECT * FROM publish('order.paid', '{"fail": "22012"}', 'eu/1', 'm1', priority => 3,
                                     key => 'k', ordering_key => 'o', headers => '{"trace": "t"}')$$,
             'm1 2', 'each matching queue gets one job, however many of its subscriptions match');
SELECT gives($$SELECT queue, message_id, topic, resource, priority, key, ordering_key, headers, max_attempts
                 FROM jobs ORDER BY queue$$,
             'billing m1 order.paid eu/1 3 k o {"trace": "t"} 1 | mail m1 order.paid eu/1 3 k o {"trace": "t"} 20',
             'with the options');
SELECT dispatch();
SELECT is(states_in('billing') || ' ' || states_in('mail'), 'dead retrying', 'each group retries in its own way');

SELECT is(envelope(id) #- '{header,timestamp}',
          '{"header": {"id": "m1", "to": "order.paid", "body": "event", "trace": "t"},
            "data": {"resource": "eu/1", "content": {"fail": "22012"}}}', 'the envelope')
  FROM jobs WHERE queue = 'mail';
SELECT ok(envelope(id) -> 'header' ? 'timestamp', 'has a timestamp') FROM jobs WHERE queue = 'mail';
SELECT purge('billing', 'dead'), purge('mail', 'retrying');
SELECT publish('user.new', '1', message_id => 'real', headers => '{"id": "forged", "to": "x"}'), drain('billing');
SELECT is(words((e #>> '{header,id}', e #>> '{header,to}')), 'real user.new',
          'headers do not replace its own fields, and a done job has one too')
  FROM jobs, envelope(id) e WHERE queue = 'billing';

SELECT subscribe('mail', 'order.paid', filter => '$ == 2');
SELECT gives($$SELECT filter FROM subscriptions WHERE queue = 'mail'$$, '($ == 2)',
             'subscribing again changes the filter');
SELECT gives($$SELECT * FROM publish_batch('order.paid', numbers(1, 3), message_ids => '{a,b,c}',
                                           keys => '{x,y,z}')$$,
             'a 1 | b 2 | c 1', 'publish_batch returns a row for each message');
SELECT is(words((drain('billing'), drain('mail'))), '1 2 3 2', 'filtered one by one');
SELECT is(count(DISTINCT message_id)::int, 100, 'message ids are made up if not given')
  FROM publish_batch('user.new', numbers(1, 100));
SELECT is_empty($$SELECT * FROM publish_batch('user.new', '{}')$$, 'an empty batch');
SELECT drain('billing');

BEGIN;
SELECT publish('order.paid', '2');
ROLLBACK;
SELECT publish('order.paid', '2', unique_key => 'u') FROM generate_series(1, 2);
SELECT is(drain(NULL), '2 2', 'rollbacks and unique keys hold in each group');

SELECT subscribe('q', 'later.*'), create_topic('later.on'), publish('later.on', '5', 'r', 'm5');
SELECT gives($$SELECT payload, message_id, topic, resource FROM receive('q')$$, '5 m5 later.on r',
             'a pattern matches topics made later, and consumers see the message''s fields');

-- A pattern takes only the topics of owners who may enqueue.
SELECT create_queue('ledger'), subscribe('ledger', 'account.*');
SET ROLE alice;
SELECT create_topic('account.mine'), grant_topic('account.mine', 'public', 'subscribe');
SELECT is(jobs, 0, 'a pattern does not match a stranger''s topic') FROM publish('account.mine');
RESET ROLE;
SELECT is(jobs, 0, 'whoever publishes') FROM publish('account.mine');
SELECT grant_queue('ledger', 'alice', 'enqueue');
SELECT is(jobs, 1, 'until its owner may enqueue') FROM publish('account.mine');
SELECT revoke_queue('ledger', 'alice', 'enqueue');
SELECT is(jobs, 0, 'and only for that long') FROM publish('account.mine');
SELECT subscribe('ledger', 'account.mine');
SELECT is(jobs, 1, 'naming the topic accepts its messages') FROM publish('account.mine');
BEGIN;
SELECT unsubscribe('ledger', 'account.mine'), publish('account.mine');
ROLLBACK;
SELECT is(jobs, 1, 'an unsubscribe that was rolled back is forgotten') FROM publish('account.mine');

SELECT is(unsubscribe('billing', 'order.paid'), true, 'unsubscribe is true if there was one');
SELECT is(unsubscribe('billing', 'order.paid'), false, 'and then false');
SELECT unsubscribe('billing');
SELECT gives($$SELECT topic, resource FROM subscriptions WHERE queue = 'billing'$$, 'order.* *',
             'it removes only the subscription with those patterns');

SELECT publish('order.paid', '2'), drop_topic('order.paid');
SELECT is(drain('mail'), '2', 'jobs outlive their topic');
SELECT is_empty($$SELECT FROM subscriptions WHERE queue = 'mail'$$, 'subscriptions that name it do not');

SELECT accepts($$create_topic('user.new', or_replace => true)$$);
SELECT accepts($$drop_topic('order.paid', missing_ok => true)$$);
SELECT refuses($$create_topic('user.new')$$, '42710', 'user.new');
SELECT refuses($$create_topic(NULL)$$, '22004', 'name');
SELECT refuses($$create_topic('')$$, '22023');
SELECT refuses($$create_topic('a*')$$, '22023', 'a*');
SELECT refuses($$create_topic(repeat('t', 129))$$, '54000', '128');
SELECT refuses($$drop_topic('order.paid')$$, '42704', 'order.paid');
SELECT refuses($$subscribe('q', 'order.paid')$$, '42704', 'order.paid');
SELECT refuses($$subscribe('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$subscribe('q', '*', repeat('r', 1025))$$, '54000', 'resource');
SELECT refuses($$unsubscribe('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$publish('order.paid')$$, '42704', 'order.paid');
SELECT refuses($$publish('order.*')$$, '42704', 'order.*');
SELECT refuses($$publish(NULL)$$, '22004', 'topic');
SELECT refuses($$publish('a_b', resource => repeat('r', 1025))$$, '54000', 'resource');
SELECT refuses($$publish('a_b', message_id => repeat('m', 1025))$$, '54000', 'message_id');
SELECT refuses($$* FROM publish_batch('a_b', NULL)$$, '22004', 'payloads');
SELECT refuses($$* FROM publish_batch('a_b', '{1,2}', message_ids => '{a}')$$, '22023', 'message_ids');
