-- The shop that "scripts/demo --console" keeps busy.  Its orders come from a
-- schedule, and its troubles are made up.  psql's variable "password" is that
-- of the role "support".

CREATE EXTENSION retry_queue;
SET search_path = public, retry_queue;

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY (START 100001) PRIMARY KEY,
    merchant text NOT NULL,
    total numeric NOT NULL,
    state text NOT NULL DEFAULT 'new');

CREATE FUNCTION request_id() RETURNS text RETURN 'req_' || left(md5(random()::text), 12);

-- The first merchants have the most orders.
CREATE FUNCTION some_merchant() RETURNS text
    RETURN ('{acme,globex,initech,umbrella,hooli,wonka}'::text[])[1 + floor(6 * random() ^ 2)];

--
-- An order is a workflow: stock and payment, then packing, then the parcel.
--

CREATE FUNCTION reserve_stock(order_id bigint) RETURNS jsonb
    RETURN jsonb_build_object('warehouse', CASE WHEN order_id % 3 = 0 THEN 'north' ELSE 'south' END);

CREATE FUNCTION charge_card(order_id bigint, total numeric) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF order_id % 41 = 0 AND (current_job()).attempt = 1 AND total > 100 THEN
        PERFORM give_up(format('card ending in %s was declined', 1000 + order_id * 37 % 9000));
    ELSIF random() < 0.08 THEN
        RAISE 'the payment gateway timed out after % ms (%)', 3000 + floor(random() * 90), request_id()
            USING ERRCODE = 'connection_failure';
    END IF;
    PERFORM pg_sleep(random() * 0.04);
    RETURN jsonb_build_object('charged', total, 'reference', request_id());
END
$$;

