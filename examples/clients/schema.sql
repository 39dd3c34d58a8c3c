-- The table and the queue of java/Receipts.java.
CREATE EXTENSION IF NOT EXISTS retry_queue;

CREATE TABLE orders (
    id           bigint PRIMARY KEY,
    email        text NOT NULL,
    receipt_sent boolean NOT NULL DEFAULT false
);

-- No handler, so its jobs wait for a consumer.
SELECT retry_queue.create_queue('receipts', max_attempts => 5,
    backoff => retry_queue.exponential_backoff('10 min'));
