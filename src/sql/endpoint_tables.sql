--
-- The tables of endpoints.  Their columns are in src/store/endpoint_tables.h.
--

CREATE TABLE endpoint (
    @{endpoint: %declaration},
    PRIMARY KEY (queue_id, tenant)
) USING heap;
CREATE INDEX endpoint_id ON endpoint (queue_id, tenant_id(tenant));

CREATE TABLE endpoint_state (
    @{endpoint_state: %declaration}
) USING heap;

-- Newest first, so that a reader meets none of the rows that an old snapshot keeps.
CREATE INDEX endpoint_state_id ON endpoint_state (queue_id, tenant_id(tenant), written_at DESC);

-- Statistics would copy secrets into pg_statistic, and tell of others' tenants.
ALTER TABLE endpoint ALTER tenant SET STATISTICS 0, ALTER url SET STATISTICS 0,
    ALTER secrets SET STATISTICS 0, ALTER headers SET STATISTICS 0;
ALTER TABLE endpoint_state REPLICA IDENTITY FULL, ALTER tenant SET STATISTICS 0;

SELECT pg_extension_config_dump('endpoint', '');
SELECT pg_extension_config_dump('endpoint_state', '');
