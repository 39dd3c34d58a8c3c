-- Both ends of relay.ini.  The role "relay" and the database "messages" must exist.

CREATE EXTENSION IF NOT EXISTS retry_queue;
SELECT retry_queue.create_queue('outbox', keep_history => '0');
SELECT retry_queue.grant_queue('outbox', 'relay', 'consume');

\connect messages

CREATE EXTENSION IF NOT EXISTS retry_queue;
SELECT retry_queue.create_topic('shop');
SELECT retry_queue.grant_topic('shop', 'relay', 'publish');
SELECT retry_queue.create_queue('billing');
SELECT retry_queue.subscribe('billing', 'shop');
