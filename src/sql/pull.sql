--
-- Pull consumers
--

CREATE FUNCTION receive(
    queue text, max_jobs int DEFAULT NULL, lease interval DEFAULT NULL,
    wait interval DEFAULT NULL, consumer text DEFAULT NULL)
    RETURNS TABLE (
        job_id bigint, receipt text, attempt int, payload jsonb, headers jsonb,
        key text, ordering_key text, message_id text, topic text, resource text,
        enqueued_at timestamptz, lease_until timestamptz, tenant text,
        checkpoint jsonb, woken_by text, signal jsonb, settings jsonb)
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_receive';
COMMENT ON FUNCTION receive IS
    'leases up to max_jobs (1) due jobs for lease (30 s); commit before working on them';

CREATE FUNCTION receive_any(
    queues text[], max_jobs int DEFAULT NULL, lease interval DEFAULT NULL,
    wait interval DEFAULT NULL, consumer text DEFAULT NULL, max_per_queue int[] DEFAULT NULL,
    lease_per_queue interval[] DEFAULT NULL)
    RETURNS TABLE (
        queue text, job_id bigint, receipt text, attempt int, payload jsonb, headers jsonb,
        key text, ordering_key text, message_id text, topic text, resource text,
        enqueued_at timestamptz, lease_until timestamptz, tenant text,
        checkpoint jsonb, woken_by text, signal jsonb, settings jsonb,
        max_attempts int, priority int, timeout interval, last_error text)
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_receive_any';
COMMENT ON FUNCTION receive_any IS
    'receive for several queues, which share max_jobs evenly; passes over one that cannot be used';

CREATE FUNCTION apply_settings(settings jsonb) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_apply_settings';
COMMENT ON FUNCTION apply_settings IS
    'sets a received job''s settings until the transaction ends, and returns their former values';

CREATE FUNCTION ack(receipt text, result jsonb DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_ack';
COMMENT ON FUNCTION ack IS 'finishes a leased job';

CREATE FUNCTION ack_batch(receipts text[], strict boolean DEFAULT NULL) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_ack_batch';
COMMENT ON FUNCTION ack_batch IS
    'finishes leased jobs and returns their number; strict => false skips stale receipts';

CREATE FUNCTION nack(
    receipt text, error text DEFAULT NULL, code text DEFAULT NULL,
    retry_in interval DEFAULT NULL, give_up boolean DEFAULT NULL,
    pause_tenant boolean DEFAULT NULL, trace text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_nack';
COMMENT ON FUNCTION nack IS 'fails the attempt at a leased job';

CREATE FUNCTION release(receipt text, delay interval DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_release';
COMMENT ON FUNCTION release IS 'gives a leased job back, with no attempt spent';

CREATE FUNCTION extend_lease(receipt text, lease interval DEFAULT NULL) RETURNS timestamptz
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_extend_lease';
COMMENT ON FUNCTION extend_lease IS 'makes a lease end that long (30 s) from now, and returns when';

CREATE FUNCTION settle(
    receipts text[], actions text[] DEFAULT NULL, results jsonb[] DEFAULT NULL,
    errors text[] DEFAULT NULL, codes text[] DEFAULT NULL, delays interval[] DEFAULT NULL,
    traces text[] DEFAULT NULL, skip_locked boolean DEFAULT NULL)
    RETURNS TABLE (receipt text, reason text)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'rq_sql_settle';
COMMENT ON FUNCTION settle IS
    'acks, nacks, releases or extends many leases, and returns the receipts that were stale';

