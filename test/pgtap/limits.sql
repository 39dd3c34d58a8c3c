-- max_concurrency, rate_limit, max_backlog and priority_aging, without workers.

SELECT create_queue('narrow', max_concurrency => 2), enqueue_batch('narrow', numbers(1, 9));
BEGIN;
SELECT count(*) FROM receive('narrow', 10);
ROLLBACK;
CREATE TABLE held AS SELECT * FROM receive('narrow', 10, '1 hour');
SELECT gives('SELECT payload FROM held', '1 | 2', 'max_concurrency bounds leases; a rollback frees them');
SELECT is_empty($$SELECT * FROM receive('narrow', 10)$$, 'across calls');
SELECT ack(receipt) FROM held WHERE payload = '1';
SELECT gives($$SELECT payload FROM receive('narrow', 10, '1 hour')$$, '3', 'an ack makes room for one');
SELECT nack(receipt, retry_in => '1 hour') FROM held WHERE payload = '2';
SELECT gives($$SELECT payload FROM receive('narrow', 10, '1 hour')$$, '4', 'so does a nack');
SELECT alter_queue('narrow', max_concurrency => 3);
SELECT gives($$SELECT payload FROM receive('narrow', 10, '1 hour')$$, '5', 'and a higher limit');

SELECT create_queue('late_limit'), enqueue_batch('late_limit', numbers(1, 3));
SELECT count(*) FROM receive('late_limit', 2, '1 hour');
SELECT alter_queue('late_limit', max_concurrency => 2);
SELECT is_empty($$SELECT * FROM receive('late_limit')$$, 'a new limit counts the leases already out');

SELECT create_queue('single', 'work', max_concurrency => 1), enqueue_batch('single', numbers(1, 3));
SELECT is(dispatch('single'), 3, 'dispatch runs one at a time anyway');
SELECT take_runs();

-- rate_limit
SELECT create_queue('slow', 'work', rate_limit => 3, rate_period => '1 hour');
SELECT enqueue_batch('slow', numbers(1, 2));
SELECT is(drain('slow'), '1 2', 'starts within the rate_limit');
SELECT enqueue_batch('slow', numbers(3, 9));
SELECT is(drain('slow'), '3', 'up to it');
SELECT is(drain('slow', later('1 day')), '', 'it protects something real, so as_of does not lift it');
SELECT alter_queue('slow', rate_period => '50ms');
SELECT eventually($$dispatch('slow') >= 0 AND states_in('slow') !~ 'ready'$$, 'time does');
SELECT take_runs();

SELECT create_queue('metered', rate_limit => 2, rate_period => '1 hour');
SELECT enqueue_batch('metered', numbers(1, 5));
SELECT is(ack_batch(ARRAY(SELECT receipt FROM receive('metered', 5))), 2, 'rate_limit holds for receive');
SELECT is_empty($$SELECT * FROM receive('metered')$$, 'also once those are done');
SELECT alter_queue('metered', reset => '{rate_limit}');
SELECT is(count(*)::int, 3, 'until it is lifted') FROM receive('metered', 5);

-- max_backlog
SELECT create_queue('small', 'work', max_backlog => 3);
SELECT enqueue('small', '{"fail": "22012"}', max_attempts => 1), dispatch('small');
SELECT refuses($$enqueue_batch('small', numbers(1, 100))$$, '53400', 'small');
SELECT refuses($$count(enqueue('small')) FROM generate_series(1, 100)$$, '53400', 'small');
SELECT accepts($$enqueue_batch('small', numbers(1, 3), unique_keys => '{a,b,c}')$$);
SELECT refuses($$enqueue('small')$$, '53400', 'small');
SELECT accepts($$enqueue('small', unique_key => 'a')$$);
SELECT create_topic('t'), subscribe('small', 't');
SELECT is(jobs, 1, 'publish ignores max_backlog') FROM publish('t', '4');
SELECT is(drain('small'), '1 2 3 4', 'nothing else got in');
SELECT accepts($$enqueue('small')$$);

-- priority_aging
SELECT create_queue('aging', 'work', priority_aging => '1 hour');
SELECT enqueue('aging', '"old"', priority => 1, run_at => '2100-01-01 10:00'),
       enqueue('aging', '"new 3"', priority => 3, run_at => '2100-01-01 13:30'),
       enqueue('aging', '"new 5"', priority => 5, run_at => '2100-01-01 13:30');
SELECT is(drain('aging', '2100-01-01 13:30'), 'new 5 old new 3', 'three hours of waiting are three levels');
