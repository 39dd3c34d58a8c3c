-- A queue without a handler is read by a program outside the database.
SELECT create_queue('webhooks', backoff => fixed_backoff('0'));
SELECT create_topic('invoice');
SELECT subscribe('webhooks', 'invoice', resource => 'eu/*', filter => '$.total > 100');

SELECT * FROM publish('invoice', '{"total": 250}', resource => 'eu/1', message_id => 'large');
SELECT * FROM publish('invoice', '{"total": 5}', resource => 'eu/2', message_id => 'small');
SELECT * FROM publish('invoice', '{"total": 250}', resource => 'us/3', message_id => 'abroad');

-- The first delivery fails.
SELECT job_id, receipt AS first_receipt FROM receive('webhooks', lease => '1 hour') \gset
SELECT jsonb_pretty(envelope(:job_id) #- '{header,timestamp}') AS wire_form;
SELECT nack(:'first_receipt', 'HTTP 503');

-- The second has its own receipt, and the first no longer works.
SELECT receipt FROM receive('webhooks', lease => '1 hour') \gset
\set VERBOSITY sqlstate
SELECT ack(:'first_receipt');
\set VERBOSITY default
SELECT ack(:'receipt', result => '200');
SELECT message_id, state, attempts, result, last_error FROM jobs WHERE queue = 'webhooks';

-- A new group can catch up from history.
SELECT create_queue('audit');
SELECT replay('webhooks', into_queue => 'audit');
SELECT message_id, topic, resource, payload FROM receive('audit', lease => '1 hour');

SELECT drop_queue('webhooks'), drop_queue('audit', force => true), drop_topic('invoice');