CREATE FUNCTION pack_order(order_id bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE orders SET state = 'packed' WHERE id = order_id;
    SELECT publish('order.paid', jsonb_build_object('order_id', id, 'total', total),
                   resource => 'orders/' || id, key => 'order-' || id)
      FROM orders WHERE id = order_id;
$$;

CREATE FUNCTION place_order() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    o orders;
    body jsonb;
    name text;
BEGIN
    INSERT INTO orders (merchant, total)
    VALUES (some_merchant(), round((5 + 300 * random() ^ 2)::numeric, 2)) RETURNING * INTO o;
    body := jsonb_build_object('order_id', o.id, 'total', o.total, 'currency', 'EUR');
    name := 'order-' || o.id;

    PERFORM enqueue('parcels', body, key => name, tenant => o.merchant, after => ARRAY[
                enqueue('packing', body, key => name, tenant => o.merchant, after => ARRAY[
                    enqueue('stock', body, key => name, tenant => o.merchant),
                    enqueue('payments', body, key => name, tenant => o.merchant, priority => 5)])]);
    PERFORM enqueue('review_requests', body, key => name, delay => '3 days');
END
$$;

CREATE FUNCTION serve_customers() RETURNS void LANGUAGE sql AS $$
    SELECT place_order() FROM generate_series(1, 1 + floor(random() * 4)::int)
$$;

-- The pull consumers, which scripts/demo calls every second: a courier, and a
-- stand-in for the relay that sends nothing and makes the answers up.
CREATE PROCEDURE consume() LANGUAGE sql SET search_path = public, retry_queue AS $$
    SELECT ack(receipt, jsonb_build_object('tracking', upper(request_id())))
      FROM receive('parcels', max_jobs => 20, consumer => 'courier-1:4711');

    WITH delivery AS MATERIALIZED (
        SELECT r.receipt, r.tenant, e.version,
               CASE r.tenant WHEN 'umbrella' THEN '500' WHEN 'hooli' THEN '410' END AS failure
          FROM receive('webhooks', max_jobs => 20, consumer => 'relay-1:815') r,
               relay_endpoint('webhooks', r.tenant) e
    )
    SELECT CASE WHEN failure IS NULL
                THEN ack(receipt, jsonb_build_object('status', 200, 'duration_ms', 20 + floor(random() * 200)))
                ELSE nack(receipt, 'HTTP ' || failure, 'HT' || failure) END,
           relay_note_failure('webhooks', tenant, version, 'HT' || failure)
      FROM delivery;
$$;

--
-- What follows from a paid order.
--

CREATE FUNCTION send_receipt(order_id bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF order_id % 29 = 0 THEN
        RAISE 'mailbox "customer%@example.com" does not exist', order_id USING ERRCODE = 'undefined_object';
    ELSIF random() < 0.1 THEN
        RAISE '421 the mail server is busy' USING ERRCODE = 'too_many_connections';
    END IF;
    RETURN 'sent';
END
$$;

-- One merchant's ledger is down, which opens its breaker.
CREATE FUNCTION sync_ledger(order_id bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF (current_job()).tenant = 'initech' THEN
        RAISE 'HTTP 503 from the ledger for order % (%)', order_id, request_id()
            USING ERRCODE = 'connection_failure';
    END IF;
    RETURN '{"status": 200}';
END
$$;

-- This one is down for everyone, and has no breaker.
CREATE FUNCTION report_tax(order_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the tax office refused invoice %: the certificate has expired (%)', order_id, request_id()
        USING ERRCODE = 'invalid_authorization_specification',
              HINT = 'Renew the client certificate.';
END
$$;

CREATE FUNCTION score_fraud(total numeric) RETURNS numeric RETURN round(total / 400, 2);
CREATE FUNCTION do_little(payload jsonb) RETURNS void LANGUAGE sql AS $$ SELECT $$;

-- Slow, so that there is a running job to look at, and to abort.
CREATE FUNCTION build_report(kind text) RETURNS text LANGUAGE sql AS $$
    SELECT kind || '.pdf' FROM pg_sleep(45)
$$;

CREATE FUNCTION refund(order_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF (current_job()).woken_by IS NULL THEN
        PERFORM checkpoint(jsonb_build_object('asked', 'finance', 'order_id', order_id));
        PERFORM suspend(signal => 'approved', timeout => '2 days');
    END IF;
END
$$;

SELECT create_queue('customers', handler => 'serve_customers', keep_history => '10 min'),
       create_queue('stock', handler => 'reserve_stock'),
       create_queue('payments', handler => 'charge_card', max_attempts => 6, timeout => '10s',
                    max_concurrency => 2),
       create_queue('packing', handler => 'pack_order'),
       create_queue('parcels'),
       create_queue('webhooks'),
       create_queue('receipts', handler => 'send_receipt', max_attempts => 8,
                    give_up_on => '{undefined_object}'),
       create_queue('ledger_sync', handler => 'sync_ledger', breaker_failures => 5,
                    tenant_concurrency => 2),
       create_queue('tax_reports', handler => 'report_tax', max_attempts => 4,
                    backoff => exponential_backoff('2s', multiplier => 5)),
       create_queue('fraud_checks', handler => 'score_fraud'),
       create_queue('search_index', handler => 'do_little', rate_limit => 100),
       create_queue('review_requests', handler => 'do_little'),
       create_queue('newsletter', handler => 'do_little'),
       create_queue('reports', handler => 'build_report', max_concurrency => 1),
       create_queue('refunds', handler => 'refund');

SELECT create_topic('order.paid'), create_topic('order.returned'), create_topic('product.changed');
SELECT subscribe('receipts', 'order.paid'),
       subscribe('ledger_sync', 'order.*'),
       subscribe('webhooks', 'order.paid'),
       subscribe('tax_reports', 'order.paid', filter => '$.total > 150'),
       subscribe('fraud_checks', 'order.paid', filter => '$.total > 100'),
       subscribe('refunds', 'order.returned'),
       subscribe('search_index', 'product.*');

SELECT schedule('customers', '1 second', 'customers', catch_up => 'none'),
       schedule('live sales report', '* * * * *', 'reports', '{"kind": "sales"}', unique_key => 'sales'),
       schedule('nightly stock report', '30 2 * * *', 'reports', '{"kind": "stock"}',
                time_zone => 'Europe/Berlin'),
       schedule('month-end closing', '0 18 $ * *', 'reports', '{"kind": "closing"}',
                time_zone => 'America/New_York'),
       schedule('weekly newsletter', '0 9 * * tue', 'newsletter');

SELECT set_endpoint('webhooks', merchant, format('https://hooks.%s.example/orders', merchant))
  FROM unnest('{acme,globex,initech,umbrella,hooli,wonka}'::text[]) merchant;

CREATE ROLE support LOGIN PASSWORD :'password';
SELECT grant_queue(name, 'support', 'read') FROM queues;

--
-- What has happened before the console opens.
--

SELECT alter_tenant('ledger_sync', 'acme', weight => 3, max_concurrency => 4);
SELECT pause_queue('ledger_sync', tenant => 'wonka', reason => 'moving to a new server');
SELECT pause_queue('newsletter', reason => 'the subject line has a typo');
SELECT pause_schedule('weekly newsletter', reason => 'until the new template is ready');
SELECT alter_queue('search_index', rate_limit => 2);

SELECT place_order() FROM generate_series(1, 200);
SELECT run_schedule('live sales report');
SELECT enqueue_batch('newsletter', array_agg(jsonb_build_object('to', format('customer%s@example.com', n))))
  FROM generate_series(1, 400) n;
SELECT publish_batch('product.changed', array_agg(jsonb_build_object('sku', 9007199254740993 + n)))
  FROM generate_series(1, 1800) n;
SELECT publish('order.returned', jsonb_build_object('order_id', id), key => 'order-' || id, tenant => merchant)
  FROM orders ORDER BY id LIMIT 4;
