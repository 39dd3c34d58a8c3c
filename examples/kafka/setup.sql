-- The queues of relay.ini.  The role "relay" must exist.

CREATE EXTENSION IF NOT EXISTS retry_queue;

-- Out: what the shop publishes in its transactions reaches Kafka after the commit.
SELECT retry_queue.create_topic('orders');
SELECT retry_queue.create_queue('order_events');
SELECT retry_queue.subscribe('order_events', 'orders');
SELECT retry_queue.grant_queue('order_events', 'relay', 'consume');

-- In: a payment that fails is retried, and holds up only those with its key.
CREATE TABLE payment (order_id bigint, amount numeric CHECK (amount > 0));
CREATE FUNCTION record_payment(order_id bigint, amount numeric) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO payment VALUES (order_id, amount) $$;

SELECT retry_queue.create_queue('payments', handler => 'record_payment');
SELECT retry_queue.grant_queue('payments', 'relay', 'enqueue');
