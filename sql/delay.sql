-- Cancel an order that is still unpaid after 30 minutes.
CREATE TABLE orders (id bigint PRIMARY KEY, state text);
CREATE FUNCTION cancel_unpaid(order_id bigint) RETURNS void LANGUAGE sql AS
  $$ UPDATE orders SET state = 'cancelled' WHERE id = order_id AND state = 'unpaid' $$;
SELECT create_queue('order_timeout', handler => 'cancel_unpaid');

-- A job commits or rolls back with its order.
BEGIN;
INSERT INTO orders VALUES (41, 'unpaid');
SELECT FROM enqueue('order_timeout', '{"order_id": 41}', delay => '30 min', key => 'order-41');
ROLLBACK;
BEGIN;
INSERT INTO orders VALUES (42, 'unpaid'), (43, 'unpaid');
SELECT FROM enqueue('order_timeout', '{"order_id": 42}', delay => '30 min', key => 'order-42');
SELECT FROM enqueue('order_timeout', '{"order_id": 43}', delay => '30 min', key => 'order-43');
COMMIT;
SELECT key, state, payload FROM jobs WHERE queue = 'order_timeout' ORDER BY id;

-- One is paid in time.
UPDATE orders SET state = 'paid' WHERE id = 42;
SELECT outcome FROM cancel_by_key('order_timeout', 'order-42');

SELECT dispatch('order_timeout') AS now;
SELECT dispatch('order_timeout', as_of => now() + '30 min') AS half_an_hour_on;
SELECT * FROM orders ORDER BY id;
SELECT key, state, attempts FROM jobs WHERE queue = 'order_timeout' ORDER BY id;

SELECT drop_queue('order_timeout');
